"""Fits the pictures and documents in a request to one model's limits."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from orchestra.core import pdf, pictures
from orchestra.core.media import TEXT, BadMedia, Media
from orchestra.core.messages import Message, Reply, ToolResult
from orchestra.core.model import Request
from orchestra.core.text import clip
from orchestra.models.media_limits import MediaLimits
from orchestra.models.media_tokens import CHARACTERS_PER_TOKEN, PAGE_TOKENS, document_tokens

_CACHED_FILES = 256
_Place = tuple[int, int]
"""A message's index, and the index of one of its files."""


@dataclass(frozen=True)
class _Fitted:
    """What a model gets for one stored file: files to look at, text, or both."""

    text: str = ""
    files: dict[Media, bytes] = field(default_factory=dict)


def media_in(messages: Iterable[Message]) -> list[Media]:
    return [media for message in messages if not isinstance(message, Reply) for media in message.media]


class MediaFitter:
    """Rewrites requests so that they hold only what a model takes, and say in text what is left out.

    A request that grows is rewritten with the same beginning, so that prompt caches hold.
    """

    def __init__(self) -> None:
        self._cache: dict[tuple[Media, MediaLimits, int], _Fitted] = {}

    def fit(self, request: Request, limits: MediaLimits, window: int) -> Request:
        """Return the request to send. It blocks."""
        messages = request.messages
        stored = {
            (index, number): media
            for index, message in enumerate(messages)
            for number, media in enumerate(media_in([message]))
        }

        def strips(place: _Place) -> int:
            media = stored[place]
            is_sent = media.is_picture and limits.pictures
            return pictures.layout(media.width, media.height, limits.side)[2] if is_sent else 0

        # Counting comes first, so that pictures which are left out are not decoded.
        shown = _within(list(stored), strips, limits.pictures, messages)
        fitted = {place: self._fitted(stored[place], request, limits, window) for place in shown}
        shown = _within(shown, lambda at: sum(m.pages for m in fitted[at].files), limits.pdf_pages, messages)
        shown = _within(
            shown, lambda at: sum(m.size for m in fitted[at].files), limits.request_bytes, messages
        )
        results = {
            place: _Fitted(f"[{media.name} is left out: too many files.]") for place, media in stored.items()
        }
        results |= {place: fitted[place] for place in shown}

        rewritten = list(messages)
        for (index, _), result in results.items():
            message = rewritten[index]
            assert not isinstance(message, Reply)
            before = () if message is messages[index] else message.media
            text = "\n".join(filter(None, [message.text, result.text]))
            rewritten[index] = replace(message, text=text, media=(*before, *result.files))
        data = {media: data for result in results.values() for media, data in result.files.items()}
        return replace(request, messages=rewritten, read=data.__getitem__)

    def _fitted(self, media: Media, request: Request, limits: MediaLimits, window: int) -> _Fitted:
        key = (media, limits, window)
        if (fitted := self._cache.pop(key, None)) is None:
            try:
                fitted = (
                    _picture(media, request, limits)
                    if media.is_picture
                    else _document(media, request, limits, window)
                )
            except BadMedia as error:
                fitted = _Fitted(f"[{media.name} cannot be shown. {error}]")
        self._cache[key] = fitted
        for oldest in list(self._cache)[:-_CACHED_FILES]:
            self._cache.pop(oldest, None)
        return fitted


def _within(
    places: Sequence[_Place], weight: Callable[[_Place], int], limit: int, messages: Sequence[Message]
) -> list[_Place]:
    """Return the files to keep, so that their weights add up to at most `limit`.

    Old results of tools go first, down to half the limit at once, since each change loses the prompt cache.
    What people attached goes only if that is not enough.
    """
    kept: list[_Place] = []
    total = 0
    for place in places:
        if weight(place) > limit:
            continue
        kept.append(place)
        total += weight(place)
        if total <= limit:
            continue
        weighty = [other for other in kept[:-1] if weight(other)]
        old = [at for at in weighty if at[0] != place[0] and isinstance(messages[at[0]], ToolResult)]
        for candidates, target in ((old, limit // 2), (weighty, limit)):
            for other in candidates:
                if total > target and other in kept:
                    kept.remove(other)
                    total -= weight(other)
    return kept


def _picture(media: Media, request: Request, limits: MediaLimits) -> _Fitted:
    if not limits.pictures:
        return _Fitted(
            f"[{media.name} ({media.summary}) is not shown, because you cannot see pictures."
            " Do not guess at what it shows. If it matters, say so in your answer.]"
        )
    strips = pictures.fit(request.read(media), limits.side, limits.picture_bytes)
    files = {}
    for number, strip in enumerate(strips, 1):
        name = f"{media.name}, part {number} of {len(strips)} from the top" if strips[1:] else media.name
        digest = hashlib.sha256(strip.data).hexdigest()
        files[Media(name, strip.media_type, digest, len(strip.data), strip.width, strip.height)] = strip.data
    share = strips[0].width / max(media.width, 1)
    return _Fitted(f"[{media.name} is shown at {share:.0%} of its size.]" if share < 1 else "", files)


def _document(media: Media, request: Request, limits: MediaLimits, window: int) -> _Fitted:
    if not (media.is_pdf or media.media_type == TEXT):
        return _Fitted(f"[{media.name} ({media.summary}) cannot be shown.]")
    data, room = request.read(media), document_tokens(window) * CHARACTERS_PER_TOKEN
    if not media.is_pdf:
        text = request.redact(data.decode("utf-8-sig", "replace").replace("\r\n", "\n"))
        return _Fitted(f"[The text of {media.name}]\n{clip(text, room)}\n[End of {media.name}]")
    text, pages = pdf.text_of(data, room), pdf.count_pages(data)
    hidden = request.redact(text)
    # A secret cannot be taken out of the file itself.
    may_send = hidden == text and pages <= min(limits.pdf_pages, document_tokens(window) // PAGE_TOKENS)
    if may_send and len(plain := pdf.excerpt(data)) <= limits.request_bytes // 2:
        return _Fitted(files={replace(media, size=len(plain), pages=pages): plain})
    heading = f"[The text of {media.name}, without its pictures or layout]"
    return _Fitted(f"{heading}\n{clip(hidden, room + room // 8)}\n[End of {media.name}]")
