"""Finds secrets in text: the values that Orchestra knows, and tokens of well-known shapes."""

import re
from dataclasses import dataclass, field

from orchestra.core.secrets import REDACTED, Redactor

KNOWN = "a secret of this run"
_SHAPES = {
    "a GitHub token": r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{60,}",
    "a GitLab token": r"glpat-[\w-]{20,}",
    "an Anthropic key": r"sk-ant-[\w-]{32,}",
    "an OpenAI key": r"sk-(?:proj|svcacct|admin)-[\w-]{40,}|sk-[A-Za-z0-9]{48}",
    "a Google key": r"AIza[\w-]{35}",
    "an AWS key": r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "a Slack token": r"xox[abprs]-\d{8,}-[\w-]{16,}",
    "a Stripe key": r"[sr]k_live_[A-Za-z0-9]{20,}",
    "an npm token": r"npm_[A-Za-z0-9]{36}",
    "a PyPI token": r"pypi-AgE[\w-]{50,}",
    "a Hugging Face token": r"hf_[A-Za-z]{34}\b",
    "a private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:\s|\\[rn]){1,80}[A-Za-z0-9+/]{40,}",
}
# A token may follow a colour code or an escaped newline, but is never the middle of a word or of base64.
_START = r"(?:(?<![A-Za-z0-9+])|(?<=\\n)|(?<=\dm))"
_TOKEN = re.compile(_START + "(?:" + "|".join(f"({shape})" for shape in _SHAPES.values()) + ")", re.A)
_PLACEHOLDER = re.compile(r"example|x{8}|your[-_]", re.I)


@dataclass(frozen=True)
class FoundSecret:
    """One secret, and the line that it is on."""

    kind: str
    line: int
    text: str = field(repr=False)
    """The token, or the line that holds a known value: for comparing, never for showing."""


def find_secrets(text: str, redactor: Redactor) -> list[FoundSecret]:
    """Return the run's own secrets and the well-known tokens in the text, leaving out placeholders."""
    findings = []
    if redactor.finds(text):
        lines = enumerate(text.split("\n"), 1)
        findings = [
            FoundSecret(KNOWN, number, line.strip()) for number, line in lines if redactor.finds(line)
        ]
        findings = findings or [FoundSecret(KNOWN, 1, "")]  # The value spans lines.
    kinds, number, counted_to = list(_SHAPES), 1, 0
    for match in _TOKEN.finditer(text):
        number, counted_to = number + text.count("\n", counted_to, match.start()), match.start()
        if not _PLACEHOLDER.search(match[0]):
            findings.append(FoundSecret(kinds[(match.lastindex or 1) - 1], number, match[0]))
    return findings


def hide_secrets(text: str, redactor: Redactor) -> str:
    """Return the text with the run's own secrets and all well-known tokens redacted."""
    hidden, tokens = _TOKEN.subn(REDACTED, redactor(text))
    redactor.has_hidden |= bool(tokens)
    return hidden
