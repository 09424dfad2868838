"""Finds known secret values in text, and removes them."""

import base64
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from urllib.parse import quote

REDACTED = "[redacted]"
NOTICE = f"({REDACTED} stands for a secret that was taken out of this text.)"
# Shorter values are placeholders such as `ollama`, and hiding them would mangle ordinary output.
MIN_SECRET_LENGTH = 8
_SECRET_NAME = re.compile(r"((^|_)(KEY|PASS|CREDENTIALS?)|APIKEY|TOKEN|SECRET|PASSWORD|PASSWD)($|_)", re.I)
_PATH_NAME = re.compile(r"(FILE|PATH|DIR|DIRECTORY|FOLDER|SOCK|SOCKET|APPLICATION_CREDENTIALS)$", re.I)
_PLACEHOLDER = re.compile(
    r"(sk-)?(not?[-_ ]?(key[-_ ])?(needed|required|used)|lm-studio|placeholder|anything|changeme|password"
    r"|postgres|disabled|required|optional|x+|\d{1,3}0+|12345678(90?)?)",
    re.I,
)


def secret_values(variables: Mapping[str, str]) -> list[str]:
    """Return the values of the variables whose names suggest a secret.

    A path is left out if its name says that it is one, as in `TOKEN_FILE`.
    """
    return [
        value
        for name, value in variables.items()
        if _SECRET_NAME.search(name)
        and not name.startswith("GIT_CONFIG_KEY")
        and not (_PATH_NAME.search(name) and value.startswith(("/", "~/")))
    ]


class Redactor:
    """Hides secret values, also when they are URL-, hex- or base64-encoded."""

    def __init__(self, secrets: Iterable[str] = (), is_public: Callable[[str], bool] | None = None) -> None:
        """Hide `secrets`, except those that `is_public` accepts. It is asked once about each value that is found."""
        self.has_hidden = False
        self._is_public = cache(is_public or (lambda _: False))
        self._secrets: dict[str, str] = {}
        """The secret behind each spelling, longest spelling first."""
        self.add(*secrets)

    def add(self, *secrets: str) -> None:
        """Hide these values too. Short values and placeholders are ignored."""
        values = (secret.strip() for secret in secrets)
        real = (
            value for value in values if len(value) >= MIN_SECRET_LENGTH and not _PLACEHOLDER.fullmatch(value)
        )
        known = self._secrets | {spelling: value for value in real for spelling in _spellings(value)}
        self._secrets = dict(sorted(known.items(), key=lambda pair: -len(pair[0])))

    def sparing(self, is_public: Callable[[str], bool]) -> "Redactor":
        """Return a redactor with the same secrets that leaves alone whatever `is_public` accepts."""
        return Redactor(set(self._secrets.values()), is_public)

    def __call__(self, text: str) -> str:
        for spelling in self._secrets:
            if spelling in text and self._is_hidden(spelling):
                text, self.has_hidden = text.replace(spelling, REDACTED), True
        return text

    def with_notice(self, text: str) -> str:
        """Redact a person's text, and add a notice if anything was hidden.

        The notice tells our marker from the same word typed on purpose.
        """
        hidden = self(text)
        return text if hidden == text else f"{hidden}\n\n{NOTICE}"

    def finds(self, text: str) -> bool:
        """Return whether the text holds a secret."""
        return any(spelling in text and self._is_hidden(spelling) for spelling in self._secrets)

    @property
    def longest(self) -> int:
        """The length of the longest spelling of a secret, and so how far one can extend across a cut."""
        return len(next(iter(self._secrets), ""))

    def _is_hidden(self, spelling: str) -> bool:
        return not (self._is_public(self._secrets[spelling]) or self._is_public(spelling))


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="surrogateescape")
    spellings = {secret, quote(raw, safe=""), raw.hex()}
    # Base64 depends on the offset in the encoded text; keep the characters that only the secret decides.
    for offset, first in enumerate((0, 2, 3)):
        encoded = base64.b64encode(bytes(offset) + raw).decode()
        spellings.add(encoded[first : (offset + len(raw)) * 8 // 6])
    return spellings
