"""From the names in an agent's settings to its tools."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from orchestra.core.secrets import Redactor
from orchestra.core.tool import Tool
from orchestra.journal.journal import Journal
from orchestra.tools import artifacts, files, search, shell
from orchestra.tools.function import FunctionTool

_EDITING = ("write_file", "edit_file")
_WRITING = ("shell", *_EDITING)
_WITHOUT_SANDBOX = ("update_plan", "save_artifact", "ask_user", "post_message", "read_messages")


def needs_sandbox(names: Sequence[str]) -> bool:
    return any(name not in _WITHOUT_SANDBOX for name in names)


@dataclass(frozen=True)
class Toolbox:
    journal: Journal
    redact: Redactor
    checks: Sequence[str]
    check_timeout: float
    read_only: bool = False
    custom: Sequence[Tool] = ()
    """The caller's own tools."""

    def writes(self, names: Sequence[str]) -> bool:
        return any(name in _WRITING for name in names) or any(
            tool.writes and tool.spec.name in names for tool in self.custom
        )

    async def tools(self, agent: str, names: Sequence[str], output_limit: int) -> list[Tool]:
        """`output_limit` is the number of characters that one result may take."""
        custom = {tool.spec.name: tool for tool in self.custom}
        allowed = (name for name in names if not (self.read_only and name in _EDITING))
        return [custom.get(name) or self._built_in(name, agent, output_limit) for name in allowed]

    def _built_in(self, name: str, agent: str, output_limit: int) -> Tool:
        makers: dict[str, Callable[[], Tool]] = {
            "shell": lambda: shell.shell_tool(output_limit),
            "run_checks": lambda: shell.checks_tool(self.checks, self.check_timeout, output_limit),
            "read_file": lambda: files.read_tool(output_limit, self.redact, self._read_artifact),
            "write_file": lambda: FunctionTool(files.write_file, writes=True),
            "edit_file": lambda: FunctionTool(files.edit_file, writes=True),
            "search": lambda: search.search_tool(output_limit),
            "list_files": lambda: search.list_tool(output_limit),
            "update_plan": lambda: artifacts.plan_tool(self.journal, agent),
            "save_artifact": lambda: artifacts.artifact_tool(self.journal, agent),
        }
        return makers[name]()

    def _read_artifact(self, name: str) -> str:
        return artifacts.read(self.journal, name)
