"""Finds what makes a model's reply unusable, and words it for the model."""

import json
import re
from dataclasses import replace
from typing import Any

from orchestra.agents.outcome import INCOMPLETE, Outcome, outcome_named
from orchestra.core.errors import ToolError
from orchestra.core.messages import Reply, Stop
from orchestra.core.text import one_line

_FENCED = re.compile(r"```(?:json)?[ \t]*\r?\n(.*?)```", re.S | re.I)
_BY_STOP = {
    Stop.CUT: "Your reply was cut off at the output limit, so none of it was run. Do less in one reply.",
    Stop.REFUSED: "Your last reply was a refusal. Do the task if you can, or finish and say why not.",
}


def find_error(reply: Reply, schema: dict[str, Any] | None) -> str | None:
    """Return what the model must correct in its reply, or None if the reply can be used."""
    if reply.stop is Stop.BAD_CALL:
        cause = f" ({one_line(reply.stop_detail, 300)})" if reply.stop_detail else ""
        return (
            f"Your tool call was malformed{cause}, so nothing was run. Send it again as a tool call, with valid"
            " JSON arguments and no text after it. If you only quoted a call, describe it in words."
        )
    if reply.stop in _BY_STOP:
        return _BY_STOP[reply.stop]
    if reply.stop is Stop.PAUSED:
        return None
    if not reply.calls and not reply.text.strip():
        return "Your reply was empty. Call a tool, or give your final answer."
    finishes = [call.arguments for call in reply.calls if call.name == "finish"]
    answer = finishes[0].get("summary") if finishes else None if reply.calls else reply.text
    if not schema or answer is None or (finishes and _gives_up(finishes[0])):
        return None
    return _schema_error(answer, schema)


def fits(answer: str, schema: dict[str, Any]) -> bool:
    """Return whether an answer is JSON that fits the schema."""
    return _schema_error(answer, schema) is None


def with_parsed_answer(outcome: Outcome, schema: dict[str, Any] | None) -> Outcome:
    """Add the answer's JSON value to the outcome of an agent that has an `output_schema`."""
    if not schema or outcome.signal or (outcome.is_incomplete and not fits(outcome.text, schema)):
        return outcome
    data = json_in(outcome.text)
    return replace(outcome, text=json.dumps(data, ensure_ascii=False), data=data)


def json_in(text: str) -> Any:
    """Parse a text that is JSON, or that holds JSON in a code fence. Raises `ValueError`."""
    fenced = None if text.lstrip().startswith(("{", "[", '"')) else _FENCED.search(text)
    return json.loads(fenced[1] if fenced else text)


def _gives_up(arguments: dict[str, Any]) -> bool:
    """Return whether a `finish` call says that the task is not done. Its summary then need not be JSON."""
    try:
        return outcome_named(str(arguments.get("outcome"))) in INCOMPLETE
    except ToolError:
        return False


def _schema_error(answer: object, schema: dict[str, Any]) -> str | None:
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        # With an empty registry, a `$ref` in a repository's schema cannot make the host fetch anything.
        jsonschema.validate(json_in(str(answer)), schema, registry=Registry())
    except (ValueError, RecursionError, Unresolvable) as error:
        cause = f"is not JSON that can be checked ({one_line(str(error), 200)})"
    except jsonschema.ValidationError as error:
        cause = f"does not fit the schema at {error.json_path}: {one_line(error.message, 500)}"
    else:
        return None
    return f"Your final answer {cause}. Nothing in that reply was run. Answer again, with only the JSON."
