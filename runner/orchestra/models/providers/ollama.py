"""Ollama, on the user's own machine or in its cloud."""

import json
import re
from contextlib import suppress
from typing import Any

from orchestra.core.model import Endpoint, Model
from orchestra.core.ollama_host import is_local, ollama_url
from orchestra.models.provider import Provider

# Ollama sets memory aside for the whole window, and many models offer more than a laptop can hold.
DEFAULT_WINDOW = 32_768
_PROBE_SECONDS = 10


class OllamaServer:
    """Asks an Ollama server about its models, with the standard library so that checking a team is quick."""

    def __init__(self, url: str) -> None:
        self._url = url

    def installed_models(self) -> list[str]:
        """Return the models that can chat, newest first, or nothing if no server answers."""
        names = [model["name"] for model in self._ask("tags").get("models") or ()]
        return [name for name in names if "completion" in self._capabilities(name)]

    def default_model(self) -> str | None:
        """Return the newest local model that can call tools, or else the newest local model."""
        local = [name for name in self.installed_models() if not name.endswith("cloud")]
        with_tools = (name for name in local if "tools" in self._capabilities(name))
        return next(with_tools, local[0] if local else None)

    def context_window(self, model: str) -> int:
        """Return the window in the model's Modelfile, or else one that an ordinary machine can hold."""
        details = self._ask("show", model=model)
        info = details.get("model_info") or {}
        key = f"{info.get('general.architecture')}.context_length"
        if chosen := re.search(r"^num_ctx +([1-9]\d*)$", details.get("parameters") or "", re.M):
            return min(int(chosen[1]), int(info.get(key) or chosen[1]))
        trained = int(info.get(key, DEFAULT_WINDOW))
        # A cloud model takes none of this machine's memory.
        is_remote = details.get("remote_host") or model.endswith("cloud")
        return trained if is_remote else min(trained, DEFAULT_WINDOW)

    def _capabilities(self, model: str) -> list[str]:
        return list(self._ask("show", model=model).get("capabilities") or ["completion"])

    def _ask(self, path: str, **body: str) -> dict[str, Any]:
        from http.client import HTTPException
        from urllib.request import ProxyHandler, build_opener

        opener = build_opener(ProxyHandler({} if is_local(self._url) else None))
        data = json.dumps(body).encode() if body else None
        with (
            suppress(OSError, ValueError, HTTPException),
            opener.open(f"{self._url}/api/{path}", data, _PROBE_SECONDS) as reply,
        ):
            return dict(json.load(reply))
        return {}


def _create(endpoint: Endpoint) -> Model:
    from orchestra.models.adapters.ollama import OllamaModel

    return OllamaModel(endpoint, endpoint.context_window or DEFAULT_WINDOW)


def _runs_on_own_server(endpoint: Endpoint) -> bool:
    return not (endpoint.name.endswith("cloud") or "//ollama.com" in (endpoint.base_url or ""))


PROVIDER = Provider(
    name="ollama",
    create=_create,
    hosts_other_makers=True,
    apis=("messages", "responses", "chat"),
    key_variables=("OLLAMA_API_KEY",),
    url_variable="OLLAMA_HOST",
    parse_url=ollama_url,
    server=OllamaServer,
    is_free=_runs_on_own_server,
)
