"""Reads an engine's outcome, title and reason for changing tests from the last lines of its final message."""

import re
from dataclasses import replace
from typing import Any

from orchestra.agents import reply_errors
from orchestra.agents.outcome import OUTCOMES, Outcome
from orchestra.core.messages import Reply, Stop
from orchestra.core.proof import TeamOutcome

_WORDS = "|".join(name.replace("_", "[ _-]") for name in OUTCOMES)
_STATED = re.compile(rf"^[*_`\s]*(?:{_WORDS})[*_`]*[-—\u2013:;,.\s]*", re.I)
# Models put these lines in lists, in bold, in code and under headings.
_FIELD = re.compile(r"[-*_`#>\s]{0,12}(outcome|title|test[ _-]changes)[*_`\s]{0,6}:(.*)", re.I)
_HEADING = re.compile(
    rf"^[#* ]{{0,8}}(outcome)[*: ]{{0,6}}\r?\n\s{{0,8}}(?=[*_`]{{0,3}}(?:{_WORDS})\b)", re.I | re.M
)
_DECORATION = "*_` \t"
_FENCE_OR_RULE = re.compile(r"\s*(```\w*|-{3,}|\*{3,})?\s*")
_NOTHING = re.compile(r"(none|n/?a|no|not applicable|no test changes|-+|—)?\.?(\s*[(—;].*)?", re.I | re.S)
_MAX_LINES = 30


def read_outcome(text: str) -> Outcome:
    """Return a final message as an outcome. One that states none is all summary."""
    lines = _HEADING.sub(r"\1: ", text.strip()).splitlines()
    names = {index: _field(lines[index]) for index in range(max(0, len(lines) - _MAX_LINES), len(lines))}
    stated = [index for index, (name, value) in names.items() if name == "outcome" and _outcome_in(value)]
    if not stated:
        return Outcome(text.strip())
    start = stated[-1]
    while names.get(start - 1, ("", ""))[0] in ("title", "test changes"):
        start -= 1
    fields: dict[str, str] = {}
    summary, after, last = lines[:start], [], ""
    for index in range(start, len(lines)):
        name, value = names[index]
        if name:
            fields.setdefault(name, value)
            last = name
        elif _FENCE_OR_RULE.fullmatch(lines[index]):
            last = ""
        elif last == "test changes":
            fields[last] += f"\n{lines[index].strip()}"
        else:
            after.append(lines[index])
    while summary and _FENCE_OR_RULE.fullmatch(summary[-1]) and not _closes_code(summary):
        summary.pop()
    said = names[stated[-1]][1]
    outcome = _outcome_in(said)
    # What follows the word, as in "blocked: there is no database", belongs to the report.
    remark = _STATED.sub("", said)
    report = "\n".join([*summary, *after]).strip()
    if not report or (remark and outcome in ("partial", "blocked")):
        report = "\n\n".join(filter(None, [report, remark or said]))
    title, reason = (_unless_nothing(fields.get(name, "")) for name in ("title", "test changes"))
    return Outcome(report, title or None, outcome=outcome, test_changes=reason)


def find_error(reply: Reply, schema: dict[str, Any] | None) -> str | None:
    """Return what the model must correct in a reply, or None if the reply can be used."""
    if reply.calls or reply.stop is not Stop.DONE:
        return reply_errors.find_error(reply, None)
    stated = read_outcome(reply.text)
    return reply_errors.find_error(replace(reply, text=stated.text), None if stated.is_incomplete else schema)


def _field(line: str) -> tuple[str, str]:
    found = _FIELD.fullmatch(line)
    if not found:
        return "", ""
    value = found[2].strip().removeprefix("**").removesuffix("**").strip()
    is_quoted = value.count("`") == 2 and value[0] == value[-1] == "`"
    return re.sub("[_-]", " ", found[1].lower()), value[1:-1] if is_quoted else value


def _outcome_in(value: str) -> TeamOutcome | None:
    words = re.sub("[ -]", "_", value.lstrip(_DECORATION).lower())
    return next((name for name in OUTCOMES if re.match(rf"{name}(?![a-z])", words)), None)


def _closes_code(lines: list[str]) -> bool:
    return lines[-1].strip() == "```" and sum(line.lstrip().startswith("```") for line in lines) % 2 == 0


def _unless_nothing(value: str) -> str:
    return "" if _NOTHING.fullmatch(value.strip(_DECORATION)) else value.strip()
