"""Writes a run's commit message and branch name."""

import re
import textwrap
import unicodedata

from orchestra.core.text import clip
from orchestra.forges import sanitise

_WIDTH = 72


def subject(title: str | None, goal: str) -> str:
    """Return the commit's subject: the team's title, or else the goal's first sentence."""
    lines = (line.lstrip("# ") for line in f"{title or ''}\n{goal}".splitlines())
    line = next((line for line in lines if line.strip()), "Change files")
    if not title:
        line = re.split(r"(?<=[a-z)`]{2}[.!])\s", line[:500])[0]
    line = sanitise.title(line.strip().rstrip("."), _WIDTH)
    first_word = line.partition(" ")[0]
    return line[0].upper() + line[1:] if first_word.isalpha() and first_word.islower() else line


def commit_message(subject: str, explanation: str, run_id: str, signer: tuple[str, str] | None = None) -> str:
    """Return the whole commit message. `signer` is the name and email address for a `Signed-off-by` line."""
    sign_off = "\nSigned-off-by: {} <{}>".format(*signer) if signer else ""
    body = "\n".join(map(_wrapped, sanitise.commit_message(clip(explanation.strip(), 8000)).splitlines()))
    return "\n\n".join(filter(None, [subject, body, f"Orchestra-Run: {run_id}{sign_off}"]))


def branch_name(goal: str, run_id: str) -> str:
    """Return a branch name made of the goal's first words and the run's id."""
    first_line = goal.strip().partition("\n")[0][:200]
    letters = unicodedata.normalize("NFKD", first_line).encode("ascii", "ignore").decode().lower()
    words = textwrap.wrap(" ".join(re.findall(r"[a-z0-9]+", letters)), 32) or ["run"]
    return f"orchestra/{words[0].replace(' ', '-')}-{run_id}"


def _wrapped(line: str) -> str:
    if line.startswith((" ", "\t", "|", "```")):
        return line
    indent = "  " if line.startswith(("- ", "* ")) else ""
    return textwrap.fill(
        line, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
