"""Keeps a forge's replies by their ETag, so that asking again for an unchanged thing costs no allowance."""

import threading
from collections import OrderedDict
from dataclasses import dataclass

MAX_BYTES = 32 << 20
MAX_REPLIES = 1000


@dataclass(frozen=True)
class CachedReply:
    """The body and headers of a reply that had an ETag."""

    content: bytes
    headers: dict[str, str]


class ReplyCache:
    """Replies by URL. Past its limits, it drops the one that was used longest ago."""

    def __init__(self) -> None:
        self._replies: OrderedDict[str, CachedReply] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, url: str) -> CachedReply | None:
        with self._lock:
            if url in self._replies:
                self._replies.move_to_end(url)
            return self._replies.get(url)

    def put(self, url: str, reply: CachedReply) -> None:
        with self._lock:
            self._drop(url)
            self._replies[url] = reply
            self._bytes += len(reply.content)
            while self._bytes > MAX_BYTES or len(self._replies) > MAX_REPLIES:
                self._drop(next(iter(self._replies)))

    def forget(self, url: str) -> None:
        with self._lock:
            self._drop(url)

    def _drop(self, url: str) -> None:
        if reply := self._replies.pop(url, None):
            self._bytes -= len(reply.content)
