"""`report.md` and the parts of a pull request's body. Whatever a model or a repository wrote is sanitised."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from orchestra.core.proof import Check, Crossing, Proof, Tests
from orchestra.core.spec import BACKGROUND
from orchestra.core.spending import dollars
from orchestra.core.text import clip, one_line
from orchestra.forges import sanitise
from orchestra.report.story import Story
from orchestra.report.template import headings_of
from orchestra.report.wording import headline, spent_line, verdict

_CELL_LIMIT = 300
_MAY_BE_HEADING = re.compile(r"^ {0,3}(?:#|[=-]+\s*$)", re.M)
_CROSSED = (
    "The last two columns cross the sides. New tests that fail on the old code show that they test this change;"
    " old tests that pass on the new code show that none had to be changed."
)


@dataclass(frozen=True)
class Part:
    title: str
    text: str

    def __str__(self) -> str:
        return f"## {self.title}\n\n{self.text}" if self.title and self.text.strip() else self.text


def report(story: Story) -> str:
    title = sanitise.table_cell(sanitise.title(story.subject or story.spec.goal.partition(BACKGROUND)[0]))
    place = f"Branch {sanitise.table_cell(f'`{story.branch}`')}, from `{story.spec.base[:12]}`."
    whole = [opening(story, sys.maxsize), *map(str, parts(story, sys.maxsize).values())]
    return join([f"# {title}", place if story.branch else "", story.pr_url or "", *whole]) + "\n"


def opening(story: Story, allowance: int) -> str:
    said = (sanitise.markdown(clip(text, allowance)) for text in (story.spec.label, story.reason))
    return join([f"**{headline(story)}.**", *said])


def parts(story: Story, allowance: int) -> dict[str, Part]:
    """In their usual order. No single text keeps more than `allowance` characters."""

    def prose(text: str) -> str:
        return sanitise.markdown(_demoted(clip(text, allowance)))

    proof = story.proof
    flags = (f"`{flag.kind}`: {flag.detail}" for flag in proof.flags) if proof else ()
    kept = (f"`{each.ref}`: {each.reason}" for each in story.kept[: allowance // 20])
    explanation = story.explanation or story.summary
    saved = (f"`{name}`" for name in list(story.artifacts)[: allowance // 20])
    return {
        "goal": Part("Goal", prose(story.spec.goal.partition(BACKGROUND)[0])),
        "summary": Part("What changed and why" if story.head else "Answer", prose(explanation)),
        "answer": Part("Latest answer", prose(story.summary) if story.summary != explanation else ""),
        "proof": Part("Proof", _proof(proof, allowance) if proof else ""),
        "flags": Part("Flags", _bullets(flags, allowance)),
        "warnings": Part("Warnings", _bullets(story.warnings[-(allowance // 20) :], allowance)),
        "kept": Part("Other work", _bullets(kept, allowance)),
        "artifacts": Part("Saved in the run's `artifacts` folder", _bullets(saved, allowance)),
        "plan": Part("Plan", prose(story.plan)),
        "cost": Part("Cost", _cost(story)),
        "reproduce": Part("Reproduce", _reproduce(story, allowance)),
    }


def join(texts: Iterable[str]) -> str:
    return "\n\n".join(text.strip("\n") for text in texts if text.strip())


def _demoted(text: str) -> str:
    """Its own headings go below those of the parts."""
    if not _MAY_BE_HEADING.search(text):
        return text
    lines = re.split(r"\r\n?|\n", text)
    for start, end, title, level in reversed(headings_of(text)):
        if level:
            lines[start:end] = [f"{'#' * min(level + 2, 6)} {' '.join(title.split())}"]
    return "\n".join(lines)


def _proof(proof: Proof, allowance: int) -> str:
    if not any(check.head for check in proof.checks):
        cause = sanitise.markdown(clip(proof.feedback, allowance)) if proof.passed is False else ""
        return join(["No checks were run, so this change is not verified.", cause])
    crossed = any(check.new_tests_on_base or check.old_tests_on_head for check in proof.checks)
    header = ["Check", "Before", "After", *(["New tests, old code", "Old tests, new code"] * crossed)]
    rows = (
        [
            _as_code(one_line(check.command, min(allowance, _CELL_LIMIT))),
            verdict(check.base, check.base_counts),
            verdict(check.head, check.head_counts),
            _crossing(check.new_tests_on_base),
            _crossing(check.old_tests_on_head),
        ][: len(header)]
        for check in proof.checks
    )
    return join(
        [
            "The runner, not the agents, ran each check in a fresh sandbox.",
            _table(header, rows),
            _CROSSED if crossed else "",
            _bullets((line for check in proof.checks for line in named_tests(check)), allowance),
        ]
    )


def _as_code(command: str) -> str:
    """Only where Markdown would eat part of it, as with `test_*.py` or `__init__`."""
    return f"`{command}`" if re.search(r"[*~$\\]|\b_|_\b", command) and "`" not in command else command


def _crossing(crossing: Crossing | None) -> str:
    return verdict(crossing.verdict, crossing.counts) if crossing else "not run"


def named_tests(check: Check) -> Iterator[str]:
    for label, tests in (
        ("Fixed", check.fixed),
        ("Broken", check.broken),
        ("Still failing", check.still_failing),
        ("Failing before and after, excused", check.excused),
        ("Now expect something else, so read them", check.corrected),
    ):
        if tests:
            yield f"{label}: {_names(tests)}"


def _names(tests: Tests) -> str:
    more = tests.count - len(tests.names)
    return ", ".join(f"`{name}`" for name in tests.names) + (f" and {more} more" if more else "")


def _cost(story: Story) -> str:
    spending = story.spending
    rows = (
        [
            agent,
            spending.models[agent],
            str(spent.steps),
            f"{spent.tokens.input:,}",
            f"{spent.tokens.output:,}",
            dollars(spent.cost_usd),
        ]
        for agent, spent in spending.by_agent.items()
    )
    header = ["Agent", "Model", "Steps", "Tokens in", "Tokens out", "Cost"]
    total = f"{spent_line(spending.total, story.seconds)}. Run `{story.spec.id}`."
    return join([total, _table(header, rows) if spending.by_agent else ""])


def _reproduce(story: Story, allowance: int) -> str:
    environment = story.spec.environment
    if not story.head or not environment.checks:
        return ""
    commands = [f"git switch --detach {story.head}", *environment.setup, *environment.checks]
    return sanitise.code_block(clip("\n".join(commands), allowance), "sh")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([sanitise.table_cell(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _bullets(lines: Iterable[str], allowance: int) -> str:
    return "\n".join(f"- {sanitise.table_cell(one_line(line, allowance))}" for line in lines)
