"""Recognises the addresses at which a forge keeps what people upload."""

import re
from contextlib import suppress
from urllib.parse import quote, unquote, urlsplit

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def match_upload(address: str, web_url: str, pattern: str) -> re.Match[str] | None:
    """Match the path of an address on the server at `web_url`, or of a relative address, against `pattern`.

    The path has no leading slash, and each part is quoted afresh, so that none can lead to another path.
    """
    with suppress(ValueError):
        given, server = urlsplit(address), urlsplit(web_url)
        if (given.scheme or given.netloc) and (
            given.scheme not in ("", "http", "https") or given.netloc.lower() != server.netloc.lower()
        ):
            return None
        parts = unquote(given.path.removeprefix(f"{server.path}/").removeprefix("/")).split("/")
        if not any(part in (".", "..") or "\\" in part for part in parts):
            return re.fullmatch(pattern, "/".join(quote(part, safe="") for part in parts), re.I)
    return None
