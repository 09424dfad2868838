"""Several projects in one repository, and which version of a language each gets."""

import json
import subprocess

import pytest

from orchestra.core.environment import Linter
from orchestra.environment.detect import BASE_IMAGE_VARIABLE, detect, recipes, setup_after_change
from orchestra.environment.languages.language import Language, Toolchain
from orchestra.environment.layout import MAX_PROJECTS, Part
from orchestra.environment.project import Project
from tests.environment.kit import Tree

NODE = {"package.json": json.dumps({"scripts": {"test": "node --test"}}), "package-lock.json": "{}"}
GO = {"go.mod": "module app\n", "app_test.go": ""}
PYTHON = {"pyproject.toml": '[project]\nname = "app"\n', "uv.lock": "", "tests/test_a.py": "import pytest\n"}


@pytest.fixture(autouse=True)
def no_base_image(monkeypatch):
    monkeypatch.delenv(BASE_IMAGE_VARIABLE, raising=False)


def under(folder, files):
    return {f"{folder}/{path}": text for path, text in files.items()}


def test_each_project_gets_its_setup_and_checks():
    found = detect(Tree(under("backend", GO) | under("web app", NODE)))
    assert found.setup == ("cd backend && go mod download", "cd 'web app' && npm ci")
    assert found.checks == ("cd backend && go test ./...", "cd 'web app' && npm test")
    assert {"backend/go.mod", "web app/package-lock.json"} <= set(found.dependency_files)
    assert found.origins["cd backend && go test ./..."] == "backend/: go.mod"


@pytest.mark.parametrize(
    ("folder", "is_project"),
    [
        *((name, True) for name in ("web", "services/web", "docserver")),
        *(
            (name, False)
            for name in ("examples/web", "docs", "tests/app", "vendor/x", ".github/x", "a/b/c/d")
        ),
    ],
)
def test_which_folders_hold_projects(folder, is_project):
    assert (len(detect(Tree(GO | under(folder, NODE))).checks) == 2) == is_project


def test_a_root_project_covers_its_subfolders_only_if_it_has_tests():
    assert detect(Tree(NODE | under("web", NODE))).checks == ("npm test",)
    assert detect(Tree({"package.json": "{}"} | under("web", NODE))).checks == ("cd web && npm test",)


def test_the_members_of_a_bun_workspace_are_not_node_projects():
    root = {
        "package.json": json.dumps({"workspaces": ["web"], "scripts": {"test": "bun test"}}),
        "bun.lock": "",
    }
    assert detect(Tree(root | {"web/package.json": NODE["package.json"]})).programs == ("bun",)


def test_the_number_of_projects_is_limited():
    files = {path: text for n in range(40) for path, text in under(f"app{n}", GO).items()}
    assert len(detect(Tree(files)).checks) == MAX_PROJECTS


def test_one_project_alone_is_the_last_resort():
    found = recipes(Tree(under("backend", GO) | under("web", NODE)))
    assert [len(recipe.checks) for recipe in found] == [2, 1, 1]
    assert found[1].checks == ("cd backend && go test ./...",)


def test_a_change_in_a_subfolder_sets_up_again():
    files = Tree(under("backend", GO) | under("web", NODE))
    assert setup_after_change(detect(files), files, ["web/index.js"]) is None
    assert "cd web && npm ci" in setup_after_change(detect(files), files, ["web/package.json"])


def test_a_formatter_in_a_subfolder_finds_the_files_that_are_named_from_the_root(tmp_path):
    (tmp_path / "apps/web").mkdir(parents=True)
    (tmp_path / "apps/web/a b.js").write_text("code")
    (tmp_path / "apps/web/settings").write_text("own ")
    toolchain = Toolchain((), "", (), "", (), linters=(Linter("", formats={"*.js": "cat settings"}),))
    language = Language(name="Any", detect=lambda project: None, sources="", index="any")
    [linter] = Part(language, Project(Tree()).within("apps/web"), toolchain).from_root().linters
    command = linter.formats["apps/web/*.js"] + " './apps/web/a b.js'"
    assert subprocess.check_output(command, shell=True, cwd=tmp_path) == b"own code"


def container(**settings):
    return {".devcontainer/devcontainer.json": json.dumps(settings)}


OLD = "mcr.microsoft.com/devcontainers/javascript-node:1-18-bullseye"
BARE = {
    "image": "mcr.microsoft.com/devcontainers/base:ubuntu",
    "features": {"ghcr.io/devcontainers/features/node:1": {"version": "20"}},
}
BUILT = container(build={"dockerfile": "Dockerfile"})


@pytest.mark.parametrize(
    ("files", "image"),
    [
        (container(image=OLD), OLD),
        (container(image=OLD) | {".nvmrc": "18.20.1"}, OLD),
        (container(image=OLD) | {".nvmrc": "v24"}, "node:24"),
        (BUILT | {".devcontainer/Dockerfile": "FROM node:16\n", ".nvmrc": "24"}, "node:24"),
        (BUILT | {".devcontainer/Dockerfile": "FROM debian\n", ".nvmrc": "24"}, "./.devcontainer/Dockerfile"),
        (container(**BARE), "node:20"),
        (container(**BARE) | {".nvmrc": "24"}, "node:24"),
        ({"mise.toml": '[tools]\nnode = { version = "20" }\n'}, "node:20"),
    ],
)
def test_which_version_wins(files, image):
    assert detect(Tree(NODE | files)).image == image


def test_a_subfolder_takes_the_roots_pin():
    assert detect(Tree({".tool-versions": "nodejs 20.1.0\n"} | under("web", NODE))).image == "node:20.1.0"


def test_a_feature_adds_a_toolchain_that_no_manifest_names():
    assert detect(Tree(GO | container(**BARE))).programs == ("go", "npm")


def test_two_python_projects_keep_each_others_packages():
    assert "--inexact" not in detect(Tree(under("api", PYTHON))).setup[0]
    found = detect(Tree(under("api", PYTHON) | under("worker", PYTHON)))
    syncs = [command.removesuffix(" --frozen") for command in found.setup if "uv sync" in command]
    assert syncs == ["cd api && uv sync --inexact", "cd worker && uv sync --inexact"]
