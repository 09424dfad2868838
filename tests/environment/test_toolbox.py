import os
import sys

import pytest

from orchestra.core.environment import Environment
from tests.environment.kit import equipped
from tests.environment.mirror import wheel
from tests.support.sandboxes import output, succeeds

pytestmark = pytest.mark.slow

KINDS = ["docker", "bubblewrap", "host"]
WHEEL = "gadget-1.0-py3-none-any.whl"
GADGET = {WHEEL: wheel("gadget", "def main(): print(__file__)", script="gadget")}
WITH_SETUP = Environment(setup=("true",))


@pytest.mark.parametrize(
    ("kind", "pip"), [("docker", "python3 -m pip"), ("bubblewrap", "pip"), ("host", "python -m pip")]
)
async def test_pip_installs_under_the_sandboxs_home(kind, pip):
    async with equipped(kind, WITH_SETUP, GADGET) as sandbox:
        installed = await output(sandbox, f"{pip} install -q --no-index {WHEEL} && gadget")
        assert installed.startswith(f"{sandbox.paths.home}/.venv/")
        assert await output(sandbox, "python -c 'import gadget; gadget.main()'") == installed


@pytest.mark.parametrize("kind", KINDS)
async def test_a_project_that_installs_nothing_pays_for_no_environment(kind):
    async with equipped(kind, Environment(env={"GREETING": "hello"})) as sandbox:
        assert await output(sandbox, "python -c 'import os; print(os.environ[\"GREETING\"])'") == "hello"
        assert not await succeeds(sandbox, "test -e $HOME/.venv")


@pytest.mark.parametrize("kind", KINDS)
async def test_python_works_with_another_home_and_through_a_link(kind):
    async with equipped(kind, Environment()) as sandbox:
        link = 'folder=$(mktemp -d) && ln -s "$(command -v python3)" "$folder" && PATH=$folder:$PATH'
        for start in ("HOME=$(mktemp -d)", 'env -i PATH="$PATH"', link):
            assert await output(sandbox, f"{start} timeout 20 python3 -c 'print(6 * 7)'") == "42"


@pytest.mark.parametrize(("environment", "visible"), [(WITH_SETUP, False), (Environment(), True)])
async def test_the_hosts_packages_cannot_stand_in_for_a_setup(environment, visible, monkeypatch):

    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    async with equipped("host", environment) as sandbox:
        await output(sandbox, "python -m pip --version")
        assert await succeeds(sandbox, "python -c 'import hypothesis'") == visible


async def test_an_images_own_programs_see_what_the_setup_installed():
    runner = {
        "runner-1.0-py3-none-any.whl": wheel("runner", "def main(): import gadget; print('seen')", "runner")
    }
    async with equipped("docker", WITH_SETUP, GADGET | runner) as sandbox:
        # As if the image had come with a virtual environment of its own.
        await output(sandbox, "python3 $HOME/.orchestra/make_venv.py /tmp/own isolated")
        await output(sandbox, "/tmp/own/bin/python -m pip install -q --no-index runner-*.whl")
        sandbox.env["PATH"] = sandbox.env["PATH"].replace(
            sandbox.search_path, f"/tmp/own/bin:{sandbox.search_path}"
        )
        assert not await succeeds(sandbox, "runner")
        assert await output(sandbox, f"pip install -q --no-index {WHEEL} && runner") == "seen"


async def test_a_missing_uv_is_fetched_and_aimed_at_the_environment(mirror, monkeypatch, user_home):
    mirror.add_wheel("uv", "import os\ndef main(): print(os.environ['UV_PROJECT_ENVIRONMENT'])", script="uv")
    monkeypatch.setenv("PIP_INDEX_URL", f"{mirror.with_login}/pypi/simple")
    async with equipped("docker", WITH_SETUP) as sandbox:
        assert await output(sandbox, "uv sync") == f"{sandbox.paths.home}/.venv"
        assert not await succeeds(sandbox, "python -c 'import uv'")
        assert await output(sandbox, "pip install -q uv && uv sync") == f"{sandbox.paths.home}/.venv"
