"""Known secret values, and their removal from text."""

import base64
import re
from collections.abc import Iterable, Mapping
from urllib.parse import quote

REDACTED = "[redacted]"
# Shorter values are placeholders such as `ollama`, and hiding them would mangle ordinary output.
MIN_SECRET_LENGTH = 8
_SECRET_NAME = re.compile(r"((^|_)(KEY|PASS|CREDENTIALS?)|APIKEY|TOKEN|SECRET|PASSWORD|PASSWD)($|_)", re.I)
_PLACEHOLDER = re.compile(
    r"(sk-)?(not?[-_ ]?(key[-_ ])?(needed|required|used)|lm-studio|placeholder|anything|changeme|password"
    r"|postgres|disabled|required|optional|x+|\d{1,10})",
    re.I,
)


def secret_values(variables: Mapping[str, str]) -> list[str]:
    """The values whose names say that they are secret. A path only says where a secret is."""
    return [
        value
        for name, value in variables.items()
        if _SECRET_NAME.search(name)
        and not name.startswith("GIT_CONFIG_KEY")
        and not value.startswith(("/", "~/"))
    ]


class Redactor:
    """Hides secret values, also when they are URL-, hex- or base64-encoded."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._spellings: list[str] = []
        self.add(*secrets)

    def add(self, *secrets: str) -> None:
        values = (secret.strip() for secret in secrets)
        real = (
            each for each in values if len(each) >= MIN_SECRET_LENGTH and not _PLACEHOLDER.fullmatch(each)
        )
        spellings = {*self._spellings, *(spelling for each in real for spelling in _spellings(each))}
        self._spellings = sorted(spellings, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, REDACTED)
        return text

    def finds(self, text: str) -> bool:
        return any(spelling in text for spelling in self._spellings)

    @property
    def longest(self) -> int:
        """How far a secret can reach across a cut in some text."""
        return len(self._spellings[0]) if self._spellings else 0


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="surrogateescape")
    spellings = {secret, quote(raw, safe=""), raw.hex()}
    # Base64 depends on the offset in the encoded text; keep the characters that only the secret decides.
    for offset, first in enumerate((0, 2, 3)):
        encoded = base64.b64encode(bytes(offset) + raw).decode()
        spellings.add(encoded[first : (offset + len(raw)) * 8 // 6])
    return spellings
