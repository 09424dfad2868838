"""An old failing test must not vouch for the steps of a script that it kept from running."""

import subprocess

import pytest

from orchestra.proof.wrappers import steps_after_tests
from orchestra.report.run_state import is_conclusive
from tests.support.needs import program
from tests.support.proof import PYTEST, Project, kinds


async def later_steps(folder, command, files, runner_calls=1):
    async def shell(script):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(["sh", "-c", script], cwd=folder, **options).stdout

    for name, text in files.items():
        (folder / name).write_text(text)
    return await steps_after_tests(command, shell, runner_calls)


@pytest.mark.parametrize(
    ("script", "runner_calls", "later"),
    [
        ("set -e\nruff check\npytest \\\n  -q  # then mypy\necho done\nrm -rf out", 1, []),
        ("set -e\r\npytest\r\nmypy\r\n", 1, ["mypy"]),
        ("pip install pytest\n$PYTHON -m pytest && ./smoke", 1, ["./smoke"]),
        ("pytest || status=1\nmypy || status=1\nexit $status", 1, ["mypy"]),
        ("pytest >out\ncat out | diff - good", 1, ["cat out | diff - good"]),
        ("pytest a\npytest b", 1, ["pytest b"]),
        ("pytest a\nmypy\npytest b", 2, []),
        ('if [ -n "$CI" ]; then pytest -v; else pytest; fi', 1, []),
        ('if [ -n "$CI" ]; then\n pytest -v\nelse\n pytest\nfi\nmypy', 1, ["mypy"]),
        ("case $1 in\n unit) pytest ;;\n lint) mypy ;;\nesac", 1, []),
        ("for part in a b; do pytest $part; done", 1, ["pytest $part"]),
        ("unit() {\n pytest\n}\nlint() { mypy; }\nlint\nunit", 1, []),
        ("unit() {\n pytest\n}\nlint() { mypy; }\nunit\nlint", 1, ["mypy"]),
        ("./inner.sh\nmypy", 1, ["mypy"]),
        ("python runtests.py", 1, []),
        ("python tasks.py", 1, None),
        ("nox", 1, None),
        ("sh ci.sh", 1, None),
    ],
)
async def test_the_steps_after_a_scripts_tests(tmp_path, script, runner_calls, later):
    files = {
        "ci.sh": script,
        "inner.sh": "pytest",
        "runtests.py": "import unittest\nunittest.main()",
        "tasks.py": "import subprocess\nsubprocess.check_call(['pytest'])",
    }
    assert await later_steps(tmp_path, "bash -e ci.sh", files, runner_calls) == later


async def test_the_steps_of_a_just_recipe(tmp_path):
    program("just")
    files = {"justfile": "all: unit\n    @touch ran && mypy\nunit:\n    pytest\n"}
    assert await later_steps(tmp_path, "just unit", files) == []
    assert await later_steps(tmp_path, "just all", files) == ["mypy"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("last_step", "flags"), [("python smoke.py", ["unchecked"]), ("echo done", [])])
async def test_a_change_is_not_verified_while_an_old_failure_hides_a_step(tmp_path, last_step, flags):
    files = {
        "calc.py": "def add(a, b):\n    return a - b\n",
        "test_calc.py": "import calc\ndef test_add(): assert calc.add(2, 3) == 5\ndef test_old(): assert 0\n",
        "smoke.py": "import calc\nassert calc.add(1, 1) == 0\n",
        "ci.sh": f"set -e\n{PYTEST}\n{last_step}\n",
    }
    project = Project(tmp_path, files, checks=["sh ci.sh"])
    proof = await project.verify({"calc.py": "def add(a, b):\n    return a + b\n"})
    assert (proof.passed, kinds(proof), is_conclusive(proof)) == (True, flags, not flags)
    assert all(f"`{last_step}`" in flag.detail for flag in proof.flags)
