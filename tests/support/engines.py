"""Engines for tests, which plug in by entry point, and scripts that suit any engine."""

import os
from dataclasses import replace
from pathlib import Path

from orchestra.agents.engines.engine import Engine
from orchestra.agents.engines.one_shot import run_once
from orchestra.core.engines import EngineInfo
from tests.support.providers import call

MODELS = {"claude-code": "anthropic/claude-sonnet-5-5", "codex": "openai/gpt-5.5"}
FIX = "sed -i.old 's/a - b/a + b/' calc.py && rm calc.py.old"
DONE = "It adds now.\n\nOutcome: done\nTitle: Make add add"
PROGRAM = Path(__file__).with_name("toy_program.py")


async def _run(launch):
    """The agent's `options.before` is a shell command that runs first, with the engine's folder as $FOLDER."""
    await launch.sandbox.write(f"{launch.folder}/toy.py", PROGRAM.read_bytes())
    await launch.sandbox.write(f"{launch.folder}/system.txt", launch.instructions.encode())
    shell = f'{launch.agent.options.get("before", ":")}; exec python3 -S "$FOLDER/toy.py" "$@"'
    arguments = [launch.url.removeprefix("http://"), launch.key, launch.model, launch.folder]
    await run_once(
        launch, ["sh", "-c", shell, "toy", *arguments], launch.variables() | {"FOLDER": launch.folder}
    )


TOY = Engine(EngineInfo(name="toy", title="Toy", apis=("messages",)), _run, lambda agent: ["messages.jsonl"])
FORGETFUL = Engine(replace(TOY.info, name="forgetful"), _run)


def install_toys(folder, monkeypatch):
    """Offers `toy`, and `forgetful`, which saves nothing, to this process and its children."""
    package = folder / "toys-1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: toys\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        f"[orchestra.engines]\ntoy = {__name__}:TOY\nforgetful = {__name__}:FORGETFUL\n"
    )
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


def shell(asked, command):
    """A call of whichever shell tool the request offers."""
    return call("Bash", command=command) if "Bash" in asked.tools else call("exec_command", cmd=command)


def commands(*lines, then=DONE):
    """A script that runs each line in turn. It counts calls, since a restarted program may add messages."""

    def answer(asked):
        done = sum(len(said.calls) for said in asked.messages)
        return shell(asked, lines[done]) if done < len(lines) else then

    return answer
