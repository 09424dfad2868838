"""The HTTP client for a forge's JSON API, with retries, rate limits, paging and conditional requests."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache
from typing import IO, Any

import httpx2

from orchestra.forges.errors import ForgeError, api_refusal, unless_gone
from orchestra.forges.reply_cache import CachedReply, ReplyCache
from orchestra.forges.transfers import MAX_REDIRECTS, Transfers

ATTEMPTS = 4
MAX_WAIT_SECONDS = 300
MAX_PAGES = 200
PAGE_SIZE = 100
# The share of a rate limit that polling leaves for runs, and for the token's other users.
RESERVED_SHARE = 0.2
MAX_DOWNLOAD_BYTES = 2 << 30
LOG_TAIL_BYTES = 256 << 10

# Reading the certificate bundle takes tens of milliseconds, and a run connects several times.
_tls_context = cache(httpx2.create_ssl_context)


class Api:
    """A connection to one forge's API. It sends the credentials to that origin only, even after a redirect."""

    def __init__(self, url: str, credentials: Mapping[str, str], page_size_parameter: str) -> None:
        self.url = url
        self.sleep: Callable[[float], None] = time.sleep
        self.requests = 0
        """How many requests have been sent."""
        self._cache = ReplyCache()
        self._scarce_until = 0.0
        self._page_size_parameter = page_size_parameter
        self._credentials = credentials
        # Calls are minutes apart. With no idle connection there is nothing to go stale, or to close.
        self._client = httpx2.Client(
            timeout=60,
            limits=httpx2.Limits(max_keepalive_connections=0),
            headers={"User-Agent": "orchestra"},
            verify=_tls_context(),
        )
        self.transfers = Transfers(self._client, credentials)

    def pause_seconds(self) -> float:
        """Return how long a poller should wait: until the rate limit resets if little is left, or else 0."""
        return max(0.0, self._scarce_until - time.time())

    def get(self, path: str, **query: Any) -> Any:
        """Return the JSON reply to a GET request."""
        return self._json("GET", self._address(path, query))[0]

    def header(self, path: str, name: str) -> str | None:
        """Return one header of the reply to a GET request."""
        return self._json("GET", self._address(path))[1].headers.get(name)

    def send(self, method: str, path: str, **body: Any) -> Any:
        """Send `body` as JSON, and return the JSON reply."""
        return self._json(method, self._address(path), body)[0]

    def pages(self, path: str, key: str | None = None, **query: Any) -> Iterator[Any]:
        """Yield every item of a paged list, which is either the whole reply or its field `key`."""
        first = self._address(path, {**query, self._page_size_parameter: PAGE_SIZE})
        url, seen = first, 0
        for page in range(2, MAX_PAGES + 2):
            data, response = self._json("GET", url)
            items = (data[key] if key else data) or []
            yield from items
            seen += len(items)
            link = response.links.get("next", {}).get("url")
            if len(items) >= PAGE_SIZE and not link:
                # A full last page keeps its ETag when the list grows, which would hide the next page.
                self._cache.forget(str(url))
            if not items or not (link or seen < int(response.headers.get("x-total-count", 0))):
                return
            # Behind a proxy, a server links to its public name, which may not be the one that we know.
            can_follow = link and self._is_same_origin(url.join(link))
            url = url.join(link) if link and can_follow else first.copy_set_param("page", page)
        raise ForgeError("too_large", f"{path} has more than {MAX_PAGES} pages")

    def text(self, path: str, **body: Any) -> str:
        """Return the reply as text: to a GET request or, with a `body`, to a POST."""
        with self._open("POST" if body else "GET", self._address(path), body or None) as response:
            return response.read().decode(errors="replace")

    def log(self, path: str) -> str:
        """Return the end of a log of any size, or an empty string if the log is gone."""
        tail = b""
        with unless_gone(), self._open("GET", self._address(path)) as response:
            for chunk in response.iter_bytes(LOG_TAIL_BYTES):
                tail = (tail + chunk)[-LOG_TAIL_BYTES:]
        return tail.decode("utf-8-sig", errors="replace")

    def download(self, path: str, file: IO[bytes]) -> None:
        with self._open("GET", self._address(path)) as response:
            for chunk in response.iter_bytes():
                file.write(chunk)
                if file.tell() > MAX_DOWNLOAD_BYTES:
                    raise ForgeError("too_large", f"{path} is above {MAX_DOWNLOAD_BYTES:,} bytes")

    def _address(self, path: str, query: Mapping[str, Any] | None = None) -> httpx2.URL:
        url = httpx2.URL(self.url + path if path.startswith("/") else path)
        return url.copy_merge_params(query) if query else url

    def _is_same_origin(self, url: httpx2.URL) -> bool:
        own = httpx2.URL(self.url)
        return (url.scheme, url.host, url.port) == (own.scheme, own.host, own.port)

    def _json(self, method: str, url: httpx2.URL, body: Any = None) -> tuple[Any, httpx2.Response]:
        cached = self._cache.get(str(url)) if method == "GET" else None
        with self._open(method, url, body, cached.headers["etag"] if cached else "") as response:
            content = response.read()
        if cached and response.status_code == 304:
            content = cached.content
            response.headers = httpx2.Headers(cached.headers | dict(response.headers))
        try:
            data = json.loads(content or "null")
        except ValueError:
            raise ForgeError("unavailable", f"{self.url} did not answer in JSON") from None
        if method == "GET" and "etag" in response.headers:
            self._cache.put(str(url), CachedReply(content, dict(response.headers)))
        return data, response

    @contextmanager
    def _open(
        self, method: str, url: httpx2.URL, body: Any = None, etag: str = ""
    ) -> Iterator[httpx2.Response]:
        try:
            with closing(self._retry(method, url, body, etag)) as response:
                yield response
        except httpx2.HTTPError as error:
            cause = f"No answer from {self.url}: {str(error) or type(error).__name__}"
            raise ForgeError("unavailable", cause) from None

    def _retry(self, method: str, url: httpx2.URL, body: Any, etag: str, attempt: int = 1) -> httpx2.Response:
        # A POST that broke half way may have been carried out, and would then be posted twice.
        may_repeat = attempt < ATTEMPTS and method != "POST"
        wait = 2.0 ** (attempt - 1)
        try:
            response = self._follow(method, url, body, etag)
        except httpx2.TransportError:
            if not may_repeat:
                raise
        else:
            if response.is_success or (etag and response.status_code == 304):
                return response
            message = _message(response)
            if (pause := _rate_limit_pause(response, message, attempt)) is not None:
                if attempt == ATTEMPTS or pause > MAX_WAIT_SECONDS:
                    raise ForgeError("rate_limited", f"The forge's rate limit holds for {pause:.0f} s more")
                wait = pause
            elif response.status_code < 500 or not may_repeat:
                raise api_refusal(f"{method} {url.path}", response.status_code, message)
        self.sleep(wait)
        return self._retry(method, url, body, etag, attempt + 1)

    def _follow(self, method: str, url: httpx2.URL, body: Any, etag: str) -> httpx2.Response:
        for _ in range(MAX_REDIRECTS):
            headers = dict(self._credentials) if self._is_same_origin(url) else {}
            if etag:
                headers["If-None-Match"] = etag
            request = self._client.build_request(method, url, json=body, headers=headers)
            self.requests += 1
            response = self._client.send(request, stream=True)
            self._note_rate_limit(response.headers)
            if not response.has_redirect_location:
                return response
            response.close()
            url = url.join(response.headers["location"])
        raise ForgeError("unavailable", f"{self.url} keeps redirecting")

    def _note_rate_limit(self, headers: httpx2.Headers) -> None:
        values = [_limit_header(headers, name) for name in ("limit", "remaining", "reset")]
        # GitHub's GraphQL API has an allowance of its own.
        if all(map(str.isdecimal, values)) and headers.get("x-ratelimit-resource") != "graphql":
            limit, remaining, reset = map(int, values)
            self._scarce_until = reset + 1 if remaining < limit * RESERVED_SHARE else 0


def _limit_header(headers: httpx2.Headers, name: str) -> str:
    """Return one of the rate limit's headers, by GitHub's name for it or by GitLab's."""
    return str(headers.get(f"x-ratelimit-{name}") or headers.get(f"ratelimit-{name}", ""))


def _rate_limit_pause(response: httpx2.Response, message: str, attempt: int) -> float | None:
    """Return the seconds to wait, or None if the response is not a rate limit."""
    if response.status_code not in (403, 429):
        return None
    headers = response.headers
    if headers.get("retry-after", "").isdecimal():
        return float(headers["retry-after"])
    if _limit_header(headers, "remaining") == "0" and (reset := _limit_header(headers, "reset")).isdecimal():
        return max(1.0, int(reset) - time.time() + 1)
    limited = response.status_code == 429 or "rate limit" in message.lower()
    return 60 * 2.0 ** (attempt - 1) if limited else None


def _message(response: httpx2.Response) -> str:
    try:
        data = json.loads(response.read())
    except ValueError:
        return response.reason_phrase
    if isinstance(data, dict):
        data = [data.get(key) for key in ("message", "error", "errors")]
    return _error_text(data) or response.reason_phrase


def _error_text(data: Any) -> str:
    """Flatten an error's JSON into one line. Each forge nests it differently."""
    if isinstance(data, list):
        return "; ".join(filter(None, map(_error_text, data)))
    if not isinstance(data, dict):
        return str(data or "")
    if "message" in data or "code" in data:
        return str(data.get("message") or f"{data.get('field', '')} {data['code']}")
    return "; ".join(f"{field} {_error_text(complaint)}" for field, complaint in data.items())
