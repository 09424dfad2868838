"""Runs Codex in its `exec` mode, with none of the repository's or the user's settings."""

import json
from dataclasses import replace
from pathlib import PurePosixPath

from orchestra.agents.engines.engine import Engine, Launch
from orchestra.agents.engines.one_shot import run_once
from orchestra.core.engines import CODEX
from orchestra.core.messages import ToolResult

_KEY = "CODEX_GATEWAY_KEY"
_UUID_LENGTH = 36
_DAY_MS = 24 * 3600 * 1000
_SETTINGS = {
    "model_provider": "orchestra",
    "model_providers.orchestra.name": "orchestra",
    "model_providers.orchestra.env_key": _KEY,
    "model_providers.orchestra.wire_api": "responses",
    # The gateway retries, and sends nothing until it has the whole reply.
    "model_providers.orchestra.request_max_retries": 0,
    "model_providers.orchestra.stream_max_retries": 0,
    "model_providers.orchestra.stream_idle_timeout_ms": _DAY_MS,
    "cli_auth_credentials_store": "ephemeral",
    "web_search": "disabled",
    # A login shell would drop the PATH that holds the project's environment.
    "allow_login_shell": False,
    # The runner's instructions hold the project's guidance already.
    "project_doc_max_bytes": 0,
    "analytics.enabled": False,
    "agents.enabled": False,
    "features.apps": False,
    "features.goals": False,
    "features.hooks": False,
    "features.plugins": False,
    "features.shell_snapshot": False,
    "shell_environment_policy.ignore_default_excludes": True,
    "shell_environment_policy.exclude": [_KEY],
}


async def _run(launch: Launch) -> None:
    sandbox, effort = launch.sandbox, launch.agent.reasoning_effort
    config = [
        f"developer_instructions = {_toml(launch.instructions)}",
        f"[projects.{_toml(sandbox.workdir)}]",
        'trust_level = "untrusted"',
    ]
    await sandbox.write(f"{launch.folder}/config.toml", "\n".join(config).encode())
    settings = {
        **_SETTINGS,
        "model_providers.orchestra.base_url": f"{launch.url}/v1",
        "model_context_window": launch.context_window,
        **({"model_reasoning_effort": effort} if effort else {}),
    }
    arguments = [
        *(sandbox.program(CODEX), "exec", "--model", launch.model),
        *("--dangerously-bypass-approvals-and-sandbox", "--skip-git-repo-check"),
        # Flags outrank every file of settings, the machine's included.
        *(f"--config={name}={_toml(value)}" for name, value in settings.items()),
        *(("resume", PurePosixPath(launch.saved[-1]).stem[-_UUID_LENGTH:]) if launch.saved else ()),
        "-",
    ]
    own = {"CODEX_HOME": launch.folder, _KEY: launch.key}
    await run_once(launch, arguments, launch.variables(without=["CODEX_"]) | own)


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _read_result(result: ToolResult) -> ToolResult:
    """The Responses API has no mark for a failed tool, so Codex says it in the text."""
    if result.text.startswith("Script failed"):
        output, _, error = result.text.partition("Output:")[2].rpartition("Script error:")
        return replace(
            result, text=f"{error.strip()}\n\n{output.strip()}".strip() or result.text, is_error=True
        )
    return replace(result, is_error=result.text.startswith("apply_patch verification failed"))


ENGINE = Engine(
    CODEX,
    _run,
    conversation=lambda agent: ["sessions/**/rollout-*.jsonl"],
    side_requests=["You are performing a CONTEXT CHECKPOINT COMPACTION"],
    read_result=_read_result,
)
