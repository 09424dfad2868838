"""Runs Claude Code in its print mode, with none of the repository's or the user's settings."""

import json
import shlex
from dataclasses import replace
from pathlib import PurePosixPath

from orchestra.agents.engines.engine import Engine, Launch
from orchestra.agents.engines.one_shot import run_once
from orchestra.core.engines import CLAUDE_CODE
from orchestra.core.messages import ToolResult

# These would choose another provider, login or folder of settings, or load code into the program.
_OWN_VARIABLES = ("ANTHROPIC_", "CLAUDE", "BUN_", "NODE_OPTIONS", "MAX_THINKING_TOKENS", "OTEL_")
# Its other tools search through the provider, start agents on other models, or wait for a person.
_TOOLS = "Bash,Read,Edit,Write,Glob,Grep,NotebookEdit"
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_DAY_MS = str(24 * 3600 * 1000)
_SWITCHES = {
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    # Otherwise a command that outlasts its timeout would go on changing files between checkpoints.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    # The machine's managed settings are always read. With this, they cannot choose the provider.
    "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",
    # The gateway retries, and sends nothing until it has the whole reply.
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "API_TIMEOUT_MS": _DAY_MS,
    # Without it, root may not skip the questions about permission.
    "IS_SANDBOX": "1",
}


async def _run(launch: Launch) -> None:
    sandbox, folder = launch.sandbox, launch.folder
    variables = launch.variables(without=_OWN_VARIABLES)
    # The project's commands still get the variables that the program itself must not.
    withheld = {name: value for name, value in sandbox.variables.items() if name not in variables}
    exports = (
        f"export {name}={shlex.quote(value)}" for name, value in withheld.items() if name.isidentifier()
    )
    own = {
        "ANTHROPIC_BASE_URL": launch.url,
        "ANTHROPIC_API_KEY": launch.key,
        "CLAUDE_CONFIG_DIR": folder,
        "CLAUDE_ENV_FILE": f"{folder}/variables.sh",
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(launch.max_output_tokens),
        "CLAUDE_CODE_AUTO_COMPACT_WINDOW": str(launch.context_window),
    }
    script = "\n".join(["unset ANTHROPIC_BASE_URL ANTHROPIC_API_KEY", *exports, ""])
    await sandbox.write(own["CLAUDE_ENV_FILE"], script.encode(errors="surrogateescape"))
    await sandbox.write(f"{folder}/instructions.md", launch.instructions.encode())
    effort = launch.agent.reasoning_effort
    arguments = [
        *(sandbox.program(CLAUDE_CODE), "--print", "--model", launch.model, "--tools", _TOOLS),
        *("--permission-mode", "bypassPermissions", "--setting-sources", "", "--strict-mcp-config"),
        *("--settings", json.dumps({"disableAllHooks": True}), "--disable-slash-commands"),
        *("--append-system-prompt-file", f"{folder}/instructions.md"),
        *(("--effort", effort) if effort in _EFFORTS else ()),
        *(("--resume", PurePosixPath(launch.saved[-1]).stem) if launch.saved else ()),
    ]
    await run_once(launch, arguments, variables | _SWITCHES | own)


def _read_result(result: ToolResult) -> ToolResult:
    if not result.is_error:
        return result
    return replace(
        result, text=result.text.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
    )


ENGINE = Engine(
    CLAUDE_CODE,
    _run,
    conversation=lambda agent: ["projects/*/*.jsonl"],
    result_mark='"tool_use_id":"{}"',
    side_requests=["Your task is to create a detailed summary of"],
    read_result=_read_result,
)
