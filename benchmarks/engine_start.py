"""Compares a warm engine's time to its first request with the same program's bare start in a container.

python -m benchmarks.engine_start IMAGE [ENGINE ...]

Orchestra is timed from the command's start until the provider has the request. The bare program is timed from
`docker run` until a listener in its container has the request. It runs from the same image layer, with only the
settings that it needs offline. The figures are medians.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.overhead import PROGRAMS, report
from orchestra.core.engines import BUILT_IN_ENGINES
from orchestra.environment.engines.installed import program_path
from tests.support.engines import MODELS
from tests.support.providers import FakeProvider, call
from tests.support.repos import make_repo
from tests.support.runs import BUGGY

ROUNDS = 7
URL = "http://127.0.0.1:8080"
BARE = {
    "claude-code": [
        *("env", f"ANTHROPIC_BASE_URL={URL}", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"),
        *("ANTHROPIC_API_KEY=unused", "{program}", "--print"),
    ],
    "codex": [
        *("env", "KEY=unused", "{program}", "exec", "--skip-git-repo-check", "--config=model_provider=local"),
        f'--config=model_providers.local={{name="local",base_url="{URL}/v1",env_key="KEY"}}',
        *("--config=features.plugins=false", "--config=analytics.enabled=false"),
    ],
}
LISTENER = """
import socket, subprocess, sys
server = socket.create_server(("127.0.0.1", 8080))
server.settimeout(120)
subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
while not server.accept()[0].recv(4).startswith(b"POST"):
    pass
print("asked", flush=True)
"""


def docker(*arguments: str) -> str:
    return subprocess.run(["docker", *arguments], capture_output=True, text=True, check=True).stdout.strip()


def with_orchestra(folder: Path, image: str, engine: str, *, find_layer: bool = False) -> tuple[float, str]:
    """Return the seconds to the first request and, if asked, the image that the engine's sandbox ran."""
    asked, layers = [], []

    def answer(request):
        asked.append(time.perf_counter())
        if not find_layer:
            return "Nothing to do.\nOutcome: answered"
        if request.results:
            name = request.results[0].text.split()[-1]
            layers.append(docker("inspect", "--format", "{{.Image}}", name))
            return "Nothing to do.\nOutcome: answered"
        # A container's host name is the start of its id.
        is_claude = "Bash" in request.tools
        return call("Bash", command="uname -n") if is_claude else call("exec_command", cmd="uname -n")

    command = [
        PROGRAMS / "orchestra-run",
        "--goal",
        "Look.",
        "--repo",
        folder / "repo",
        "--json",
        "--no-checks",
    ]
    command += ["--engine", engine, "--model", MODELS[engine], "--sandbox", "docker", "--image", image]
    with FakeProvider(answer) as fake:
        env = os.environ | fake.env() | {"ORCHESTRA_HOME": str(folder / "home")}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        started = time.perf_counter()
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode or json.loads(done.stdout)["status"] != "succeeded":
        sys.exit(f"The run with {engine} failed:\n{done.stderr[-2000:]}")
    return asked[0] - started, "".join(layers)


def bare(layer: str, engine: str) -> float:
    program = program_path(BUILT_IN_ENGINES[engine], "docker")
    arguments = [part.replace("{program}", program) for part in BARE[engine]]
    command = ["docker", "run", "--rm", "--network=none", "--user=1000", "--env=HOME=/tmp", "--workdir=/tmp"]
    command += ["--entrypoint=python3", layer, "-I", "-S", "-c", LISTENER, *arguments]
    command += ["--model", MODELS[engine].partition("/")[2], "Look."]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as container:
        if not container.stdout.readline():
            sys.exit(f"The bare {engine} made no request.")
        return time.perf_counter() - started


def main(image: str, *engines: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_repo(folder / "repo", BUGGY)
        for engine in engines or MODELS:
            _, layer = with_orchestra(folder, image, engine, find_layer=True)
            rounds = [(with_orchestra(folder, image, engine)[0], bare(layer, engine)) for _ in range(ROUNDS)]
            ours, alone = map(statistics.median, zip(*rounds, strict=True))
            report(f"Start to first request, {engine}, against its bare start", ours, alone, 2, "ms", 1e3)


if __name__ == "__main__":
    main(*sys.argv[1:])
