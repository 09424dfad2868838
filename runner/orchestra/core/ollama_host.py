"""Finds the address of an Ollama server."""

from urllib.parse import urlsplit


def ollama_url(host: str | None) -> str:
    """Return the URL for a value of OLLAMA_HOST, read as Ollama reads it. Raise `ValueError` on a bad port."""
    scheme, _, rest = (host or "").strip().strip("\"'").rpartition("://")
    authority, slash, path = rest.partition("/")
    if authority.count(":") > 1 and not authority.startswith("["):
        authority = f"[{authority}]"
    parts = urlsplit(f"//{authority}")
    name = {None: "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(parts.hostname, parts.hostname or "")
    port = parts.port or {"": 11434, "https": 443}.get(scheme, 80)
    return f"{scheme or 'http'}://{f'[{name}]' if ':' in name else name}:{port}{slash}{path}".rstrip("/")


def is_local(url: str) -> bool:
    """Return whether the URL is on this machine, where a proxy from the environment cannot reach it."""
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
