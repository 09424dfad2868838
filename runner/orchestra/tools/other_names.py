"""The names that other makers' agents give to our tools' arguments. Their models often use them here too."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, TypeVar

from pydantic.json_schema import SkipJsonSchema

T = TypeVar("T")
Unlisted = Annotated[T, SkipJsonSchema()]
"""An argument that is accepted, but that the tool's schema spends no tokens on."""

_OUR_NAMES = {
    "file_path": "path",
    "old_string": "old",
    "new_string": "new",
    "cmd": "command",
    "patch": "input",
    "todos": "steps",
    "plan": "steps",
    "-A": "after",
    "-B": "before",
    "-C": "context_lines",
    "context": "context_lines",
    "-i": "ignore_case",
    "-o": "only_matching",
}
# These ask for nothing, for what is always done, or for what is never allowed.
_IGNORED = ("description", "explanation", "justification", "-n", "allow_large", "dangerouslyDisableSandbox")


def with_our_names(arguments: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """Return a call's arguments under the names in `known`. Any that does not fit is left for validation."""
    renamed = {}
    for name, value in arguments.items():
        ours = _OUR_NAMES.get(name)
        if name not in known and ours in known and arguments.get(str(ours)) is None:
            renamed[str(ours)] = value
        elif name in known or name not in _IGNORED:
            renamed.setdefault(name, value)
    return renamed
