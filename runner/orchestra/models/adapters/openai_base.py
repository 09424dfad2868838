"""What the Responses and Chat Completions adapters share: the client, its errors and its usage figures."""

import os
import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from orchestra.core.errors import UsageError
from orchestra.core.messages import ToolResult, Usage
from orchestra.core.model import Endpoint, Request
from orchestra.core.openai_sdk import wait_for_httpx
from orchestra.core.tool import ToolSpec
from orchestra.models.adapters import base, stream_limits
from orchestra.models.adapters.certificates import tls_context
from orchestra.models.adapters.errors import ErrorResponse
from orchestra.models.adapters.wire import Json, digest
from orchestra.models.profiles import is_openai_address, openai_profile

PDF_NAME = "document.pdf"
"""The APIs need a file name that ends in .pdf. The real name is in the text before the file."""


class OpenAIAdapter(base.PostingAdapter):
    def __init__(self, endpoint: Endpoint) -> None:
        tls = tls_context()
        import openai

        wait_for_httpx()
        super().__init__(endpoint)
        options: dict[str, Any] = {
            "max_retries": 0,
            "timeout": openai.Timeout(base.SILENCE_SECONDS, connect=base.CONNECT_SECONDS),
            "http_client": openai.DefaultAsyncHttpxClient(
                verify=tls.result(), event_hooks=stream_limits.hooks()
            ),
        }
        self._client: openai.AsyncOpenAI
        try:
            if endpoint.provider == "azure":
                self._client = openai.AsyncAzureOpenAI(
                    base_url=_azure_url(endpoint), api_key=endpoint.api_key, api_version="v1", **options
                )
            else:
                self._client = openai.AsyncOpenAI(
                    base_url=endpoint.base_url, api_key=base.key_for(endpoint), **options
                )
        except (ValueError, openai.OpenAIError) as error:
            raise UsageError(f"{endpoint.provider}/{endpoint.name}: {error}") from error
        self.profile = openai_profile(endpoint.name)
        self.reasons = self.profile.is_openai_reasoner
        self.is_openai = endpoint.provider == "azure" or is_openai_address(str(self._client.base_url))
        # OpenAI's reasoning models refuse the older name, and many other servers ignore the newer one.
        self.chat_limit_field = "max_completion_tokens" if self.is_openai or self.reasons else "max_tokens"

    def settings(self, request: Request, effort: str | None) -> Json:
        """Return the fields that both APIs spell alike."""
        refuses_temperature = self.reasons and effort != "none"
        return {
            "model": self.endpoint.name,
            "stream": True,
            "temperature": None if refuses_temperature else request.temperature,
            "prompt_cache_key": digest(request.conversation, request.system)[:32] if self.is_openai else None,
        }

    async def post(
        self, path: str, content: bytes, headers: Mapping[str, str] = {}
    ) -> AsyncGenerator[Json, None]:
        import openai

        stream = await self._client.post(
            path,
            cast_to=object,
            content=content,
            options={"security": {"bearer_auth": True}, "headers": dict(headers)},
            stream=True,
            stream_cls=openai.AsyncStream[object],
        )
        async with aclosing(base.read_stream(stream)) as events:
            async for event in events:
                yield event

    def failure(self, error: Exception) -> ErrorResponse | None:
        import openai

        if isinstance(error, openai.APIStatusError):
            return ErrorResponse(error.body, error.status_code, error.response.headers)
        if isinstance(error, openai.APIError) and error.body:
            return ErrorResponse(error.body)
        return None

    async def close(self) -> None:
        await self._client.close()


def _azure_url(endpoint: Endpoint) -> str:
    resource = endpoint.base_url or os.environ.get("AZURE_OPENAI_ENDPOINT")
    if not resource:
        raise UsageError("Azure needs the address of your resource. Set AZURE_OPENAI_ENDPOINT.")
    return re.sub(r"(/openai(/v1)?)?/*$", "", resource) + "/openai/v1"


def function(tool: ToolSpec) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def result_text(result: ToolResult) -> str:
    """Return a tool result's text, starting with `Error` if it failed, since neither API has a field for that."""
    unmarked = result.is_error and not result.text.lower().startswith("error")
    return f"Error: {result.text}" if unmarked else result.text


def read_usage(counts: Json, sent: str, received: str) -> Usage | None:
    cache, output = counts.get(f"{sent}_details") or {}, counts.get(f"{received}_details") or {}
    prompt, visible = counts.get(sent) or 0, counts.get(received) or 0
    # Some compatible servers count reasoning in the total alone.
    hidden = max((counts.get("total_tokens") or 0) - prompt - visible, 0)
    reasoning = output.get("reasoning_tokens") or hidden
    read, written = cache.get("cached_tokens") or 0, cache.get("cache_write_tokens") or 0
    return base.reported(Usage(prompt, visible + hidden, read, written, reasoning))
