"""The tools take the calls that other makers' agents have taught their models to make."""

import pytest

from orchestra.runs.surroundings import MAX_LAYOUT_LENGTH, describe_layout
from orchestra.tools.patches import is_trained_on_patches
from tests.support.providers import call, finish
from tests.support.repos import commit_files, git
from tests.support.runs import by_agent, run, serving, speaker
from tests.support.tools import given, results

PATCH = "*** Begin Patch\n*** Update File: src/a.py\n@@\n-{}\n+{}\n*** End Patch"


async def test_other_argument_names_and_patches(buggy):
    commit_files(
        buggy, {"src/a.py": "x = 1\r\ny = 1\r\n", "src/deep/b.js": "a\nNeedle\nc\n", "n.md": "needle\n"}
    )
    run_state, texts = await results(
        buggy,
        call("edit_file", file_path="src/a.py", old_string="1", new_string="2"),
        call("edit_file", file_path="src/a.py", old_string="1", new_string="2", replace_all=True),
        call("apply_patch", input=PATCH.format("x = 2", "x = ('$HOME'")),
        call(
            "shell",
            command=f"apply_patch <<'EOF'\n{PATCH.format('y = 2', 'y = 3')}\nEOF",
            description="Patch",
        ),
        call("apply_patch", patch=PATCH.format("x = ('$HOME'", "x = 3")),
        call("write_file", file_path="c.json", content="{"),
        call("read_file", file_path="n.md"),
        call("search", pattern="needle", glob="*.{js,ts}", **{"-i": True, "-A": 1, "-n": True}),
        call("search", pattern="Needle", path="src", context_lines=1),
        call("search", pattern="(?i)needle", output_mode="files_with_matches", head_limit=1),
        call("search", pattern="= 3", type="py", output_mode="count"),
        call("search", pattern="needle", path="**/*.md"),
        call("list_files", pattern="**/*.js", path="src"),
        call("shell", cmd=["bash", "-lc", "ls"], workdir="src/deep"),
        call("shell", command="true", shout=True),
        **given("shell", "file_writer", "workspace_file_router"),
    )
    assert "or set `replace_all`" in texts[0]
    assert texts[1].startswith("Edited src/a.py in 2 places, at old lines 1, 2.")
    assert texts[2].startswith(
        "Updated src/a.py\n[Saved, but src/a.py now seems to have a syntax error: line 1"
    )
    assert texts[3:5] == ["Updated src/a.py\n[exit code 0]", "Updated src/a.py"]
    assert "syntax error" in texts[5]
    assert texts[6:14] == [
        "1\tneedle",
        "src/deep/b.js:2:Needle\nsrc/deep/b.js-3-c",
        "src/deep/b.js-1-a\nsrc/deep/b.js:2:Needle\nsrc/deep/b.js-3-c",
        "n.md\n[1 more line. Go on with offset=1.]",
        "src/a.py:2",
        "n.md:1:needle",
        "src/deep/b.js",
        "b.js\n[exit code 0]",
    ]
    assert "`shout`: no such argument" in texts[14]
    assert git(buggy, "cat-file", "-s", f"{run_state.branch}:src/a.py") == str(len("x = 3\r\ny = 3\r\n"))


async def test_a_command_that_outlasts_its_timeout_can_be_waited_for_or_killed(buggy):
    waits = "echo begun; until [ -e go ]; do sleep 0.01; done; echo ended; rm go; echo 1 > made; exit 3"
    run_state, texts = await results(
        buggy,
        call("shell", command=waits, timeout=0.01),
        call("wait_for_job", job=1, timeout=0.01),
        call("shell", command="touch go"),
        call("wait_for_job", job=1),
        call("wait_for_job", job=1),
        call("shell", command="sleep 600", timeout=0.01),
        call("shell", command="sleep 600", timeout=0.01),
        call("wait_for_job", job=2),
        call("wait_for_job", job=3, kill=True),
    )
    assert all("Still running after 0.01 s, as job 1." in text for text in texts[:2])
    assert "".join(texts[:4]).count("begun") == 1
    assert texts[3].endswith("ended\n[exit code 3]")
    assert git(buggy, "show", f"{run_state.branch}:made") == "1"
    assert "There is no job 1" in texts[4]
    assert "There is no job 2" in texts[7]
    assert texts[8] == "[Killed.]"


async def test_a_command_that_still_runs_is_killed_before_the_checks(buggy, tmp_path):
    pid = tmp_path / "pid"
    run_state, texts = await results(
        buggy,
        call("shell", command=f"echo $$ > {pid}; sleep 600", timeout=0.01),
        call("shell", command=f"until [ -s {pid} ]; do sleep 0.01; done; kill -0 $(cat {pid}) && touch new"),
        checks=[f"! {{ [ -e new ] && kill -0 $(cat {pid}); }}"],
    )
    assert texts[1] == "[exit code 0]"
    assert run_state.proof.passed


@pytest.mark.parametrize(
    ("model", "is_listed"), [("openai/gpt-5", True), ("anthropic/claude-sonnet-4-5", False)]
)
async def test_only_openais_models_are_told_of_the_patch_tool(buggy, in_memory, model, is_listed):
    with serving([finish("Done.")]) as fake:
        await run(buggy, model=model)
    assert ("apply_patch" in fake.requests[0].tools) is is_listed


def test_openais_models_are_known_behind_other_providers():
    assert all(
        map(is_trained_on_patches, ["azure/o4-mini", "openai/openai/gpt-oss-120b", "openai/codex-mini"])
    )
    assert not any(
        map(is_trained_on_patches, ["openai/qwen3-coder", "ollama/olmo2", "gemini/gemini-2.5-pro"])
    )


async def test_the_first_request_shows_the_layout_and_the_reviewer_gets_the_goal(buggy, in_memory):
    commit_files(buggy, {"src/pkg/core.py": ""})
    script = by_agent(
        lead=[call("delegate", agent="reviewer", task="Look"), finish("Done.")], reviewer=[finish("Fine.")]
    )
    with serving(script) as fake:
        await run(buggy, "Make add add")
    assert "src/{pkg/{core.py}}" in fake.requests[0].system
    (review,) = [asked for asked in fake.requests if speaker(asked) == "reviewer"]
    assert review.task == "Look\n\n[Runner] What the user asked of the team:\nMake add add"


def test_the_layout_of_a_large_repository_is_short_and_prefers_source():
    paths = [f"{top}/part{n % 7}/file{n}.py" for top in ("docs", "tests", "app") for n in range(3000)]
    layout = describe_layout([*paths, "READ\x1b[2J\nME"])
    assert layout.startswith("The repository has 9,001 files: app/{part0/")
    assert "READ ME" in layout
    assert len(layout) < MAX_LAYOUT_LENGTH + 40
