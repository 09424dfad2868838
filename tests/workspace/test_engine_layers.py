import tempfile
from pathlib import Path

import pytest

from orchestra.core.errors import RunFailed
from orchestra.environment.engines.installed import install_prefix, program_path
from orchestra.workspace.engines import SandboxEngines
from orchestra.workspace.snapshots import prune
from tests.support.docker import base_image
from tests.support.engine_programs import tiny_program
from tests.support.needs import program

INSTALL = ('pwd > "$PREFIX/where"',)


@pytest.fixture
def site():
    """A folder that bubblewrap's user can reach."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


async def test_a_layer_shares_the_snapshot_and_stays_out_of_the_checks(
    pruned, project, repo, home, site, monkeypatch
):
    engine = tiny_program(site, monkeypatch, glibc=(2, 26))
    path = program_path(engine, "docker")
    cold, warm = (project(repo, kind="docker", image=base_image(), setup=("date >> ~/set-up",)) for _ in "12")
    for run in (cold, warm):
        run.pool.engines = SandboxEngines((engine,))
        assert await run.sh(f"{path} hello; wc -l < ~/set-up; test -w {path} || git status -s") == "hello\n1"
    assert (cold.setups(), warm.setups(), warm.noted("progress")) == (1, 0, [])
    checks = warm.pool.open("base", warm.base, for_checks=True)
    assert await warm.sh("ls /engines 2>/dev/null; wc -l < ~/set-up", checks) == "1"
    for run in (cold, warm):
        await run.pool.close()
    assert prune(home) == []
    removed = prune(home, unused_days=0)
    assert [name.partition(":")[0] for name in removed] == ["orchestra-engine", "orchestra-snapshot"]


async def test_an_image_with_too_old_a_glibc_is_refused_before_setup(project, repo, site, monkeypatch):
    run = project(repo, kind="docker", image=base_image(), setup=("true",))
    run.pool.engines = SandboxEngines((tiny_program(site, monkeypatch, glibc=(2, 99)),))
    with pytest.raises(
        RunFailed, match=rf"Tiny needs glibc 2\.99 or later, and the image {base_image()} has 2\.\d"
    ):
        await run.main.start()
    assert run.setups() == 0


@pytest.mark.parametrize("kind", ["host", "bubblewrap"])
async def test_without_an_image_the_installed_program_is_used(kind, project, repo, site, monkeypatch):
    if kind == "bubblewrap":
        program("bwrap")
    engine, run = tiny_program(site, monkeypatch), project(repo, kind=kind)
    run.pool.engines = SandboxEngines((engine,), (INSTALL,))
    command = f'{program_path(engine, kind)} hello; [ "$(cat ~/{install_prefix(INSTALL)}/where)" = "$HOME" ]'
    assert (await run.sh(command), await run.changes(thorough=True)) == ("hello", {})


async def test_a_failed_install_names_its_command_and_log(project, repo):
    run = project(repo)
    run.pool.engines = SandboxEngines(installs=(("echo no such package; exit 3",),))
    with pytest.raises(
        RunFailed, match=r"(?s)`acp.install` command `echo .* exited with 3.*\nno such package"
    ):
        await run.main.start()
