"""Turns text into vectors, with a local model or a provider's."""

import asyncio
import math
import os
import threading
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from orchestra.core.errors import RunFailed, UsageError
from orchestra.core.extras import install_command
from orchestra.core.home import OrchestraHome
from orchestra.core.ollama_host import is_local, ollama_url
from orchestra.core.openai_sdk import wait_for_httpx
from orchestra.core.text import encodable, one_line, suggest

if TYPE_CHECKING:
    from fastembed import TextEmbedding

DEFAULT_MODEL = "local/Xenova/all-MiniLM-L6-v2"
MAX_TEXT_LENGTH = 6_000
_BATCH = 64
_TIMEOUT = 120
_LOADING = threading.Lock()

Vectors = list[list[float]]
_Backend = Callable[[list[str]], Awaitable[Vectors]]


@dataclass(frozen=True)
class Embedder:
    """An embedding model."""

    name: str
    _backend: _Backend

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """Return a unit vector for each text, so that a dot product is a cosine. Raises `RunFailed`."""
        # Providers refuse an empty text, and some refuse a long one.
        fitted = [encodable(text.strip()[:MAX_TEXT_LENGTH]) or "." for text in texts]
        vectors: Vectors = []
        for start in range(0, len(fitted), _BATCH):
            batch = fitted[start : start + _BATCH]
            try:
                vectors += (
                    _unit(vector) for _, vector in zip(batch, await self._backend(batch), strict=True)
                )
            except Exception as error:
                cause = one_line(str(error) or type(error).__name__, 500)
                raise RunFailed(f"The embedding model {self.name} failed: {cause}") from error
        return vectors


def embedder(model: str | None, home: OrchestraHome) -> Embedder:
    """Return the embedding model `PROVIDER/NAME`, or the default one.

    It loads and calls nothing, so it also serves as a check: a missing extra or key raises `UsageError`.
    """
    model = (model or DEFAULT_MODEL).strip()
    provider, _, name = model.partition("/")
    provider = {"google": "gemini"}.get(provider.lower(), provider.lower())
    backends: dict[str, Callable[[str], _Backend]] = {
        "local": partial(_local, home=home),
        "openai": _openai,
        "gemini": _gemini,
        "ollama": _ollama,
    }
    if provider not in backends or not name:
        remedy = "" if provider in backends else suggest(provider, backends)
        raise UsageError(f"Write the embedding model `{model}` as PROVIDER/NAME. {remedy}".strip())
    return Embedder(f"{provider}/{name}", backends[provider](name))


def _unit(vector: Sequence[float]) -> list[float]:
    length = math.hypot(*vector) or 1
    return [value / length for value in vector]


def _variable(*names: str) -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)


def _local(name: str, home: OrchestraHome) -> _Backend:
    if not find_spec("fastembed"):
        raise UsageError(
            f"Local embeddings need an extra: run `{install_command('embeddings')}`, or set `embedding_model`"
            " to a provider's, such as openai/text-embedding-3-small."
        )
    folder = _variable("FASTEMBED_CACHE_PATH") or str(home.embedding_models)

    def embed(texts: list[str]) -> Vectors:
        with _LOADING:
            model = _load(name, folder)
        return [vector.tolist() for vector in model.embed(texts)]

    return lambda texts: asyncio.to_thread(embed, texts)


@cache
def _load(name: str, folder: str) -> "TextEmbedding":
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    known = {model["model"] for model in TextEmbedding.list_supported_models()}
    if f"local/{name}" == DEFAULT_MODEL and name not in known:
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    return TextEmbedding(name, cache_dir=folder)


def _openai(name: str) -> _Backend:
    url, key = _variable("OPENAI_BASE_URL"), _variable("OPENAI_API_KEY")
    if not (url or key):
        raise UsageError(f"There is no key for the embedding model openai/{name}. Set OPENAI_API_KEY.")
    return partial(_ask_openai, name, url or "https://api.openai.com/v1", key)


def _ollama(name: str) -> _Backend:
    try:
        url = ollama_url(_variable("OLLAMA_HOST"))
    except ValueError as error:
        raise UsageError(f"OLLAMA_HOST is not an address: {error}. Write HOST:PORT.") from error
    return partial(_ask_openai, name, f"{url}/v1", _variable("OLLAMA_API_KEY"))


async def _ask_openai(name: str, url: str, key: str | None, texts: list[str]) -> Vectors:
    await asyncio.to_thread(import_module, "openai")
    import openai

    wait_for_httpx()
    # Given no key at all, the SDK would send the one in the environment to this other server.
    async with openai.AsyncOpenAI(
        base_url=url,
        api_key=key or "not-needed",
        timeout=_TIMEOUT,
        http_client=openai.DefaultAsyncHttpxClient(trust_env=not is_local(url)),
    ) as client:
        reply = await client.embeddings.create(model=name, input=texts, encoding_format="float")
    return [item.embedding for item in sorted(reply.data, key=lambda item: item.index)]


def _gemini(name: str) -> _Backend:
    if not (key := _variable("GOOGLE_API_KEY", "GEMINI_API_KEY")):
        raise UsageError(f"There is no key for the embedding model gemini/{name}. Set GEMINI_API_KEY.")
    return partial(_ask_gemini, name, key)


async def _ask_gemini(name: str, key: str, texts: list[str]) -> Vectors:
    await asyncio.to_thread(import_module, "google.genai")
    from google.genai import Client, types

    options = types.HttpOptions(timeout=_TIMEOUT * 1000, retry_options=types.HttpRetryOptions(attempts=3))
    # Bare strings would be taken as the parts of one text by the models that embed several media.
    contents: list[types.ContentUnion] = [types.Content(parts=[types.Part(text=text)]) for text in texts]
    async with Client(api_key=key, vertexai=False, http_options=options).aio as client:
        reply = await client.models.embed_content(model=name, contents=contents)
    return [item.values or [] for item in reply.embeddings or ()]
