"""What a server has shown about a model's size, where that is less than was assumed."""

from dataclasses import dataclass

from orchestra.core.messages import Reply, Stop, Usage
from orchestra.core.model import StatedLimits

MIN_OUTPUT_TOKENS = 256
# Servers differ on whether they count the first and last special tokens.
_COUNTING_SLACK = 4


@dataclass
class LearnedLimits:
    window: int
    output: int | None = None
    _last_cut: Usage | None = None

    def from_refusal(self, stated: StatedLimits, asked: int, can_shrink: bool) -> int | None:
        """Learn from a refusal, and return a smaller output limit that is worth trying, if there is one."""
        self.window = min(self.window, stated.window or self.window)
        if stated.output and stated.output < asked:
            self.output = stated.output
            return stated.output
        if not stated.counts_output:
            return None
        if asked > self.window // 4:
            return self.window // 4 or None
        # Replies need their room, so the history gives way first.
        return asked // 2 if not can_shrink and asked // 2 >= MIN_OUTPUT_TOKENS else None

    def from_reply(self, reply: Reply) -> None:
        """Learn the window of a server that cuts a reply where the window ends, as llama.cpp does.

        One early cut may be a cap on output. Two of different lengths at the same total are the window.
        """
        earlier, cut = self._last_cut, reply.usage if reply.stop is Stop.CUT else None
        self._last_cut = cut
        if not (earlier and cut) or earlier.output - cut.output <= _COUNTING_SLACK:
            return
        if abs(earlier.total - cut.total) <= _COUNTING_SLACK:
            self.window = min(self.window, cut.total)
