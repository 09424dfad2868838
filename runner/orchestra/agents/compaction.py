"""Keeps one agent's conversation within its model's context window."""

from dataclasses import replace

from orchestra.core.codec import to_json
from orchestra.core.effects import Compacted
from orchestra.core.messages import Message, Reply, ToolCall, ToolResult, UserMessage
from orchestra.core.text import clip, one_line

# Code and logs take more tokens than prose, so the estimate leans high.
CHARACTERS_PER_TOKEN = 3
_RECENT_SHARE = 0.4
_LOG_SHARE = 0.2
# Older routine calls are of no use to the agent, and each compaction would pay for and record them again.
_MAX_ROUTINE_LOG = 12_000


class MessageHistory:
    """An agent's messages, with an estimate of their size and a log of what compaction drops."""

    def __init__(self, preamble_length: int) -> None:
        """`preamble_length` is the length of the system prompt and the tools, in characters."""
        self.messages: list[Message] = []
        self._preamble = preamble_length
        self._length = 0
        self._uncounted_tokens = 0
        self._pinned: list[str] = []
        self._log: list[tuple[bool, str]] = []
        self._calls: dict[str, ToolCall] = {}

    @property
    def tokens(self) -> int:
        """The estimated size of the next request, raised to what the provider last reported."""
        return (self._preamble + self._length) // CHARACTERS_PER_TOKEN + self._uncounted_tokens

    def pin(self, text: str) -> None:
        """Add a task or a user's message, which every compaction keeps word for word."""
        self._pinned.append(text)
        self.add(UserMessage(text))

    def add(self, message: Message) -> None:
        self.messages.append(message)
        self._length += _length_of(message)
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
        pinned = "\n\n".join(self._pinned) + (f"\n\nYour plan:\n{plan}" if plan else "")
        density = (self._preamble + self._length) / max(1, self.tokens)
        room = int(tokens * density) - self._preamble - len(pinned)
        kept = self._recent(int(room * _RECENT_SHARE))
        text = (
            f"{pinned}\n\n[Earlier steps were dropped to fit the context window. The files are as you left"
            f" them; read again what you need.]\n{self._log_text(int(room * _LOG_SHARE))}"
        )
        length = len(text) + sum(map(_length_of, self.messages[len(self.messages) - kept :]))
        return Compacted(text, kept) if length < self._length else None

    def apply(self, compacted: Compacted) -> None:
        """Replace the older messages with a compaction's text."""
        recent = self.messages[len(self.messages) - compacted.kept :]
        # Signed reasoning is bound to the history before it, which no longer exists.
        unsigned = (replace(message, raw={}) if isinstance(message, Reply) else message for message in recent)
        self.messages = [UserMessage(compacted.text), *unsigned]
        self._length = sum(map(_length_of, self.messages))
        self._uncounted_tokens = 0

    def _recent(self, room: int) -> int:
        """Count the last messages that fit, starting at a reply so that no result loses its call."""
        kept = 0
        for number, message in enumerate(reversed(self.messages), 1):
            room -= _length_of(message)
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


def _length_of(message: Message) -> int:
    calls = to_json(message.calls) if isinstance(message, Reply) else ""
    return len(message.text) + len(calls) + 40
