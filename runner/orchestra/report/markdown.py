"""Renders `report.md` and the parts of a pull request's body. Text from models and repositories is sanitised."""

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from orchestra.core.proof import Proof
from orchestra.core.spec import BACKGROUND
from orchestra.core.spending import dollars
from orchestra.core.text import clip, one_line
from orchestra.forges import sanitise
from orchestra.report.details import FLAGS, SCREENSHOTS, Detail, details_of
from orchestra.report.outputs import as_text, named_outputs
from orchestra.report.phrases import COLUMNS, code, results_of, spent_line
from orchestra.report.run_state import RunState
from orchestra.report.screenshot_text import PictureLinks, local_links, screenshot_text
from orchestra.report.template import headings_of
from orchestra.report.verdict import standing_of, summary_title

_CELL_LIMIT = 300
_MAY_BE_HEADING = re.compile(r"^ {0,3}(?:#|[=-]+\s*$)", re.M)
_OPENS_A_BLOCK = re.compile(r"^(?=[#>]|[-*+_](?:[-*_ ]|$))")


@dataclass(frozen=True)
class ReportSection:
    """One titled section of a report."""

    title: str
    text: str

    def __str__(self) -> str:
        return f"## {self.title}\n\n{self.text}" if self.title and self.text.strip() else self.text


def report(run_state: RunState) -> str:
    """Return the text of `report.md`."""
    title = sanitise.table_cell(
        sanitise.title(run_state.subject or run_state.spec.goal.partition(BACKGROUND)[0])
    )
    place = f"Branch {sanitise.table_cell(f'`{run_state.branch}`')}, from `{run_state.spec.base[:12]}`."
    rest = map(str, parts(run_state, sys.maxsize, local_links(run_state.preview)).values())
    whole = [
        f"# {title}",
        opening(run_state, sys.maxsize),
        place if run_state.branch else "",
        run_state.pr_url or "",
    ]
    return join([*whole, *rest]) + "\n"


def opening(run_state: RunState, max_length: int) -> str:
    """Return the verdict, followed by the run's label and the reason that it stopped."""
    standing = standing_of(run_state)
    sentence = f"**{standing.label}:** {standing.why}." if standing.why else f"**{standing.label}.**"
    said = (clip(text, max_length) for text in (run_state.spec.label, run_state.reason))
    return join(map(sanitise.markdown, [sentence, *said]))


def parts(
    run_state: RunState, max_length: int, links: PictureLinks | None = None
) -> dict[str, ReportSection]:
    """Return the report's sections by name, in their usual order. Each text is cut to `max_length` characters."""

    def prose(text: str) -> str:
        return sanitise.markdown(_demoted(clip(text, max_length)))

    details = {detail.title: detail for detail in details_of(run_state)}
    flags = details.pop(FLAGS, None)
    details.pop(SCREENSHOTS, None)
    kept = (f"`{work.ref}`: {work.reason}" for work in run_state.kept[: max_length // 20])
    explanation = run_state.explanation or run_state.summary
    saved = (f"`{name}`" for name in list(run_state.artifacts)[: max_length // 20])
    return {
        "flags": ReportSection(FLAGS, _items(flags, max_length) if flags else ""),
        "proof": ReportSection("Proof", _proof(run_state.proof, details.values(), max_length)),
        "screenshots": ReportSection(
            SCREENSHOTS, screenshot_text(run_state.preview, links or PictureLinks(), max_length)
        ),
        "goal": ReportSection("Goal", prose(run_state.spec.goal.partition(BACKGROUND)[0])),
        "summary": ReportSection(summary_title(run_state), prose(explanation)),
        "answer": ReportSection(
            "Latest answer", prose(run_state.summary) if run_state.summary != explanation else ""
        ),
        "outputs": ReportSection("Named outputs", _outputs(run_state, max_length)),
        "warnings": ReportSection(
            "Warnings", _bullets(run_state.warnings[-(max_length // 20) :], max_length)
        ),
        "kept": ReportSection("Other work", _bullets(kept, max_length)),
        "artifacts": ReportSection("Saved in the run's `artifacts` folder", _bullets(saved, max_length)),
        "plan": ReportSection("Plan", prose(run_state.plan)),
        "cost": ReportSection("Cost", _cost(run_state)),
        "reproduce": ReportSection("Reproduce", _reproduce(run_state, max_length)),
    }


def join(texts: Iterable[str]) -> str:
    """Join the non-empty texts as paragraphs."""
    return "\n\n".join(text.strip("\n") for text in texts if text.strip())


def _demoted(text: str, levels: int = 2) -> str:
    """Lower the text's headings, so that they rank below the report's own."""
    if not _MAY_BE_HEADING.search(text):
        return text
    lines = re.split(r"\r\n?|\n", text)
    for start, end, title, level in reversed(headings_of(text)):
        if level:
            lines[start:end] = [f"{'#' * min(level + levels, 6)} {' '.join(title.split())}"]
    return "\n".join(lines)


def _outputs(run_state: RunState, max_length: int) -> str:
    texts = []
    for key, output in list(named_outputs(run_state).items())[: max_length // 20]:
        text = clip(as_text(output), max_length)
        if output in (run_state.summary, run_state.explanation):
            text = "As above."
        shown = (
            sanitise.markdown(_demoted(text, 3))
            if isinstance(output, str)
            else sanitise.code_block(text, "json")
        )
        texts += [f"### {sanitise.table_cell(code(key))}", shown]
    return join(texts)


def _proof(proof: Proof | None, details: Iterable[Detail], max_length: int) -> str:
    lists = (f"**{detail.title}**\n\n{_items(detail, max_length)}" for detail in details)
    return join([*lists, _checks(proof, max_length) if proof else ""])


def _items(detail: Detail, max_length: int) -> str:
    items = detail.first(max_length // 20)
    lines = (
        ": ".join(filter(None, [item.name and code(one_line(item.name, max_length)), item.text]))
        for item in items
    )
    return _bullets(lines, 2 * max_length)


def _checks(proof: Proof, max_length: int) -> str:
    if not any(check.head for check in proof.checks):
        cause = sanitise.markdown(clip(proof.feedback, max_length)) if proof.passed is False else ""
        return join(["No checks were run, so this change is not verified.", cause])
    results = [results_of(check, proof) for check in proof.checks]
    columns = [column for column in COLUMNS if any(column in by_column for by_column in results)]
    rows = (
        [
            _as_code(one_line(check.command, min(max_length, _CELL_LIMIT))),
            *(by_column[column].text if column in by_column else "not run" for column in columns),
        ]
        for check, by_column in zip(proof.checks, results, strict=True)
    )
    shown = table(["Check", *columns], rows)
    return join(["The runner, not the agents, ran each check on a fresh copy.", shown])


def _as_code(command: str) -> str:
    """Put a command in backticks if Markdown would otherwise swallow part of it, as with `test_*.py`."""
    return f"`{command}`" if re.search(r"[*~$\\]|\b_|_\b", command) and "`" not in command else command


def _cost(run_state: RunState) -> str:
    spending = run_state.spending
    rows = (
        [
            agent,
            spending.model_of(agent),
            str(spent.steps),
            f"{spent.tokens.input:,}",
            f"{spent.tokens.output:,}",
            dollars(spent.cost_usd),
        ]
        for agent, spent in spending.by_agent.items()
    )
    header = ["Agent", "Model", "Steps", "Tokens in", "Tokens out", "Cost"]
    total = f"{spent_line(spending.total, run_state.seconds)}. Run `{run_state.spec.id}`."
    return join([total, table(header, rows) if spending.by_agent else ""])


def _reproduce(run_state: RunState, max_length: int) -> str:
    environment = run_state.spec.environment
    if not run_state.head or not environment.checks:
        return ""
    commands = [f"git switch --detach {run_state.head}", *environment.setup, *environment.checks]
    return sanitise.code_block(clip("\n".join(commands), max_length), "sh")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table, with each row's cells sanitised."""
    lines = [header, ["---"] * len(header), *([sanitise.table_cell(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _bullets(lines: Iterable[str], max_length: int) -> str:
    texts = (sanitise.table_cell(one_line(line, max_length)) for line in lines)
    return "\n".join("- " + _OPENS_A_BLOCK.sub(r"\\", text) for text in texts)
