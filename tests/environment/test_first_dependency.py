"""A change adds a dependency to a project whose setup has never used a package index."""

import io
import json
import zipfile

import pytest

from orchestra.core.errors import SetupFailed
from orchestra.environment.detect import setup_after_change
from orchestra.environment.network import host_network
from orchestra.workspace.network_policy import NetworkAccess
from orchestra.workspace.snapshots import prune
from tests.environment.kit import Tree, resolve
from tests.support.docker import base_image
from tests.support.needs import program
from tests.support.puppet import FINISH, Puppet, use
from tests.support.repos import make_repo
from tests.support.workspaces import Project

PYTHON = {"calc.py": "", "test_calc.py": "import unittest\n"}
APPLICATION = '[project]\nname = "calc"\nversion = "1"\ndependencies = [{}]\n'
NODE = {"package.json": json.dumps({"scripts": {"test": "node index.js"}}), "index.js": ""}
GO = {"go.mod": "module calc\n\ngo 1.21\n", "main.go": "package main\n\nfunc main() {}\n"}
RUST = {"Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\n\n[dependencies]\n', "src/lib.rs": ""}
PYPI = {"pypi.org", "files.pythonhosted.org"}


@pytest.fixture
async def project(tmp_path, home):
    opened = []

    def open_project(files, kind, network="setup", env=None):
        environment = resolve(
            Tree(files), image=base_image() if kind == "docker" else None, env=env or {}, trusted=True
        )
        repo = make_repo(tmp_path / "repo", files)
        opened.append(Project(repo, home, kind=kind, pool={"network": network}, **vars(environment)))
        return opened[-1]

    yield open_project
    for each in opened:
        await each.pool.close()
    prune(home, unused_days=0)


async def works_everywhere(run, adding, using):
    """In the team's sandbox, in the one that replaces it, and in the checks'."""
    assert (await run.main.run(using, timeout=120)).exit_code != 0
    await run.sh(f"{adding} && {using}")
    commit = await run.main.checkpoint()
    await run.main.close()
    await run.sh(using)
    await run.sh(using, run.pool.open("checks", commit, for_checks=True))
    assert run.noted("network_refused") == []


@pytest.mark.parametrize(
    ("base", "declaring"),
    [
        ({}, "echo six > requirements.txt"),
        ({"pyproject.toml": APPLICATION.format("")}, """sed -i 's/\\[\\]/["six"]/' pyproject.toml"""),
    ],
    ids=["no manifest", "no dependencies"],
)
async def test_python_in_docker_from_the_real_index(project, base, declaring):
    run = project(PYTHON | base, "docker")
    await works_everywhere(run, f"{declaring} && pip install six", "python -c 'import six'")


async def test_rust_from_the_real_index(project):
    program("cargo")
    run = project(RUST, "host")
    await works_everywhere(run, "cargo add itoa@1 && cargo fetch", "cargo tree --offline --invert itoa")


async def test_node_from_the_users_mirror(project, mirror, user_home, monkeypatch):
    program("npm")
    mirror.add_npm_package("gadget", {"index.js": ""})
    monkeypatch.setenv("npm_config_registry", f"{mirror.with_login}/npm/")
    await works_everywhere(project(NODE, "host"), "npm install gadget", "node -e 'require(\"gadget\")'")


async def test_go_from_the_users_mirror(project, mirror, user_home, monkeypatch):
    program("go")
    archive, module = io.BytesIO(), "gadget.example/gadget"
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr(f"{module}@v1.0.0/gadget.go", "package gadget\n")
    pages = {
        "info": b'{"Version": "v1.0.0"}',
        "mod": f"module {module}\n".encode(),
        "zip": archive.getvalue(),
    }
    mirror.pages |= {f"/go/{module}/@v/v1.0.0.{kind}": ("text/plain", data) for kind, data in pages.items()}
    monkeypatch.setenv("GOPROXY", f"{mirror.with_login}/go")
    monkeypatch.setenv("GOSUMDB", "off")
    run = project(GO, "host")
    # Where the mirror has no such module, `go get` would go on to try its host.
    adding = f"go mod edit -require {module}@v1.0.0 && go mod download {module}"
    await works_everywhere(run, adding, f"GOPROXY=off go list {module}")


async def test_with_no_network_the_index_is_refused(project):
    run = project(PYTHON | {"requirements.txt": ""}, "docker", network="none", env={"PIP_RETRIES": "0"})
    added = await run.main.run("echo six > requirements.txt; pip install six", timeout=120)
    assert added.exit_code != 0 and "may not reach" in run.main.take_notices()[0]
    with pytest.raises(SetupFailed, match="`network` setting"):
        await run.pool.open("checks", await run.main.checkpoint(), for_checks=True).start()


@pytest.mark.parametrize(
    ("files", "settings", "hosts"),
    [
        (PYTHON, {}, PYPI),
        ({"tool.py": ""}, {"checks": ["python tool.py"]}, PYPI),
        (PYTHON | {"requirements.txt": "", "package.json": "{}"}, {}, PYPI),
        (PYTHON, {"setup": ["make deps"]}, PYPI),
        (PYTHON, {"setup": []}, set()),
        (NODE, {}, {"registry.npmjs.org", "registry.yarnpkg.com"}),
        (GO, {}, {"proxy.golang.org", "sum.golang.org"}),
        (RUST, {}, {"index.crates.io", "static.crates.io"}),
        ({"README.md": ""}, {}, set()),
    ],
)
def test_only_the_projects_own_index_is_opened(user_home, files, settings, hosts):
    indexes = resolve(Tree(files), **settings).indexes
    policy = NetworkAccess("setup", (), host_network(), indexes).after_setup(())
    assert (policy.hosts, policy.private) == (hosts, {f"{host}:443" for host in hosts})
    assert not NetworkAccess("none", (), host_network(), indexes).after_setup(()).hosts


def test_a_mirror_takes_the_place_of_the_index(user_home, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://mirror.example/simple")
    monkeypatch.setenv("npm_config_registry", "https://npm.example/")
    assert host_network().index_hosts(["pypi"]) == {"mirror.example"}


@pytest.mark.parametrize(
    ("base", "change", "setup"),
    [
        (PYTHON, {"more.py": ""}, None),
        (PYTHON, NODE, None),
        (PYTHON, {"pyproject.toml": APPLICATION.format('"six"')}, ("pip install six",)),
        (NODE, {"package-lock.json": "{}"}, ("npm ci",)),
        ({"index.js": ""}, NODE, ("! command -v npm >/dev/null || npm install --no-package-lock",)),
    ],
)
def test_a_change_gets_the_setup_that_its_files_call_for(base, change, setup):
    assert setup_after_change(resolve(Tree(base)), Tree(base | change), change) == setup


async def test_a_whole_run_that_adds_the_first_dependency_is_verified(tmp_path, home):
    test = "import unittest\n\nimport calc\n\n\nclass Calc(unittest.TestCase):\n    def test_text(self):\n"
    repo = make_repo(tmp_path / "repo", {"calc.py": "", "test_calc.py": f"{test}        assert calc\n"})
    files = {
        "requirements.txt": "six\n",
        "calc.py": "from six import ensure_text as text\n",
        "test_bytes.py": f"{test}        self.assertEqual(calc.text(b'a'), 'a')\n",
    }
    writes = [use("write_file", path=path, content=content) for path, content in files.items()]
    team = Puppet([*writes, FINISH], FINISH)
    settings = {"sandbox": "docker", "image": base_image(), "setup": None, "checks": None}
    _, result = await team.run(repo, agents=[{"id": "lead"}], **settings)
    prune(home, unused_days=0)
    assert (result.status, result.verified) == ("succeeded", True)
