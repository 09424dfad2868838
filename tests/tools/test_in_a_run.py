from pathlib import Path

import pytest

from orchestra.core.extensions import Extensions
from orchestra.tools.function import FunctionTool
from tests.support.providers import call, finish
from tests.support.repos import commit_files
from tests.support.runs import run, serving, team_file
from tests.support.tools import results


async def test_long_output_keeps_its_ends_and_says_where_the_rest_is(buggy):
    def script(asked):
        if asked.step == 1:
            path = asked.last.text.partition("grep on ")[2].split()[0]
            return call("read_file", path=path, offset=50_000, limit=1)
        return finish("Done.") if asked.step else call("shell", command="seq 100000; exit 3")

    with serving(script) as fake:
        await run(buggy)
    cut, middle = (result.text for result in fake.requests[-1].results)
    assert cut.startswith("1\n2\n")
    assert "\n100000\n" in cut
    assert cut.endswith("[exit code 3]")
    assert len(cut) < 31_000
    assert middle.startswith("50000\t50000\n")


@pytest.mark.slow
async def test_reading_searching_and_listing(buggy):
    files = {"a b/é.txt": "one\r\n--two\r\nthree", "blob": b"\0\1", "empty": "", ".gitignore": "hidden\n"}
    commit_files(buggy, team_file({"id": "lead", "tools": ["shell", "workspace_file_router"]}) | files)
    _, texts = await results(
        buggy,
        call("shell", command="echo --two > hidden; echo begun; sleep 60", timeout=2),
        call("read_file", path="a b/é.txt", offset="2", limit=1),
        call("read_file", path="blob"),
        call("read_file", path="empty", offset=None),
        call("search", pattern=r"--\w+"),
        call("search", pattern="$(touch x)'", path="*.py"),
        call("search", pattern="("),
        call("list_files"),
    )
    assert texts[0].startswith("begun\n[Still running after 2 s")
    assert texts[1] == "2\t--two\n[Lines 2-2 of 3. Read on with offset=3.]"
    assert "not UTF-8 text" in texts[2]
    assert texts[3] == "[The file is empty.]"
    assert texts[4] == "a b/é.txt:2:--two"
    assert texts[5] == "No matches in *.py."
    assert "parenthesis" in texts[6]
    assert set(texts[7].split("\n")) == {*files, ".orchestra/config.yaml", "calc.py", "check.py"}


async def test_plans_and_artifacts_reach_the_runs_folder_and_nowhere_else(buggy):
    run_state, texts = await results(
        buggy,
        call("update_plan", steps=["[x] Look", {"step": "Mend", "status": "pending"}]),
        call("save_artifact", name="report.md", content="Mine"),
        call("save_artifact", name="../../escape.md", content="Out"),
    )
    folder = Path(run_state.spec.artifacts)
    assert (folder / "plan.md").read_text() == "- [x] Look\n- [ ] Mend\n"
    assert [path.read_text() for path in (folder / "artifacts").iterdir()] == ["Mine"]
    assert "plain file name" in texts[2]


async def test_a_python_function_is_a_tool(buggy):
    def divide(a: int, b: int = 1) -> dict[str, float]:
        """Divide two numbers."""
        return {"quotient": a / b}

    commit_files(buggy, team_file({"id": "lead", "tools": ["divide"]}))
    calls = call("divide", a=6, b=3), call("divide", a=1, b=0), call("divide", a="x")
    _, texts = await results(buggy, *calls, extensions=Extensions(tools=[FunctionTool(divide)]))
    assert texts[0] == '{"quotient":2.0}'
    assert "ZeroDivisionError" in texts[1]
    assert "`a`: Input should be a valid integer" in texts[2]
