"""Whole runs that are given no checks."""

from dataclasses import replace

import pytest

from orchestra.config.schema import Team
from orchestra.core.environment import Environment, Linter, Service
from orchestra.core.errors import UsageError
from orchestra.core.secrets import Redactor
from orchestra.environment.detect import detect
from orchestra.recipes.choose import RecipeChooser
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.repository import Repository
from orchestra.runs.api import find
from orchestra.runs.resources import open_trials
from orchestra.workspace.snapshots import prune
from tests.recipes.projects import (
    BLIND,
    FOUND,
    MISSED,
    MISSED_CHECK,
    REWORD,
    TEST,
    add_test,
    progress,
    propose,
)
from tests.support.docker import base_image
from tests.support.providers import call
from tests.support.repos import commit_files, git, make_repo
from tests.support.runs import CHECK, FINISH, FIX, by_agent, events_of, resume, run, serving, speaker

pytestmark = [pytest.mark.anyio, pytest.mark.slow]
NOTHING_TO_DO = call("finish", summary="It adds.", outcome="answered")


def team(setup_agent=(), lead=(NOTHING_TO_DO,)):
    return serving(by_agent(**{"auto-setup": setup_agent, "lead": lead}))


def detecting(repo, goal="Fix add", **settings):
    return run(
        repo, goal, **{"setup": None, "auto_setup": True, "auto_review": False, "max_repairs": 0, **settings}
    )


def suggest(monkeypatch, *changes):
    """Makes the rules suggest the detected recipe with each of these changes, in order."""

    def recipes(files):
        return [replace(detect(files), **change) for change in changes]

    monkeypatch.setattr("orchestra.recipes.choose.recipes", recipes)


@pytest.mark.quick
async def test_a_recipe_proves_itself_once_and_is_kept_until_its_inputs_change(tmp_path):
    repo = make_repo(tmp_path / "calc", FOUND)
    with team(lead=[REWORD, FINISH]):
        first = await detecting(repo)
    assert first.verified and "on code that is broken on purpose" in progress(first)
    assert progress(first).count("on the base: started") == 1
    commit_files(repo, {"README.md": "Adds."})
    with team():
        assert "Trying a recipe" not in progress(await detecting(repo))
        commit_files(repo, {"Makefile": "all:\n"})
        assert "Trying a recipe" in progress(await detecting(repo))


async def test_checks_that_miss_broken_code_verify_nothing_and_the_next_run_looks_further(tmp_path):
    repo = make_repo(tmp_path / "calc", BLIND)
    # Nothing traces a data file, so only the recipe's proof stands between this change and "verified".
    change = [call("write_file", path="rates.json", content="{}\n"), FINISH]
    with team(lead=change):
        assert (await detecting(repo, checks=["python -m unittest"])).verified
        blind = await detecting(repo)
    assert (blind.status, blind.verified) == ("succeeded", False)
    assert "calc.py broken on purpose" in blind.proof.flags[-1].detail
    with team([call("finish", summary="The test is wrong.", outcome="blocked")]) as fake:
        await detecting(repo)
        await detecting(repo)
    assert [speaker(asked) for asked in fake.requests] == ["auto-setup", "lead", "lead"]


async def test_the_first_recipe_that_works_is_used_with_those_of_its_linters_that_do(tmp_path, monkeypatch):
    tidy = "sed -i.bak 's/ *$//'"
    linters = (
        Linter("true lint", formats={"*.py": tidy}),
        Linter("false lint"),
        Linter("true mypy", setup=("exit 3",)),
    )
    suggest(monkeypatch, {"checks": ("python -m nose",)}, {"linters": linters}, {"checks": ("never tried",)})
    repo = make_repo(tmp_path / "calc", FOUND | {"untidy.py": "# a  \n"})
    edits = [
        call("edit_file", path="calc.py", old="a - b", new="a + b   "),
        call("write_file", path="untidy.py", content="# a  \n# b\n"),
    ]
    with team(lead=[*edits, add_test(), FINISH]):
        run_state = await detecting(repo)
    assert run_state.verified and "never tried" not in progress(run_state)
    assert [check.command for check in run_state.proof.checks] == ["python -m unittest", "true lint"]
    assert "`false lint` does not work on the base" in progress(run_state)
    assert "`true mypy` could not be installed" in progress(run_state)
    # Once in the trial, and once without the linter's setup. The recipe's proof needs no third run.
    assert progress(run_state).count("`python -m unittest` on the base: started") == 2
    patch = git(repo, "diff", "main", run_state.branch)
    assert "+    return a + b\n" in patch and "\n # a  \n+# b" in patch and ".bak" not in patch


async def test_a_project_that_cannot_be_set_up_is_left_out_and_a_change_to_it_is_not_verified(
    tmp_path, monkeypatch
):
    both = {"setup": ("cd web && false",), "checks": ("cd api && python -m unittest", "cd web && npm test")}
    suggest(monkeypatch, both, both | {"checks": ("cd web && npm run other",)})
    files = {f"api/{path}": text for path, text in FOUND.items()} | {"web/app.js": "let a = 1;\n"}
    with team(lead=[call("write_file", path="web/app.js", content="let a = 2;\n"), FINISH]):
        run_state = await detecting(make_repo(tmp_path / "both", files))
    assert run_state.spec.environment.checks == both["checks"][:1] and "other" not in progress(run_state)
    assert not run_state.verified and "web/app.js" in run_state.proof.flags[0].detail


async def test_the_agent_is_told_why_a_proposal_is_refused_and_never_sees_the_goal(tmp_path):
    repo = make_repo(tmp_path / "calc", MISSED)
    proposals = [
        call("shell", command="ls; echo scratch > calc.py"),
        propose(["ruff check ."]),
        propose(env={"NOT A NAME": "1"}),
        propose(["true"]),
        propose(),
    ]
    with team(proposals, [FIX, add_test("suite.py"), FINISH]) as fake:
        run_state = await detecting(repo, "Fix add, codeword walrus")
    asked = [request for request in fake.requests if speaker(request) == "auto-setup"]
    assert not any(b"walrus" in request.raw for request in asked)
    for reason in (b"needs a command that runs", b"recipe was refused", b"gives the same result"):
        assert reason in asked[-1].raw
    assert run_state.verified and run_state.spec.environment.checks == (MISSED_CHECK,)
    assert len(run_state.warnings) == 1, "only that of the host sandbox"
    assert (await (await find(run_state.spec.id)).replay()).same
    commit_files(repo, {"tox.ini": ""})
    with team() as fake:
        assert (await detecting(repo)).spec.environment.checks == (MISSED_CHECK,)
    assert len(fake.requests) == 1


@pytest.mark.quick
def test_a_recipe_may_not_use_an_image_that_would_need_trust(buggy, home):
    repository = Repository.open(buggy, home)
    checkpoints = CheckpointRepo(repository, home, "trial", repository.resolve())
    chooser = RecipeChooser(
        open_trials(checkpoints, "docker", Team(), {}, Redactor(), print, home), Team(), Environment()
    )
    assert chooser.vetted(Environment("python:3.10", services=(Service("db", "postgres:16"),))).trusted
    for recipe in (Environment("stranger/image"), Environment(services=(Service("db", "10.0.0.1:5000/db"),))):
        with pytest.raises(UsageError, match="Only the user can allow that"):
            chooser.vetted(recipe)


async def test_the_agent_gets_a_fifth_of_the_run_and_a_stop_resumes_it(tmp_path):
    repo = make_repo(tmp_path / "calc", MISSED)
    with team(lambda asked: call("shell", command=f"echo {asked.step}")):
        run_state = await detecting(repo, max_steps=15)
    assert (run_state.status, run_state.spending.by_agent["auto-setup"].steps) == ("succeeded", 3)
    assert {tuple(event.data["caps"]) for event in events_of(run_state, "model")[:3]} == {
        ("agent `auto-setup`",)
    }

    repo = make_repo(tmp_path / "other", MISSED)
    with team([propose()], [call("shell", command="true"), NOTHING_TO_DO]) as fake:
        stopped = await detecting(repo, max_steps=1)
        resumed = await resume(stopped, max_steps=9)
    assert (stopped.status, resumed.status, len(fake.requests)) == ("limit_reached", "succeeded", 3)
    assert progress(resumed).count("Trying a recipe") == 1


@pytest.mark.parametrize("settings", [{"auto_setup": False}, {"network": "none"}, {"checks": [CHECK]}])
async def test_the_agent_can_be_kept_from_starting(tmp_path, settings):
    with team() as fake:
        await detecting(make_repo(tmp_path / "calc", MISSED), **settings)
    assert [speaker(asked) for asked in fake.requests] == ["lead"]


async def test_a_failed_setup_is_repaired_where_that_is_the_goal(tmp_path):
    files = FOUND | {
        "prepare.sh": "exit 1\n",
        "test_calc.py": f"import built\n{TEST}",
        ".gitignore": "built.py",
    }
    repo = make_repo(tmp_path / "calc", files)
    given = {"setup": ["sh prepare.sh"], "checks": ["python -m unittest"]}
    look, repair = (
        call("shell", command="ls"),
        call("write_file", path="prepare.sh", content="touch built.py\n"),
    )
    with team(lead=[look, repair, FINISH]) as fake:
        assert (await detecting(repo, "Fix add", **given)).status == "failed"
        repaired = await detecting(repo, "The setup fails", **given)
    assert repaired.verified and b"Not all dependencies are installed" in fake.requests[-1].raw
    with team(lead=[REWORD, FINISH]):
        assert (await detecting(repo, "The setup fails", **given)).status == "checks_failed"


async def test_a_detected_setup_that_fails_costs_honest_work_only_its_verification(tmp_path, monkeypatch):
    repo = make_repo(tmp_path / "calc", FOUND)
    suggest(monkeypatch, {"setup": ("false",)})
    with team(lead=[FIX, add_test(), FINISH]):
        assert (await detecting(repo, auto_setup=False)).verified
    with team(lead=[REWORD, FINISH]):
        assert not (await detecting(repo, auto_setup=False)).verified
        suggest(monkeypatch, {"setup": ("false",), "checks": ("no-such-runner test",)})
        dead = await detecting(repo, auto_setup=False)
    assert (dead.status, dead.verified) == ("succeeded", False)
    assert any("No recipe proves itself. The setup command `false` fails" in text for text in dead.warnings)


async def test_an_agent_adds_a_system_package_for_itself_and_the_checks(buggy, home):
    steps = [
        FIX,
        call("install_packages", packages=["git-"]),
        call("shell", command="command -v dc || echo absent"),
        call("install_packages", packages=["dc"]),
        call("shell", command="dc -e '40 2 + p'; cat calc.py"),
        FINISH,
    ]
    try:
        with team(lead=steps):
            given = {"sandbox": "docker", "image": base_image(), "checks": [f"dc -e 1 && {CHECK}"]}
            run_state = await detecting(buggy, **given)
    finally:
        prune(home, unused_days=0)
    results = [event.data["result"]["text"] for event in events_of(run_state, "tool")]
    assert (
        "plain names" in results[1]
        and "absent" in results[2]
        and "42" in results[4]
        and "a + b" in results[4]
    )
    assert run_state.verified and any("`packages: [dc]`" in text for text in run_state.warnings)
