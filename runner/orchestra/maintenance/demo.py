"""The demo: a small repository with a real bug, and a replay of scripted replies that fix it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from orchestra.config.run_request import RunRequest
from orchestra.core.effects import ModelCalled
from orchestra.core.errors import OrchestraError
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.messages import Reply, Stop, ToolCall, Usage
from orchestra.environment.detect import detect
from orchestra.environment.image import prepare_image
from orchestra.journal.scope import key_of
from orchestra.records.divergence import Divergence, files_differ
from orchestra.records.recording import Recording
from orchestra.records.run_branch import history_of
from orchestra.repo.git import Git
from orchestra.repo.repository import FALLBACK_EMAIL, FALLBACK_NAME, Repository
from orchestra.report.run_state import RunState
from orchestra_sandbox import launch
from orchestra_sandbox.errors import SandboxUnavailable

LABEL = "Demo: the model's replies are scripted. The tools, Git and the checks are real."
_MODEL = "scripted/demo"


@dataclass(frozen=True)
class Demo:
    """The demo's run, ready to launch."""

    request: RunRequest
    extensions: Extensions
    outcome: dict[str, str]
    """The files that the replies must lead to."""

    def divergence(self, run_state: RunState, home: OrchestraHome) -> Divergence | None:
        """Return how the run's files differ from those expected, or None if they match."""
        checkpoints, files = history_of(run_state, home), run_state.head or run_state.spec.base
        expected = checkpoints.store({name: text.encode() for name, text in self.outcome.items()})
        if checkpoints.tree(files) == expected:
            return None
        return files_differ(checkpoints, expected, files, run_state.spending.total.steps, "the last step")


def set_up_demo(folder: Path, home: OrchestraHome, sandbox: str | None, say: Callable[[str], None]) -> Demo:
    """Create the sample repository in `folder`, and return the run that fixes its bug."""
    script = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
    _create_repository(folder, script["files"])
    sandbox = sandbox or _sandbox(Repository.open(folder, home), say)
    steps = {
        key_of(path, "step", number): ModelCalled(_reply(calls, number))
        for path, turns in script["replies"].items()
        for number, calls in enumerate(turns, 1)
    }
    settings = {"model": _MODEL, "sandbox": sandbox}
    request = RunRequest(goal=script["goal"], repo=folder, settings=settings, label=LABEL)
    return Demo(request, Extensions(recording=Recording(steps)), script["files"] | script["outcome"])


def _create_repository(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    git = Git(folder).with_config(("user.name", FALLBACK_NAME), ("user.email", FALLBACK_EMAIL))
    git("init", "--quiet", "--template=", "--initial-branch=main")
    git("add", "--force", "--all")
    git("commit", "--quiet", "--no-verify", "--no-gpg-sign", "--message=Split bills")


def _sandbox(repository: Repository, say: Callable[[str], None]) -> str:
    """Return `docker` if it works and the image can be prepared, and otherwise `host`."""
    try:
        asyncio.run(launch.check("docker"))
        files = repository.files(repository.resolve())
        prepare_image(detect(files), files, say)
    except (SandboxUnavailable, OrchestraError) as error:
        say(f"{error}\nThe demo's commands are fixed and harmless, so it runs unisolated, on this machine.")
        return "host"
    return "docker"


def _reply(calls: list[dict[str, Any]], number: int) -> Reply:
    made = (
        ToolCall(f"call_{number}_{index}", name, arguments)
        for index, call in enumerate(calls)
        for name, arguments in call.items()
    )
    return Reply(calls=tuple(made), stop=Stop.TOOLS, model=_MODEL, usage=Usage(), cost_usd=0.0)
