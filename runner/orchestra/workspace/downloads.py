"""Fetches an address from inside a sandbox."""

import asyncio

from orchestra.core.browsing import Download
from orchestra.core.errors import ToolError
from orchestra_sandbox.sandbox import Sandbox

MAX_BYTES = 3 * 2**20
SECONDS = 30.0


async def download(sandbox: Sandbox, url: str) -> Download:
    """Return what an address serves, up to `MAX_BYTES`."""
    route = {"proxy": sandbox.env["http_proxy"], "bundle": sandbox.env.get("SSL_CERT_FILE")}
    request = {"url": url, "limit": MAX_BYTES, "timeout": 2 * SECONDS, **route}
    try:
        async with asyncio.timeout(SECONDS):
            result, body = await sandbox.collect("web.get", request, limit=MAX_BYTES)
    except TimeoutError:
        raise ToolError(f"The server did not finish its answer in {SECONDS:g} s.") from None
    match result:
        case {"url": str(final), "status": int(status), "type": str(content_type), "cut": bool(is_cut)}:
            return Download(final, status, content_type, body, is_cut)
    raise ToolError("The sandbox sent a malformed result.")
