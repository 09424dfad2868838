"""Sends files to a forge and fetches them. Unlike API requests, each is tried once."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import httpx2

from orchestra.forges.errors import ForgeError

MAX_REDIRECTS = 5
MAX_SECONDS = 60


class Transfers:
    """Moves files at addresses that a forge's client has built. The credentials never follow a redirect."""

    def __init__(self, client: httpx2.Client, credentials: Mapping[str, str]) -> None:
        self._client = client
        self._credentials = credentials

    def download(self, url: str, limit: int, *, with_token: bool) -> bytes:
        """Return a file of at most `limit` bytes."""
        deadline = time.monotonic() + MAX_SECONDS
        for _ in range(MAX_REDIRECTS):
            with self._open("GET", url, with_token) as response:
                if not response.has_redirect_location:
                    return _file_in(response, limit, deadline)
                target = response.url.join(response.headers["location"])
            if target.scheme not in ("https", response.url.scheme):
                raise ForgeError("no_file", "The forge sent it to an address that is not encrypted")
            url, with_token = str(target), False
        raise ForgeError("no_file", "The forge keeps redirecting")

    def upload(self, url: str, *, headers: Mapping[str, str] | None = None, **content: Any) -> Any:
        """Post a file, given as httpx's `files` or `content`, and return the JSON reply."""
        with self._open("POST", url, True, headers, **content) as response:
            if not response.is_success:
                reason = "no_uploads" if response.status_code < 500 else "unavailable"
                raise ForgeError(reason, f"The forge answered {response.status_code} to an upload")
            response.read()
        try:
            return response.json()
        except ValueError:
            raise ForgeError("unavailable", "The forge did not answer an upload in JSON") from None

    def needs_login(self, page: str) -> bool:
        """Return whether a page of the forge is hidden from people who have not signed in."""
        with self._open("GET", page, with_token=False) as response:
            return response.status_code in (401, 404) or "/login" in response.headers.get("location", "")

    @contextmanager
    def _open(
        self,
        method: str,
        url: str,
        with_token: bool,
        headers: Mapping[str, str] | None = None,
        **content: Any,
    ) -> Iterator[httpx2.Response]:
        sent = {"Accept-Encoding": "identity", **(headers or {}), **(self._credentials if with_token else {})}
        try:
            request = self._client.build_request(method, url, headers=sent, **content)
            # A session that the forge began for the token would stand in for it.
            request.headers.pop("cookie", None)
            with closing(self._client.send(request, stream=True)) as response:
                yield response
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            # The error's own text may hold a signed address.
            raise ForgeError("unavailable", f"The transfer failed ({type(error).__name__})") from None


def _file_in(response: httpx2.Response, limit: int, deadline: float) -> bytes:
    headers = response.headers
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    if not response.is_success:
        raise ForgeError("no_file", f"The forge answered {response.status_code}")
    if media_type == "text/html" and "content-disposition" not in headers:
        raise ForgeError("no_file", "The forge sent a web page instead, such as the one for signing in")
    if media_type.startswith(("video/", "audio/")):
        raise ForgeError("recording", "It is a recording")
    too_large = ForgeError("too_large", f"It is above {limit:,} bytes")
    if (length := headers.get("content-length", "")).isdecimal() and int(length) > limit:
        raise too_large
    data = bytearray()
    for chunk in response.iter_bytes():
        data += chunk
        if len(data) > limit:
            raise too_large
        if time.monotonic() > deadline:
            raise ForgeError("unavailable", f"It took over {MAX_SECONDS} seconds")
    return bytes(data)
