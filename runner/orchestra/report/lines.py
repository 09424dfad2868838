"""Formats events as short lines of progress."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from orchestra.core.codec import to_json
from orchestra.core.diffs import patched_paths
from orchestra.core.effects import (
    AgentStopped,
    Announced,
    Checked,
    Compacted,
    Heard,
    InboxMessage,
    Kept,
    Landed,
    Merged,
    ModelCalled,
    Posted,
    Previewed,
    Published,
    TaskEnded,
    ToolUsed,
    Verified,
)
from orchestra.core.events import Event
from orchestra.core.media import Media
from orchestra.core.messages import Stop
from orchestra.core.notes import (
    Charged,
    CheckProgress,
    Forked,
    NetworkRefused,
    ProgressNote,
    RunEnded,
    RunStarted,
    WarningNote,
)
from orchestra.core.proof import Proof
from orchestra.core.scripted_calls import scripted_calls
from orchestra.core.spec import RunSpec
from orchestra.core.spending import dollars
from orchestra.core.text import count, one_line
from orchestra.report.details import screenshot_items
from orchestra.report.phrases import check_line
from orchestra.report.running_checks import is_worth_logging

_WIDTH = 120
_ATTEMPT = re.compile(r"attempt-(\d+)#\d+/")


def lines_of(event: Event) -> Iterator[str]:
    """Yield the event's lines of progress, indented by the depth of its agent. Many events have none."""
    # Attempts run side by side, with agents of the same names.
    attempt = _ATTEMPT.match(event.path)
    speaker = f"{event.agent} (attempt {attempt[1]})" if attempt else event.agent
    prefix = "  " * event.path.count("/") + (f"{speaker}: " if event.path else "")
    own = _agent_lines(event) if event.path else _runner_lines(event)
    for line in chain(own, _team_lines(event)):
        yield prefix + line


def log_lines(event: Event, steps: int | None = None) -> Iterator[str]:
    """Return the event's lines for `orchestra logs`, each with the run's active time.

    Unlike `lines_of`, this includes starts and stops. Given the number of `steps` so far, it numbers each step.
    """
    match event.payload:
        case RunSpec(id=run_id, goal=goal):
            lines = [f"Run {run_id}: {one_line(goal, 100)}", *lines_of(event)]
        case RunStarted(queued=queued):
            lines = ["Queued" if queued else "Started"]
        case Heard(messages=messages):
            lines = [f"From you ({message.kind}) {_said(message)}" for message in messages]
        case RunEnded(status=status, reason=reason):
            lines = [f"Stopped: {status}. {one_line(reason, 300)}"]
        case _:
            lines = list(lines_of(event))
    minutes, seconds = divmod(int(event.elapsed), 60)
    is_step = isinstance(event.payload, ModelCalled)
    number = "" if steps is None else f"#{steps:<3} " if is_step else " " * 5
    return (f"{minutes:3}:{seconds:02}  {number}{line}".rstrip() for line in lines)


def describe_call(name: str, arguments: dict[str, Any]) -> str:
    """Return a tool call as its name and its most informative argument."""
    if inner := scripted_calls(name, arguments):
        return "; ".join(describe_call(*call) for call in inner)
    if name == "delegate":
        return f"delegate to {arguments.get('agent')}: {arguments.get('task')}"
    if name == "handoff_to_agent":
        return f"hand off to {arguments.get('agent')}: {arguments.get('message')}"
    if name in ("update_plan", "route_to_agent", "give_score", "post_message") or not arguments:
        return name
    if name == "apply_patch":
        return (
            f"apply_patch {', '.join(patched_paths(str(arguments.get('input') or arguments.get('patch'))))}"
        )
    main_arguments = (
        "command",
        "cmd",
        "pattern",
        "path",
        "file_path",
        "name",
        "question",
        "title",
        "summary",
    )
    return (
        f"{name} {next((arguments[key] for key in main_arguments if arguments.get(key)), to_json(arguments))}"
    )


def _named_files(media: Sequence[Media]) -> str:
    """Return the files' names, each with its kind and size, on one line."""
    return one_line(", ".join(f"{file.name} ({file.summary})" for file in media), 2 * _WIDTH)


def _said(message: InboxMessage) -> str:
    files = f" Attached: {_named_files(message.media)}" if message.media else ""
    return (one_line(message.text, _WIDTH) + files).strip()


def _agent_lines(event: Event) -> Iterator[str]:
    match event.payload:
        case ModelCalled(reply=reply, messages=messages):
            yield from (f"(from you) {_said(message)}" for message in messages)
            if reply.text.strip():
                yield one_line(reply.text, _WIDTH)
            if reply.stop not in (Stop.DONE, Stop.TOOLS):
                yield f"the reply was not usable ({reply.stop})"
            for call in reply.calls:
                yield one_line(describe_call(call.name, call.arguments), _WIDTH)
        case ToolUsed(result=result) if result.is_error:
            yield f"{result.name} failed: {one_line(result.text, _WIDTH)}"
        case ToolUsed(result=result) if result.media:
            yield f"{result.name} returned {_named_files(result.media)}"
        case Compacted(media_kept=kept) if kept is not None:
            yield "dropped old pictures to fit the context window"
        case Compacted():
            yield "dropped earlier steps to fit the context window"
        case AgentStopped(reason=reason):
            yield one_line(reason, 2 * _WIDTH)
        case TaskEnded(files=files) if files:
            yield f"changed {count(len(files), 'file')}"


def _team_lines(event: Event) -> Iterator[str]:
    match event.payload:
        case Announced(text=text, warning=warning):
            yield ("Warning: " if warning else "") + one_line(text, 2 * _WIDTH)
        case Merged(member=member, conflicts=conflicts) if conflicts:
            yield one_line(f"The work of {member} conflicts in {', '.join(conflicts)}", _WIDTH)
        case Merged(member=member):
            yield f"Merged the work of {member}"
        case Checked(proof=proof):
            yield from _check_lines(proof)
        case Kept(ref=ref, reason=reason):
            yield f"Kept {ref}. {one_line(reason, _WIDTH)}"
        case Posted(topic=topic, text=text):
            yield one_line(f"[{topic}] {text}", _WIDTH)


def _check_lines(proof: Proof) -> Iterator[str]:
    return (f"Check {check_line(check, proof)}" for check in proof.checks if check.head)


def _runner_lines(event: Event) -> Iterator[str]:
    match event.payload:
        case RunSpec(attachments=attachments) if attachments:
            yield f"Attached: {_named_files(attachments)}"
        case CheckProgress() as progress:
            if is_worth_logging(progress):
                yield one_line(progress.text, 2 * _WIDTH)
        case ProgressNote(text=text):
            yield text
        case WarningNote(text=text) | NetworkRefused(text=text):
            yield f"Warning: {text}"
        case Verified(proof=proof):
            yield from _check_lines(proof)
        case Previewed() as preview:
            yield from (one_line(f"Screenshots: {item}", 2 * _WIDTH) for item in screenshot_items(preview))
        case Charged() as charge:
            yield f"Counted {dollars(charge.cost_usd)} for a call of {charge.agent}: {charge.reason}"
        case Forked(original=original, step=step):
            yield f"Forked from run {original} at step {step}"
        case Landed(branch=branch):
            yield f"The work is on {branch}"
        case Published(url=url):
            yield f"Pull request: {url}" if url else "Pushed the branch"
