"""`report.md` and the pull request's body. Whatever a model or a repository wrote is sanitised."""

from collections.abc import Iterable, Iterator, Sequence

from orchestra.core.proof import Check, Crossing, Proof, Tests
from orchestra.core.spending import dollars
from orchestra.forges import sanitise
from orchestra.report.story import Story
from orchestra.report.wording import headline, spent_line, verdict


def report(story: Story) -> str:
    title = sanitise.table_cell(sanitise.title(story.subject or story.spec.goal))
    place = f"Branch `{story.branch}`, from `{story.spec.base[:12]}`." if story.branch else ""
    return _join([f"# {title}", place, story.pr_url or "", body(story)]) + "\n"


def body(story: Story) -> str:
    return _join(
        [
            f"**{headline(story)}.**",
            sanitise.markdown(story.spec.label),
            sanitise.markdown(story.reason),
            _section("Goal", sanitise.markdown(story.spec.goal)),
            _section("What changed and why" if story.head else "Answer", sanitise.markdown(story.summary)),
            _section("Proof", _proof(story.proof) if story.proof else ""),
            _section("Flags", _flags(story.proof) if story.proof else ""),
            _section("Warnings", _bullets(story.warnings)),
            _section("Plan", sanitise.markdown(story.plan)),
            _section("Cost", _cost(story)),
            _section("Reproduce", _reproduce(story)),
        ]
    )


def _proof(proof: Proof) -> str:
    if not any(check.head for check in proof.checks):
        return "No checks were run, so this change is not verified."
    crossed = any(check.new_tests_on_base or check.old_tests_on_head for check in proof.checks)
    header = ["Check", "Before", "After", *(["New tests, old code", "Old tests, new code"] * crossed)]
    rows = (
        [
            check.command,
            verdict(check.base, check.base_counts),
            verdict(check.head, check.head_counts),
            _crossing(check.new_tests_on_base),
            _crossing(check.old_tests_on_head),
        ][: len(header)]
        for check in proof.checks
    )
    return _join(
        [
            "The runner, not the agents, ran each check in a fresh sandbox.",
            _table(header, rows),
            _bullets(line for check in proof.checks for line in _test_lines(check)),
        ]
    )


def _crossing(crossing: Crossing | None) -> str:
    return verdict(crossing.verdict, crossing.counts) if crossing else "not run"


def _test_lines(check: Check) -> Iterator[str]:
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


def _flags(proof: Proof) -> str:
    return _bullets(f"`{flag.kind}`: {flag.detail}" for flag in proof.flags)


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
    return _join([total, _table(header, rows) if spending.by_agent else ""])


def _reproduce(story: Story) -> str:
    environment = story.spec.environment
    if not story.head or not environment.checks:
        return ""
    commands = [f"git switch --detach {story.head}", *environment.setup, *environment.checks]
    return sanitise.code_block("\n".join(commands), "sh")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([sanitise.table_cell(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {sanitise.table_cell(line)}" for line in lines)


def _section(title: str, text: str) -> str:
    return f"## {title}\n\n{text}" if text.strip() else ""


def _join(parts: Iterable[str]) -> str:
    return "\n\n".join(part.strip("\n") for part in parts if part.strip())
