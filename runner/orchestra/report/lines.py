"""Events as short lines of progress."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from orchestra.core.codec import to_json
from orchestra.core.effects import Checked, Verified
from orchestra.core.events import Event
from orchestra.core.proof import Proof
from orchestra.core.spending import dollars
from orchestra.core.text import count, one_line
from orchestra.report.phrases import check_line
from orchestra.report.running_checks import is_check_note, is_worth_logging

_WIDTH = 120


def lines_of(event: Event) -> Iterator[str]:
    prefix = "  " * event.path.count("/") + (f"{event.agent}: " if event.path else "")
    own = _agent_lines(event) if event.path else _runner_lines(event)
    for line in chain(own, _team_lines(event)):
        yield prefix + line


def log_lines(event: Event, steps: int | None = None) -> Iterator[str]:
    """The lines of progress with their active time, and the starts and stops that a terminal shows otherwise.

    Given the `steps` so far, a reply's lines carry its number.
    """
    data, lines = event.data, list(lines_of(event))
    match event.kind:
        case "run_created":
            lines = [f"Run {data['id']}: {one_line(data['goal'], 100)}"]
        case "run_started":
            lines = ["Queued" if data.get("queued") else "Started"]
        case "heard":
            lines = [f"From you ({each['kind']}) {one_line(each['text'], 120)}" for each in data["messages"]]
        case "run_ended":
            lines = [f"Stopped: {data['status']}. {one_line(data['reason'], 300)}"]
    minutes, seconds = divmod(int(event.elapsed), 60)
    number = "" if steps is None else f"#{steps:<3} " if event.kind == "model" else " " * 5
    return (f"{minutes:3}:{seconds:02}  {number}{line}".rstrip() for line in lines)


def describe_call(name: str, arguments: dict[str, Any]) -> str:
    if name == "delegate":
        return f"delegate to {arguments.get('agent')}: {arguments.get('task')}"
    if name == "handoff_to_agent":
        return f"hand off to {arguments.get('agent')}: {arguments.get('message')}"
    if name in ("update_plan", "route_to_agent", "give_score", "post_message") or not arguments:
        return name
    telling = ("command", "pattern", "path", "name", "question", "title", "summary")
    return f"{name} {next((arguments[key] for key in telling if arguments.get(key)), to_json(arguments))}"


def _agent_lines(event: Event) -> Iterator[str]:
    data = event.data
    match event.kind:
        case "model":
            reply = data["reply"]
            yield from (f"(from you) {one_line(each['text'], _WIDTH)}" for each in data["messages"])
            if reply["text"].strip():
                yield one_line(reply["text"], _WIDTH)
            if reply["stop"] not in ("done", "tools"):
                yield f"the reply was not usable ({reply['stop']})"
            for call in reply["calls"]:
                yield one_line(describe_call(call["name"], call["arguments"]), _WIDTH)
        case "tool" if data["result"]["is_error"]:
            yield f"{data['result']['name']} failed: {one_line(data['result']['text'], _WIDTH)}"
        case "compacted":
            yield "dropped earlier steps to fit the context window"
        case "agent_stopped":
            yield one_line(data["reason"], 2 * _WIDTH)
        case "task_ended" if data["files"]:
            yield f"changed {count(len(data['files']), 'file')}"


def _team_lines(event: Event) -> Iterator[str]:
    data = event.data
    match event.kind:
        case "announced":
            yield ("Warning: " if data["warning"] else "") + one_line(data["text"], 2 * _WIDTH)
        case "merged" if data["conflicts"]:
            yield one_line(
                f"The work of {data['member']} conflicts in {', '.join(data['conflicts'])}", _WIDTH
            )
        case "merged":
            yield f"Merged the work of {data['member']}"
        case "checked":
            yield from _check_lines(Checked.of(event).proof)
        case "kept":
            yield f"Kept {data['ref']}. {one_line(data['reason'], _WIDTH)}"
        case "posted":
            yield one_line(f"[{data['topic']}] {data['text']}", _WIDTH)


def _check_lines(proof: Proof) -> Iterator[str]:
    return (f"Check {check_line(each, proof)}" for each in proof.checks if each.head)


def _runner_lines(event: Event) -> Iterator[str]:
    data = event.data
    match event.kind:
        case "progress" if is_check_note(event):
            if is_worth_logging(event):
                yield one_line(data["text"], 2 * _WIDTH)
        case "progress":
            yield data["text"]
        case "warning" | "network_refused":
            yield f"Warning: {data['text']}"
        case "verified":
            yield from _check_lines(Verified.of(event).proof)
        case "charge":
            yield f"Counted {dollars(data['cost_usd'])} for a call of {data['agent']}: {data['reason']}"
        case "forked":
            yield f"Forked from run {data['original']} at step {data['step']}"
        case "landed":
            yield f"The work is on {data['branch']}"
        case "published":
            yield f"Pull request: {data['url']}" if data["url"] else "Pushed the branch"
