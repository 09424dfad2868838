"""How long the verdict takes after the team's last reply, and how comparing tests grows with their number.

python benchmarks/verdict.py [--only SUITE ...] [--python PROGRAM]

The change is a one-line fix with a new test, beside a 20-second suite that waits, or that keeps a core busy in
another file or in the changed one, which is traced. All tests are in the file that the change edits, so each
crossing runs them all. The team takes long enough for the base to have been checked, and the time runs until
`orchestra-run` has exited. The sandbox is `host`, and PROGRAM is the project's Python, with pytest.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from orchestra.core.home import OrchestraHome
from orchestra.proof.compare import Comparison
from orchestra.proof.goal import Goal
from orchestra.proof.judge import judge
from orchestra.proof.old_failures import Relevance
from orchestra.proof.results import CheckRun
from orchestra.proof.sources import SourceIndex

SPIN = "def spin(turns):\n    return sum(n % 7 for n in range(turns))\n"
CODE = f"def add(a, b):\n    return a - b\n\n\n{SPIN}"
SUITES = {
    "waits": ("time.sleep(1)", 1.5),
    "busy": ("other.spin({turns})", 3),
    "busy-in-changed-file": ("calc.spin({turns})", 3),
}
FIX = (
    "sed -i 's/a - b/a + b/' calc.py;"
    " printf '\\n\\ndef test_add():\\n    assert calc.add(2, 3) == 5\\n' >> test_0.py"
)


def turns_in_a_second() -> int:
    started = time.perf_counter()
    sum(n % 7 for n in range(10**7))
    return int(10**7 / (time.perf_counter() - started))


def make_project(folder: Path, statement: str) -> None:
    folder.mkdir()
    (folder / "calc.py").write_text(CODE)
    (folder / ".gitignore").write_text("__pycache__\n")
    (folder / "other.py").write_text(SPIN)
    tests = [f"\n\ndef test_{number}():\n    {statement}\n" for number in range(20)]
    (folder / "test_0.py").write_text("import time\n\nimport calc\nimport other\n" + "".join(tests))
    author = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
    for arguments in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Start"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True)


def verdict_in_suite_runs(statement: str, python: str) -> tuple[float, str]:
    check = f"{python} -m pytest -q -p no:cacheprovider"
    with tempfile.TemporaryDirectory() as name:
        project, home = Path(name) / "project", OrchestraHome(Path(name) / "home")
        make_project(project, statement)
        started = time.perf_counter()
        subprocess.run(check.split(), cwd=project, check=True, capture_output=True)
        suite = time.perf_counter() - started
        command = ["orchestra-run", "--goal", "Fix add()", "--model", "manual", "--json", "--check", check]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        env = os.environ | {"ORCHESTRA_HOME": str(home)}
        with subprocess.Popen(
            [*command, "--sandbox", "host"], cwd=project, env=env, text=True, **pipes
        ) as run:
            print(reply("shell", command=FIX), file=run.stdin, flush=True)
            while not any(home.root.glob("cache/checks/*.json")) and run.poll() is None:
                time.sleep(0.1)
            started = time.perf_counter()
            result = json.loads(run.communicate(reply("finish", summary="Fixed.", outcome="done"))[0])
        assert result["verified"], result
        return (time.perf_counter() - started) / suite, result["evidence"]["level"]


def reply(tool: str, **arguments: str) -> str:
    return f"@{tool} {json.dumps(arguments)}\n.\n"


class Files(dict):
    def paths(self) -> list[str]:
        return list(self)

    def read(self, path: str) -> bytes | None:
        return self.get(path)


def seconds_to_compare(tests: int) -> float:
    """Every test is renamed. Parsing both versions of their file is part of the time."""
    started = time.perf_counter()
    runs, sources = [], []
    for word in ("old", "new"):
        text = "".join(f"def test_{word}_{n}():\n    assert f({n}) == {n + 1}\n" for n in range(tests))
        sources.append(SourceIndex(files := Files({"test_a.py": text.encode()}), files))
        runs.append(
            CheckRun("pytest", 0, tests={f"test_a.py::test_{word}_{n}": "passed" for n in range(tests)})
        )
    comparison = Comparison(*runs, *reversed(runs), old_body=sources[0].body_of, new_body=sources[1].body_of)
    found = judge([comparison], Relevance(Goal("Rename the tests"), files, sources[1], ["test_a.py"]))
    assert not found.flags and not found.failures
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["compare", *SUITES], default=["compare", *SUITES])
    parser.add_argument("--python", default=sys.executable)
    given = parser.parse_args()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if "compare" in given.only:
        few, many = (min(seconds_to_compare(tests) for _ in range(3)) for tests in (2_000, 20_000))
        print(f"Comparing 20,000 renamed tests, against 2,000: {many / few:.1f}x (target 12x)")
    for name, (statement, target) in SUITES.items():
        if name in given.only:
            ratio, level = verdict_in_suite_runs(statement.format(turns=turns_in_a_second()), given.python)
            print(f"{name}: {ratio:.2f} runs of the suite (target {target}), {level}", flush=True)


if __name__ == "__main__":
    main()
