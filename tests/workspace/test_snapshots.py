import asyncio

import pytest

from orchestra.workspace.snapshots import prune
from tests.support.docker import base_image
from tests.support.repos import commit_files, git

SETUP = ("cat deps.txt >> ~/installed; mkdir -p vendor; touch vendor/a; cp app.py ~/built",)


@pytest.fixture
def docker(pruned, project, repo):
    options = {"kind": "docker", "image": base_image(), "setup": SETUP, "dependency_files": ("deps.txt",)}
    return lambda **more: project(repo, **options | more)


async def test_concurrent_runs_build_once_and_no_agent_touches_the_snapshot(docker, home):
    runs = [docker(), docker()]
    await asyncio.gather(*(run.sh("touch ~/trace stray; echo x > app.py") for run in runs))
    assert sum(run.setups() for run in runs) == 1
    later = docker()
    assert await later.sh("cat ~/installed app.py; ls ~/trace stray 2>/dev/null; git status -s") == "a\none"
    assert (later.setups(), await later.changes(thorough=True)) == (0, {})
    assert later.noted("hosts_used") == [{"hosts": []}]
    await asyncio.gather(*(run.pool.close() for run in [*runs, later]))
    assert prune(home) == []
    assert prune(home, unused_days=0, dry_run=True) == prune(home, unused_days=0) != []
    assert prune(home, unused_days=0) == []


async def test_a_snapshot_serves_later_commits_but_not_earlier_ones_or_other_dependencies(docker, repo):
    first = commit_files(repo, {"app.py": "first\n"})
    await docker().sh("true")
    commit_files(repo, {"app.py": "second\n", "lib/util.py": None})
    run = docker()
    assert await run.sh("cat app.py; ls; git status -s; git rev-list --count HEAD") == (
        "second\napp.py\ndeps.txt\nvendor\n3"
    )
    assert (run.setups(), await run.changes(thorough=True)) == (0, {})

    await run.main.write("app.py", b"third\n")
    checks = run.pool.open("head", await run.main.checkpoint(), for_checks=True)
    assert await run.sh("cat ~/built ~/installed", checks) == "third\na\na"
    await run.main.write("deps.txt", b"b\n")
    checks = run.pool.open("head", await run.main.checkpoint(), for_checks=True)
    assert await run.sh("cat ~/installed", checks) == "b"

    earlier = docker(base=f"{first}~")
    assert (await earlier.main.run(f"git cat-file -e {first}", timeout=60)).exit_code != 0
    commit_files(repo, {"deps.txt": "c\n"})
    assert await docker().sh("cat ~/installed") == "c"


async def test_a_warm_sandbox_has_the_tags_and_the_branch_that_a_cold_one_would(docker, repo):
    setup = ("git describe --always > ~/version",)
    look = "cat ~/version; git describe; git branch --show-current; git status -s"
    await docker(setup=setup).sh("true")
    git(repo, "tag", "-a", "-m", "One", "v1")
    assert await docker(setup=setup).sh(look) == "v1\nv1\nmain"
    git(repo, "switch", "-c", "other")
    warm = docker(setup=setup)
    assert (await warm.sh(look), warm.setups()) == ("v1\nv1\nother", 0)
