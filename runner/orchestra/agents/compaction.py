"""Keeps one agent's conversation within its model's context window."""

from collections.abc import Sequence
from dataclasses import replace

from orchestra.core.codec import to_json
from orchestra.core.effects import Compacted
from orchestra.core.media import Media
from orchestra.core.messages import Message, Reply, ToolCall, ToolResult, UserMessage
from orchestra.core.text import clip, one_line
from orchestra.models.media_tokens import typical_tokens

# Code and logs take more tokens than prose, so the estimate leans high.
CHARACTERS_PER_TOKEN = 3
_RECENT_SHARE = 0.4
_LOG_SHARE = 0.2
# Dropping pictures is enough only if it frees this much, or the next step would have to compact again.
_FREED_SHARE = 0.25
_RESULTS_THAT_KEEP_MEDIA = 2
# Older routine calls are of no use to the agent, and each compaction would pay for and record them again.
_MAX_ROUTINE_LOG = 12_000


class MessageHistory:
    """An agent's messages, with an estimate of their size and a log of what compaction drops."""

    def __init__(self, preamble_length: int, window: int) -> None:
        """`preamble_length` is the length of the system prompt and the tools, in characters."""
        self.messages: list[Message] = []
        self._preamble = preamble_length
        self._window = window
        self._length = 0
        self._uncounted_tokens = 0
        self._pinned: list[str] = []
        self._pinned_media: list[Media] = []
        self._log: list[tuple[bool, str]] = []
        self._calls: dict[str, ToolCall] = {}

    @property
    def tokens(self) -> int:
        """The estimated size of the next request, raised to what the provider last reported."""
        return (self._preamble + self._length) // CHARACTERS_PER_TOKEN + self._uncounted_tokens

    def pin(self, text: str, media: Sequence[Media] = ()) -> None:
        """Add a task or a user's message, which every compaction keeps word for word and with its pictures."""
        self._pinned.append(text)
        self._pinned_media += media
        self.add(UserMessage(text, tuple(media)))

    def add(self, message: Message) -> None:
        self.messages.append(message)
        self._length += self._length_of(message)
        if isinstance(message, Reply):
            self._calls = {call.id: call for call in message.calls}
            if message.text.strip():
                self._log.append((True, f"You said: {one_line(message.text, 600)}"))
            if message.usage:
                self._uncounted_tokens += max(0, message.usage.total - self.tokens)
        elif isinstance(message, ToolResult):
            self._log.append(_log_line(self._calls[message.call_id], message))

    def compaction(self, tokens: int, plan: str) -> Compacted | None:
        """Return a shorter history that leaves room to work in `tokens`, or None if there is none.

        No model writes it, so it costs nothing, cannot fail, and cannot misremember the goal.
        """
        if fewer_pictures := self._without_old_media(tokens):
            return fewer_pictures
        pinned = "\n\n".join(self._pinned) + (f"\n\nYour plan:\n{plan}" if plan else "")
        density = (self._preamble + self._length) / max(1, self.tokens)
        room = int(tokens * density) - self._preamble - self._length_of(self._opening(pinned))
        kept = self._recent(int(room * _RECENT_SHARE))
        text = (
            f"{pinned}\n\n[Earlier steps were dropped to fit the context window. The files are as you left"
            f" them; read again what you need.]\n{self._log_text(int(room * _LOG_SHARE))}"
        )
        length = sum(map(self._length_of, [self._opening(text), *self.messages[len(self.messages) - kept :]]))
        return Compacted(text, kept) if length < self._length else None

    def apply(self, compacted: Compacted) -> None:
        """Drop the older pictures, or replace the older messages with a compaction's text."""
        if compacted.media_kept is not None:
            self.messages = self._keeping_media(compacted.media_kept)
        else:
            recent = self.messages[len(self.messages) - compacted.kept :]
            opening = self._opening(compacted.text)
            self.messages = [opening, *(_after_compaction(message, opening.media) for message in recent)]
        self._length = sum(map(self._length_of, self.messages))
        self._uncounted_tokens = 0

    def _opening(self, text: str) -> UserMessage:
        """Return the first message of a compacted history, with the pinned files that fit in half the window.

        The earliest come first, since they belong to the task.
        """
        room, media = self._window // 2, []
        for pinned in self._pinned_media:
            if (room := room - typical_tokens(pinned, self._window)) >= 0:
                media.append(pinned)
        return UserMessage(text, tuple(media))

    def _without_old_media(self, tokens: int) -> Compacted | None:
        """Return a compaction that only drops old pictures from tools, if that leaves room to work."""
        freed = self._length - sum(map(self._length_of, self._keeping_media(_RESULTS_THAT_KEEP_MEDIA)))
        if freed > 0 and self.tokens - freed // CHARACTERS_PER_TOKEN <= tokens * (1 - _FREED_SHARE):
            return Compacted("", len(self.messages), _RESULTS_THAT_KEEP_MEDIA)
        return None

    def _keeping_media(self, results: int) -> list[Message]:
        """Return the messages, with pictures in only the last few tool results that have any."""
        messages = list(self.messages)
        for index, message in reversed(list(enumerate(messages))):
            if isinstance(message, ToolResult) and message.media and (results := results - 1) < 0:
                names = ", ".join(media.name for media in message.media)
                text = f"{message.text}\n[No longer shown, to save room: {names}]"
                messages[index] = replace(message, text=text, media=())
        return messages

    def _length_of(self, message: Message) -> int:
        if isinstance(message, Reply):
            return len(message.text) + len(to_json(message.calls)) + 40
        media_tokens = sum(typical_tokens(media, self._window) for media in message.media)
        return len(message.text) + media_tokens * CHARACTERS_PER_TOKEN + 40

    def _recent(self, room: int) -> int:
        """Count the last messages that fit, starting at a reply so that no result loses its call."""
        kept = 0
        for number, message in enumerate(reversed(self.messages), 1):
            room -= self._length_of(message)
            if room < 0:
                break
            if isinstance(message, Reply):
                kept = number
        return kept

    def _log_text(self, room: int) -> str:
        """Return the newest log lines that fit. Findings take priority over routine calls."""
        chosen: set[int] = set()
        for findings_only in (True, False):
            floor = room // 3 if findings_only else max(0, room - _MAX_ROUTINE_LOG)
            for index in range(len(self._log) - 1, -1, -1):
                is_finding, line = self._log[index]
                if index in chosen or (findings_only and not is_finding):
                    continue
                if room - len(line) < floor:
                    break
                room -= len(line) + 1
                chosen.add(index)
        return "\n".join(self._log[index][1] for index in sorted(chosen))


def _log_line(call: ToolCall, result: ToolResult) -> tuple[bool, str]:
    """Return whether a call is a finding (as opposed to routine), and its line for the log."""
    asked = f"{call.name} {one_line(to_json(call.arguments)[:1000], 140)}"
    if call.name in ("delegate", "ask_user"):
        return True, f"{asked} -> {clip(result.text, 1500)}"
    if call.name == "read_file" and not result.is_error:
        return False, asked
    return False, f"{asked} -> {one_line(result.text[-120:], 120)}"


def _after_compaction(message: Message, shown: Sequence[Media]) -> Message:
    if isinstance(message, UserMessage):
        return replace(message, media=tuple(media for media in message.media if media not in shown))
    # Signed reasoning is bound to the history before it, which no longer exists.
    return replace(message, raw={}) if isinstance(message, Reply) else message
