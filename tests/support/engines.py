"""Engines for tests, which plug in by entry point, and scripts that suit any engine."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import orchestra
from orchestra.agents.engines.engine import Engine
from orchestra.agents.engines.one_shot import run_once
from orchestra.core.engines import EngineInfo
from tests.support.providers import call

MODELS = {"claude-code": "anthropic/claude-sonnet-5-5", "codex": "openai/gpt-5.5"}
FIX = "sed -i.old 's/a - b/a + b/' calc.py && rm calc.py.old"
DONE = "It adds now.\n\nOutcome: done\nTitle: Make add add"
APPENDS = [f"echo {number} >> log.txt" for number in (1, 2, 3)]
"""Applied twice or not at all, these would show."""
KILLS = (
    *("after:start:1", "after:step:1", "before:tool:1", "after:tool:1", "after:save:2", "before:step:2"),
    *("before:save:3", "after:step:4", "before:answer:1", "after:answer:1"),
)
"""Each kind of step in a run of three commands and an answer."""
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
    if name := next((name for name in ("Bash", "sh") if name in asked.tools), None):
        return call(name, command=command)
    return call("exec_command", cmd=command, yield_time_ms=30_000)


def commands(*lines, then=DONE):
    """A script that runs each line in turn. It counts calls, since a restarted program may add messages."""

    def answer(asked):
        done = sum(len(said.calls) for said in asked.messages)
        return shell(asked, lines[done]) if done < len(lines) else then

    return answer


def run_with_kills(repo, options, points):
    """Runs "Fix add" in processes that are killed at each of `points`, and returns the finished run."""
    command = [sys.executable, "-m", "tests.support.engine_killing", repo, json.dumps(options), *points]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    assert printed["fired"] == list(points)
    return orchestra.block(orchestra.find(printed["id"]))


def assert_paid_once(fake, points):
    """Only a reply that was under way at a kill, and so never recorded, may be asked for again."""
    asked = [sum(len(said.calls) for said in each.messages) for each in fake.requests]
    lost = {1: ("after:save:2", "before:step:2"), 2: ("before:save:3",)}
    assert asked == sorted(asked)
    for step in set(asked):
        assert asked.count(step) <= 1 + sum(point in points for point in lost.get(step, ()))


def forgive_stale_reasoning(fake):
    """A reply that is served again is signed for the conversation before the kill. The gateway cures that."""
    fake.rejections[:] = [text for text in fake.rejections if "bound to a different conversation" not in text]
