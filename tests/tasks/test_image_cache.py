import asyncio

import pytest

from orchestra.core.home import OrchestraHome
from orchestra.tasks.ci.image_cache import load, save
from orchestra.workspace.snapshots import prune
from tests.support.docker import base_image
from tests.support.jobs import cli, labelled, project, push_files, read_outputs
from tests.support.needs import program
from tests.support.providers import call, finish
from tests.support.runs import events_of, run, serving


@pytest.fixture
def pruned(home):
    program("docker")
    yield
    prune(home, unused_days=0)


def test_a_later_job_skips_the_setup_that_an_earlier_one_cached(buggy, home, tmp_path, pruned):
    cache, outputs = tmp_path / "cache", tmp_path / "outputs"

    def job():
        settings = {
            "sandbox": "docker",
            "image": base_image(),
            "setup": ["echo $RANDOM$RANDOM > ~/installed"],
        }
        with serving(
            lambda asked: finish(asked.last.text) if asked.step else call("shell", command="cat ~/installed")
        ):
            run_state = asyncio.run(run(buggy, **settings))
        outputs.write_text("")
        arguments = ("ci", "--collect", tmp_path / "artifact", "--cache", cache)
        assert cli(buggy, *arguments, env={"GITHUB_OUTPUT": str(outputs)}).err == ""
        sets_up = any("Setting up" in event.data["text"] for event in events_of(run_state, "progress"))
        return run_state, sets_up, read_outputs(outputs).get("cache-key")

    first, sets_up, key = job()
    assert sets_up and key
    assert prune(home, unused_days=0)
    load(cache)
    _, sets_up, key = job()
    assert (sets_up, key) == (False, None)

    elsewhere = tmp_path / "other-cache"
    first.spec.team["env"] = {"NPM_TOKEN": None}
    assert save(first.spec, home, elsewhere) is None and not elsewhere.exists()


def test_a_push_fills_the_cache_with_no_model_and_an_issues_job_skips_setup(hub, runner, issue, tmp_path):
    settings = project(sandbox="docker", image=base_image(), setup=["touch ~/installed"], checks=[])
    push_files(hub, tmp_path, "main", settings)
    cache, home = tmp_path / "cache", OrchestraHome(tmp_path / "job-home")
    program("docker")

    def job(payload, *options):
        checked_out = runner.check_out(payload)
        env = checked_out.env | {"ORCHESTRA_HOME": str(home)}
        return checked_out, cli(checked_out.checkout, "ci", "--cache", cache, *options, env=env)

    try:
        pushed, ended = job({"ref": "refs/heads/main"}, "--fill-cache")
        assert (ended.code, "Setting up" in ended.err, bool(pushed.outputs["cache-key"])) == (0, True, True)
        assert prune(home, unused_days=0)
        with serving([call("shell", command="ls ~"), finish("It is there.")]) as fake:
            _, ended = job(labelled(hub, issue))
        assert "Setting up" not in ended.err and "installed" in fake.requests[1].last.text
    finally:
        prune(home, unused_days=0)
