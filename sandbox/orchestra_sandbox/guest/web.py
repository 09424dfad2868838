"""Requests from inside the sandbox, which therefore obey its network policy."""

from __future__ import annotations

import http.client
import socket
import ssl
import zlib
from contextlib import closing, suppress
from urllib.parse import quote, urljoin, urlsplit

from .operations import Call, Failure, operation

LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_CHUNK = 2**16
_HEADERS = {"User-Agent": "Orchestra", "Accept": "text/html, text/*;q=0.9, */*;q=0.5"}


@operation
def is_listening(call: Call, port: int) -> dict[str, object]:
    for host in ("127.0.0.1", "::1"):
        with suppress(OSError), socket.create_connection((host, port), timeout=1):
            return {"listening": True}
    return {"listening": False}


@operation
def get(
    call: Call, url: str, proxy: str, bundle: str | None, limit: int, timeout: float
) -> dict[str, object]:
    """Send the first `limit` bytes of what an address serves, following redirects."""
    try:
        for _ in range(MAX_REDIRECTS + 1):
            with closing(_request(url, proxy, bundle, timeout)) as connection:
                response = connection.getresponse()
                location = response.getheader("Location")
                if response.status not in _REDIRECTS or not location:
                    is_cut = _send_body(call, response, limit)
                    kind = response.getheader("Content-Type", "")
                    return {"url": url[:2000], "status": response.status, "type": kind[:200], "cut": is_cut}
            url = urljoin(url, location)
    except (OSError, ValueError, http.client.HTTPException, zlib.error) as error:
        raise Failure(f"Could not fetch {url[:200]}: {error}") from None
    raise Failure(f"The address redirects more than {MAX_REDIRECTS} times.")


def _request(url: str, proxy: str, bundle: str | None, timeout: float) -> http.client.HTTPConnection:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("it is not an http:// or https:// address.")
    host = parts.hostname.encode("idna").decode()
    port = parts.port or (443 if parts.scheme == "https" else 80)
    path = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), safe="%/?&=+:@,;!$'()*[]")
    is_direct = host in LOOPBACK
    address = (host, port) if is_direct else ("127.0.0.1", urlsplit(proxy).port)
    connection: http.client.HTTPConnection
    if parts.scheme == "https":
        context = ssl.create_default_context(cafile=bundle)
        connection = http.client.HTTPSConnection(*address, timeout=timeout, context=context)
        if not is_direct:
            connection.set_tunnel(host, port)
    else:
        connection = http.client.HTTPConnection(*address, timeout=timeout)
        if not is_direct:
            name = f"[{host}]" if ":" in host else host
            path = f"http://{name}{'' if port == 80 else f':{port}'}{path}"
    connection.request("GET", path, headers=_HEADERS)
    return connection


def _send_body(call: Call, response: http.client.HTTPResponse, limit: int) -> bool:
    """Send the body up to `limit`, and return whether there was more."""
    # Some servers compress although nobody asked them to.
    is_packed = response.getheader("Content-Encoding", "").lower() == "gzip"
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
    while not call.closed:
        chunk = response.read1(_CHUNK)
        if not chunk:
            break
        data = unpacker.decompress(chunk, limit + 1) if is_packed else chunk
        call.write(data[:limit])
        limit -= len(data)
        if limit < 0:
            return True
    return False
