"""The phrases that every kind of report shares."""

import re
from dataclasses import dataclass
from typing import Literal

from orchestra.core.proof import Check, Counts, Proof, Verdict
from orchestra.core.spending import Spent, dollars
from orchestra.core.text import count, one_line

Tone = Literal["good", "bad", "warn", "busy", "plain"]
MARKS: dict[Tone, str] = {"good": "✓", "bad": "✗", "warn": "!", "busy": "●", "plain": "·"}
"""For a terminal, where colour may be off."""
COLUMNS = BEFORE, AFTER, NEW_ON_OLD, OLD_ON_NEW = (
    "Before",
    "After",
    "New tests, old code",
    "Old tests, new code",
)


@dataclass(frozen=True)
class CheckStatus:
    """How one run of a check ended. The tone says whether that is good news, as an expected failure is."""

    text: str
    tone: Tone = "plain"


def code(text: str) -> str:
    """Return the text as a Markdown code span, which no backtick in it can end."""
    line = " ".join(text.split())
    ticks = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"


def verdict(result: Verdict | None, counts: Counts | None) -> str:
    """Return a check's result with its counts, such as "failed (3 passed, 1 failed)"."""
    return _counted(result, counts) if result else "not run"


def _counted(words: str, counts: Counts | None) -> str:
    numbers = [f"{number:,} {name}" for name, number in vars(counts).items() if number] if counts else []
    return f"{words} ({', '.join(numbers)})" if numbers else words


def is_no_worse(check: Check, proof: Proof) -> bool:
    """Return whether the check fails only as it does on the base. In a proof that passed, every failure does."""
    return check.head == "failed" and (check.no_worse or bool(proof.passed))


def results_of(check: Check, proof: Proof) -> dict[str, CheckStatus]:
    """Return a check's results by column. The last two columns are there only if those runs were made."""
    results = {BEFORE: CheckStatus(verdict(check.base, check.base_counts))}
    if is_no_worse(check, proof):
        results[AFTER] = CheckStatus(_counted("no worse", check.head_counts))
    else:
        tone: Tone = "good" if check.head == "passed" else "bad" if check.head else "plain"
        results[AFTER] = CheckStatus(verdict(check.head, check.head_counts), tone)
    if new := check.new_tests_on_base:
        tells_apart = check.fixed or check.corrected or check.base == check.head == "passed"
        if new.verdict == "failed" and tells_apart:
            results[NEW_ON_OLD] = CheckStatus(_counted("failed, as they should", new.counts), "good")
        else:
            results[NEW_ON_OLD] = CheckStatus(verdict(new.verdict, new.counts))
    if old := check.old_tests_on_head:
        weakened = any(flag.is_weakening for flag in proof.flags)
        tone = "good" if old.verdict == "passed" else "warn" if weakened else "plain"
        results[OLD_ON_NEW] = CheckStatus(verdict(old.verdict, old.counts), tone)
    return results


def check_line(check: Check, proof: Proof) -> str:
    """Return one line with a check's results before and after the change."""
    results = results_of(check, proof)
    return f"{one_line(check.command, 300)}: {results[BEFORE].text} before, {results[AFTER].text} after"


def spent_line(spent: Spent, seconds: float) -> str:
    """Return one line with the steps, tokens, cost and time."""
    parts = (count(spent.steps, "step"), count(spent.tokens.total, "token"), dollars(spent.cost_usd))
    return f"{', '.join(parts)}, {duration(seconds)}"


def duration(seconds: float) -> str:
    """Format seconds as "5s", "2m 05s" or "1h 02m"."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def unproven_recipe(problem: str) -> str:
    """Return the warning for a run whose recipe does not prove itself."""
    return (
        f"No recipe proves itself. {problem} A change is verified only if it makes a failing test pass."
        " Run `orchestra setup`, or set `setup` and `checks`."
    )
