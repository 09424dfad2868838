"""Makes a tool from a Python function."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from typing import Any, get_type_hints

from pydantic import ConfigDict, ValidationError, create_model

from orchestra.core.codec import to_json
from orchestra.core.errors import Suspension, ToolError
from orchestra.core.text import suggest
from orchestra.core.tool import ToolOutput, ToolSpec
from orchestra.core.workspace import Workspace
from orchestra.tools.other_names import with_our_names


class FunctionTool:
    """A tool whose schema is a function's signature, and whose description is its docstring.

    A parameter named `workspace` is hidden from the model, and receives the agent's workspace.
    """

    def __init__(
        self, function: Callable[..., Any], *, writes: bool = False, takes_other_names: bool = False
    ) -> None:
        self._takes_other_names = takes_other_names
        self.writes = writes
        self._function = function
        hints = get_type_hints(function, include_extras=True)
        parameters = dict(inspect.signature(function).parameters)
        self._takes_workspace = parameters.pop("workspace", None) is not None
        fields: dict[str, Any] = {
            name: (hints.get(name, Any), ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in parameters.items()
        }
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        self._arguments = create_model(function.__name__, __config__=config, **fields)
        description = " ".join((inspect.getdoc(function) or function.__name__).split())
        self.spec = ToolSpec(function.__name__, description, _simplified(self._arguments.model_json_schema()))

    def parse(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Validate a model's arguments, and return them as keyword arguments. Raises `ToolError`."""
        fields = self._arguments.model_fields
        if self._takes_other_names:
            arguments = with_our_names(arguments, fields)
        # Models often send null for an argument that they mean to leave out.
        given = {
            name: value
            for name, value in arguments.items()
            if value is not None or name not in fields or fields[name].is_required()
        }
        try:
            return dict(self._arguments.model_validate(given))
        except ValidationError as error:
            faults = (
                f"`{'.'.join(map(str, detail['loc']))}`: "
                + (
                    f"no such argument. {suggest(str(detail['loc'][-1]), self.spec.parameters['properties'])}"
                    if detail["type"] == "extra_forbidden"
                    else f"{detail['msg']}."
                )
                for detail in error.errors()[:10]
            )
            raise ToolError(f"Bad arguments for {self.spec.name}. {' '.join(faults)}") from None

    async def call(self, arguments: Mapping[str, Any], workspace: Workspace) -> str | ToolOutput:
        """Call the function, in a thread unless it is async. A result that is not text becomes JSON."""
        parsed = self.parse(arguments)
        if self._takes_workspace:
            parsed["workspace"] = workspace
        try:
            if inspect.iscoroutinefunction(self._function):
                result = await self._function(**parsed)
            else:
                result = await asyncio.to_thread(self._function, **parsed)
            return result if isinstance(result, str | ToolOutput) else to_json(result)
        except (ToolError, Suspension):
            raise
        except Exception as error:
            raise ToolError(f"{self.spec.name} failed: {type(error).__name__}: {error}") from error


def _simplified(schema: dict[str, Any]) -> dict[str, Any]:
    """Drop what costs tokens on every call and tells a model nothing: titles, and "or null"."""
    simple = {key: value for key, value in schema.items() if key != "title" and value is not None}
    for key in ("properties", "$defs"):
        if key in simple:
            simple[key] = {name: _simplified(child) for name, child in simple[key].items()}
    choices = [choice for choice in simple.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:
        del simple["anyOf"]
        simple |= choices[0]
    return simple
