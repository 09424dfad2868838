"""Expands the host's environment variables in a server's settings, and finds the secrets there."""

import os
import re
from urllib.parse import unquote

from orchestra.core.errors import UsageError

_REFERENCE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")
_PASSWORD = re.compile(
    r"://[^/:@\s]*:([^/\s]+)@|[?&][\w-]{0,40}(?:password|token|key|secret)=([^&\s]+)", re.I
)


def expand(text: str, setting: str) -> str:
    """Fill in `${NAME}`, `${NAME:-default}` and `${env:NAME}`. `setting` names the setting for errors."""

    def value(reference: re.Match[str]) -> str:
        name, default = reference.groups()
        if default is not None:
            return os.environ.get(name) or default
        if name not in os.environ:
            raise UsageError(
                f"`{setting}` uses {name}, which is not set here. Export it, or write ${{{name}:-DEFAULT}}."
            )
        return os.environ[name]

    return _REFERENCE.sub(value, text)


def referenced(text: str) -> list[str]:
    """Return the values of the variables that a text names."""
    return [os.environ.get(name, "") for name, _ in _REFERENCE.findall(text)]


def passwords_in(address: str) -> list[str]:
    """Return the passwords and tokens in a URL, both as written and percent-decoded."""
    found = [password or parameter for password, parameter in _PASSWORD.findall(address)]
    return [*found, *map(unquote, found)]
