"""Which API and which reasoning settings each maker's models accept, known from their names.

A model newer than these rules is taken to be like the newest that they know.
"""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_THINKING_TOKENS = dict(zip(EFFORTS, (0, 1024, 2048, 8192, 16384, 24576, 24576), strict=True))
_OPENAI_HOST = re.compile(r"(.+\.)?api\.openai\.com|.+\.openai\.azure\.com")


@dataclass(frozen=True)
class Profile:
    efforts: tuple[str, ...] = EFFORTS
    """The efforts that the model accepts, rising. Empty where it takes none."""
    is_openai_reasoner: bool = False
    chat_tools_need_no_reasoning: bool = False
    adaptive_thinking: bool = False
    least_thinking_tokens: int | None = None
    """Set for a model whose thinking is asked for as a number of tokens."""

    def effort(self, wanted: str | None) -> str | None:
        """Return the lowest accepted effort that reaches `wanted`, or else the highest.

        Other words pass unchanged.
        """
        if not (wanted and self.efforts):
            return None
        if wanted not in EFFORTS:
            return wanted
        enough = (effort for effort in EFFORTS[EFFORTS.index(wanted) :] if effort in self.efforts)
        return next(enough, self.efforts[-1])

    def thinking_tokens(self, wanted: str | None, max_output_tokens: int) -> int | None:
        """Return the thinking budget, at most half of the output limit, or None if it cannot be asked for."""
        least = self.least_thinking_tokens
        if least is None or wanted not in _THINKING_TOKENS or least >= max_output_tokens:
            return None
        return max(least, min(_THINKING_TOKENS[wanted], max_output_tokens // 2))


def is_openai_address(url: str | None) -> bool:
    return not url or bool(_OPENAI_HOST.fullmatch(urlsplit(url).hostname or ""))


def openai_profile(name: str) -> Profile:
    if re.match(r"o\d", name):
        return Profile(_between("low", "high"), is_openai_reasoner=True)
    found = re.match(r"gpt-(\d)(?:\.(\d+))?(?!\d)(?:-([a-z]+))?", name)
    if not found:
        return Profile()
    version, variant = (int(found[1]), int(found[2] or 0)), found[3]
    if version < (5, 0) or (version, variant) == ((5, 0), "chat"):
        return Profile(())
    return Profile(
        _gpt_efforts(version, variant),
        is_openai_reasoner=True,
        chat_tools_need_no_reasoning=version >= (5, 6) or version == (5, 4),
    )


def _gpt_efforts(version: tuple[int, int], variant: str | None) -> tuple[str, ...]:
    if variant == "chat":
        return ("medium",)
    if variant == "pro" and version < (5, 6):
        return ("high",) if version == (5, 0) else _between("medium", "xhigh")
    if variant == "codex" and version < (5, 2):
        return _between("low", "high")
    if version == (5, 0):
        return _between("minimal", "high")
    highest = "max" if version >= (5, 6) else "xhigh" if version >= (5, 2) else "high"
    always_reasons = (
        version >= (6, 0) and variant not in ("terra", "luna") and (version, variant) != ((6, 0), "sol")
    )
    return _between("low", highest) if always_reasons else ("none", *_between("low", highest))


def claude_profile(name: str) -> Profile:
    """Return a Claude model's profile.

    `name` may be a cloud's, such as `us.anthropic.claude-haiku-4-5-v1:0`.
    """
    found = re.search(r"claude-(?:([a-z]+)-)?(\d)(?:[-.](\d\d?)(?!\d))?", name)
    version = (int(found[2]), int(found[3] or 0)) if found else None
    if not (found and version) or version >= (4, 7):
        return Profile(_between("low", "max"), adaptive_thinking=True)
    if version == (4, 6):
        return Profile((*_between("low", "high"), "max"), adaptive_thinking=True)
    efforts = _between("low", "high") if (found[1], version) == ("opus", (4, 5)) else ()
    return Profile(efforts, least_thinking_tokens=1024 if version >= (3, 7) else None)


def gemini_profile(name: str) -> Profile:
    name = name.rpartition("/")[2]
    if re.match(r"gemini-(1\.|2\.0)|gemma-[1-3]", name):
        return Profile(())
    if name.startswith("gemini-2.5"):
        return Profile((), least_thinking_tokens=128 if "pro" in name else 0)
    if name.startswith("gemini-3-pro"):
        return Profile(("low", "high"))
    lowest = "minimal" if re.match(r"gemini-(3(\.[1-6])?-flash|helium)", name) else "low"
    return Profile(
        _between(lowest, "xhigh" if re.match(r"gemini-(4-neon|4-hydrogen|helium)", name) else "high")
    )


def _between(lowest: str, highest: str) -> tuple[str, ...]:
    return EFFORTS[EFFORTS.index(lowest) : EFFORTS.index(highest) + 1]
