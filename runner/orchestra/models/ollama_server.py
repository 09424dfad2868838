"""What an Ollama server has, asked without its SDK so that checking a team stays quick."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

# Ollama sets memory aside for the whole window, and many models offer more than a laptop can hold.
DEFAULT_WINDOW = 32_768
_PROBE_SECONDS = 10


def ollama_url(host: str | None) -> str:
    """Reads OLLAMA_HOST as Ollama does. Raises `ValueError` on a bad port."""
    scheme, _, rest = (host or "").strip().strip("\"'").rpartition("://")
    authority, slash, path = rest.partition("/")
    if authority.count(":") > 1 and not authority.startswith("["):
        authority = f"[{authority}]"
    parts = urlsplit(f"//{authority}")
    name = {None: "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(parts.hostname, parts.hostname or "")
    port = parts.port or {"": 11434, "https": 443}.get(scheme, 80)
    return f"{scheme or 'http'}://{f'[{name}]' if ':' in name else name}:{port}{slash}{path}".rstrip("/")


def is_local(url: str) -> bool:
    """Then a proxy named in the environment cannot reach it."""
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def installed_models(url: str) -> list[str]:
    """Those that can chat, newest first. Empty where no server answers."""
    names = [model["name"] for model in _ask(url, "tags").get("models") or ()]
    return [name for name in names if "completion" in _capabilities(url, name)]


def default_model(url: str) -> str | None:
    """The newest local model that can call tools, or else the newest."""
    local = [name for name in installed_models(url) if not name.endswith("cloud")]
    return next((name for name in local if "tools" in _capabilities(url, name)), local[0] if local else None)


def context_window(url: str, model: str) -> int:
    facts = _ask(url, "show", model=model).get("model_info") or {}
    trained = facts.get(f"{facts.get('general.architecture')}.context_length", DEFAULT_WINDOW)
    return min(int(trained), DEFAULT_WINDOW)


def _capabilities(url: str, model: str) -> list[str]:
    return list(_ask(url, "show", model=model).get("capabilities") or ["completion"])


def _ask(url: str, what: str, **body: str) -> dict[str, Any]:
    from http.client import HTTPException
    from urllib.request import ProxyHandler, build_opener

    opener = build_opener(ProxyHandler({} if is_local(url) else None))
    data = json.dumps(body).encode() if body else None
    with (
        suppress(OSError, ValueError, HTTPException),
        opener.open(f"{url}/api/{what}", data, _PROBE_SECONDS) as reply,
    ):
        return dict(json.load(reply))
    return {}
