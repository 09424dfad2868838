"""Recipes from CI jobs, task runners and files for agents."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.environment import Linter, Service
from orchestra.environment.ci.candidates import MAX_RECIPES
from orchestra.environment.ci.job import MAX_WORK
from orchestra.environment.detect import BASE_IMAGE_VARIABLE, detect, recipes
from orchestra.environment.settings import EnvironmentSettings
from tests.environment.kit import Tree

CI = ".github/workflows/ci.yml"
GO = {"go.mod": "module app\n"}
PYTHON = {"requirements.txt": "pytest\n", "tests/test_a.py": "def test_a(): ...\n"}
WORKFLOW = """\
on: [push, pull_request]
env: {CI: "true", MODE: fast, API_KEY: "${{ secrets.API_KEY }}"}
jobs:
  nightly:
    runs-on: ubuntu-latest
    steps: [{run: go test -tags nightly ./...}]
  test:
    runs-on: ${{ matrix.os }}
    strategy:
      matrix: {os: [windows-latest, ubuntu-latest], go: [1.22, 1.23, tip]}
    defaults: {run: {working-directory: server}}
    services:
      db: {image: "postgres:16", env: {POSTGRES_PASSWORD: pw}, ports: ["5433:5432"]}
      other: {image: ghcr.io/someone/postgres}
    steps:
      - uses: ./.github/actions/prepare
        with: {version: "${{ matrix.go }}"}
      - run: go test -tags windows ./...
        if: runner.os == 'Windows'
      - run: go test -race -coverprofile=c.out ./...
        env: {DB_URL: "postgres://postgres:pw@localhost:5433/postgres"}
      - run: bash <(curl -s https://codecov.io/bash)
"""
ACTION = """\
inputs: {version: {default: "1.20"}}
runs:
  using: composite
  steps:
    - uses: actions/setup-go@v5
      with: {go-version: "${{ inputs.version }}"}
    - {run: sudo apt-get update && sudo apt-get install -y libvips-dev, shell: bash}
"""
SERVER = {"server/go.mod": "module app\n", CI: WORKFLOW, ".github/actions/prepare/action.yml": ACTION}


@pytest.fixture(autouse=True)
def no_base_image(monkeypatch):
    monkeypatch.delenv(BASE_IMAGE_VARIABLE, raising=False)


def workflow(*steps, path=CI, name="test", **settings):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return {path: json.dumps({"on": "push", "jobs": {name: {"steps": steps, **settings}}})}


def node(**scripts):
    return {"package.json": json.dumps({"scripts": {"test": "jest", **scripts}}), "package-lock.json": "{}"}


def first(files):
    return recipes(Tree(files))[0]


def everything(files):
    """All that any recipe would run or set."""
    return repr([(r.setup, r.checks, r.env, r.services, r.linters) for r in recipes(Tree(files))])


def test_a_github_job():
    told, equipped, plain = recipes(Tree(SERVER))
    assert told.checks == ("cd server && go test -race ./...",)
    assert (told.image, told.packages) == ("golang:1.23", ("libvips-dev",))
    assert told.services == (Service("postgres", "postgres:16", {"POSTGRES_PASSWORD": "pw"}),)
    assert told.env == {"MODE": "fast", "DB_URL": "postgres://postgres:pw@localhost:5432/postgres"}
    lines = [*told.checks, "libvips-dev", "postgres:16", "MODE"]
    assert {told.origins[line] for line in lines} == {f"{CI}, test"}
    assert (equipped.checks, equipped.services, equipped.env) == (plain.checks, told.services, told.env)
    assert replace(plain, origins={}) == replace(detect(Tree(SERVER)), origins={})
    assert [recipe.setup_is_detected for recipe in (told, equipped, plain)] == [False, False, True]


def test_a_file_saved_on_windows_reads_the_same():
    saved = {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in SERVER.items()}
    assert recipes(Tree(saved)) == recipes(Tree(SERVER))


def test_a_pin_and_the_base_image_beat_the_jobs_version(monkeypatch):
    files = node() | workflow({"uses": "actions/setup-node@v4", "with": {"node-version": "20.x"}}, "npm test")
    assert (first(files).image, first(files | {".nvmrc": "24"}).image) == ("node:20", "node:24")
    monkeypatch.setenv(BASE_IMAGE_VARIABLE, "base:1")
    assert first(files).image is None


def test_a_gitlab_job():
    pipeline = """\
include: [{local: /ci/*.yml}, {template: Remote.yml}]
variables: {POSTGRES_PASSWORD: pw, URL: "postgres://postgres:$POSTGRES_PASSWORD@db/app", DB_HOST: db}
default: {image: "golang:$GO_VERSION"}
ship: {environment: production, script: [go test -tags ship ./...]}
unit:
  extends: .database
  parallel: {matrix: [{GO_VERSION: ["1.22", "1.23"]}]}
  before_script: [!reference [.enter, script]]
  script: [go test -short ./...]
"""
    shared = ".database: {services: [{name: 'postgres:16', alias: db}]}\n.enter: {script: [cd server]}\n"
    told = first({"server/go.mod": "module app\n", ".gitlab-ci.yml": pipeline, "ci/shared.yml": shared})
    assert (told.image, told.checks) == ("golang:1.23", ("cd server && go test -short ./...",))
    assert told.services == (Service("postgres", "postgres:16", {"POSTGRES_PASSWORD": "pw"}),)
    assert (told.env["URL"], told.env["DB_HOST"]) == ("postgres://postgres:pw@127.0.0.1/app", "127.0.0.1")


MARK = "go test -tags mark ./..."
SECRET = "${{ secrets.KEY }}"


@pytest.mark.parametrize(
    ("taken", "refused"),
    [
        (workflow({"run": MARK, "env": {"A": "b"}}), workflow({"run": MARK, "env": {"A": SECRET}})),
        (workflow(f"{MARK} $A", env={"A": "b"}), workflow(f"{MARK} $A", env={"A": SECRET})),
        (workflow(f"A=b {MARK}"), workflow(f"A={SECRET} {MARK}")),
        (workflow(MARK, environment="test"), workflow(MARK, environment="production")),
        (workflow(MARK, **{"runs-on": "ubuntu-24.04"}), workflow(MARK, **{"runs-on": "macos-14"})),
        (
            workflow({"uses": "actions/checkout@v4"}, MARK),
            workflow({"uses": "actions/checkout@v4", "with": {"repository": "some/other"}}, MARK),
        ),
        (
            workflow({"run": MARK, "if": "github.event_name == 'pull_request'"}),
            workflow({"run": MARK, "if": "github.ref == 'refs/heads/main'"}),
        ),
        (workflow("go test ./...", env={"A": "mark"}), workflow("go test ./...", env={"A_TOKEN": "mark"})),
        (
            {"pom.xml": "<project/>"} | workflow("mvn verify -Pmark"),
            {"pom.xml": "<project/>"} | workflow("mvn verify deploy -Pmark"),
        ),
        (
            node(build="tsc") | workflow("npm run build -- mark", "npm test"),
            node(build="npm run ship", ship="npm publish") | workflow("npm run build -- mark", "npm test"),
        ),
        (
            {"Makefile": "test:\n\t./prepare\n\t./check\n"} | workflow("make test A=mark"),
            {"Makefile": "test:\n\t./check\n\t./upload\n"} | workflow("make test A=mark"),
        ),
        (
            PYTHON | workflow("pip install -i https://host/mark a", "pytest"),
            PYTHON | workflow("pip install -i https://me:pw@host/mark a", "pytest"),
        ),
    ],
)
def test_what_deploys_or_needs_a_secret_is_never_taken(taken, refused):
    assert "mark" in everything(GO | taken)
    assert "mark" not in everything(GO | refused)


def test_a_build_is_part_of_the_check_so_that_it_is_never_stale():
    told = first(node(build="tsc") | workflow("npm ci", "npm run build", "npm test", "npm publish"))
    assert (told.setup, told.checks) == (("npm ci",), ("npm run build && npm test",))


@pytest.mark.parametrize(
    ("steps", "setup", "check"),
    [
        (
            ["python3 -m pip install -U pip\npip install '.[all]'", "coverage run -m pytest -m 'not slow'"],
            ("pip install -e '.[all]'",),
            "python -m pytest -m 'not slow'",
        ),
        (
            ["uv run --locked --group ci pytest --cov app --cov-report=xml -k fast"],
            ("uv sync --frozen --inexact --group ci",),
            "pytest -k fast",
        ),
        (
            ["python -m pip --quiet --no-cache-dir install . pytest", "poetry -n run pytest -k fast"],
            ("pip install -e . pytest",),
            "pytest -k fast",
        ),
        (
            ["pipx install poetry", "poetry install", "poetry run ./manage.py test -v 2 --settings=ci"],
            ("poetry install",),
            "python manage.py test -v 2 --settings=ci",
        ),
    ],
)
def test_python_commands_suit_the_sandbox(steps, setup, check):
    told = first(PYTHON | {"uv.lock": ""} | workflow(*steps))
    assert (told.setup, told.checks) == (setup, (check,))


def test_a_job_that_only_calls_tox_gives_its_services_to_the_manifests():
    told = first(PYTHON | workflow({"uses": "supercharge/redis-github-action@1"}, "pip install tox", "tox"))
    assert (told.checks, told.services) == (detect(Tree(PYTHON)).checks, (Service("redis", "redis"),))


@pytest.mark.parametrize(
    "tasks",
    [
        {"Makefile": "PY ?= python3\ntest: clean\n\t@$(PY) -m pytest \\\n\t  -m 'not network' $(ARGS)\n"},
        {"justfile": "skip := 'network'\ntest *args:\n    python -m pytest -m 'not {{skip}}' {{ args }}\n"},
        {"mise.toml": "[tasks.test]\nrun = \"python -m pytest -m 'not network'\"\n"},
    ],
)
def test_a_simple_task_gives_the_runners_own_command(tasks):
    told = first(PYTHON | tasks)
    assert (told.setup, told.checks) == (detect(Tree(PYTHON)).setup, ("python -m pytest -m 'not network'",))
    assert told.origins[told.checks[0]] == f"{next(iter(tasks))}, test"


def test_a_task_that_does_more_is_called():
    makefile = {"Makefile": "test: data\n\tgo test ./...\ndata:\n\t./make-data\n"}
    assert [recipe.checks for recipe in recipes(Tree(GO | makefile))] == [("go test ./...",), ("make test",)]
    assert first(makefile).checks == ("make test",)


def test_lint_steps_of_any_job_become_linters():
    steps = ["pip install pylint==3.1 twine", "pylint app", "black .", "ruff check --fix ."]
    assert first(PYTHON | workflow(*steps, name="lint")).linters == (
        Linter("pylint app", ("pip install pylint==3.1",)),
    )


INSTALL = "sudo apt-get install -y libxml2-dev && pip install -r dev.txt"


@pytest.mark.parametrize(
    "files",
    [
        workflow(INSTALL, path=".github/workflows/copilot-setup-steps.yml", name="copilot-setup-steps"),
        {
            ".cursor/environment.json": f'// Ours\n{{"install": "{INSTALL}", "start": "sudo service docker start"}}'
        },
    ],
)
def test_a_file_for_agents_gives_the_first_setup(files):
    for_agents, plain, *_ = recipes(Tree(PYTHON | files))
    assert (for_agents.source, for_agents.setup) == ("agent files", ("pip install -r dev.txt",))
    assert (for_agents.packages, for_agents.checks) == (("libxml2-dev",), plain.checks)


KEYS = (
    "on jobs steps run uses with env if strategy matrix include exclude services image ports container defaults "
    "script extends variables parallel default name alias test inputs runs"
)
TEXTS = [
    "go test ./...",
    "make test",
    "postgres:16",
    "test",
    "${{ matrix.name }}",
    "./",
    "$A",
    "",
    "\0",
    "5:6",
]
SETTINGS = st.recursive(
    st.none() | st.booleans() | st.sampled_from(TEXTS),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=12,
)
MAPPINGS = st.dictionaries(st.sampled_from(KEYS.split()), SETTINGS, max_size=4)


@given(MAPPINGS, MAPPINGS)
def test_no_content_breaks_the_recipes(job, step):
    github = {"on": "push", "jobs": {"test": {"steps": [step, {"run": MARK}], **job}}, **step}
    gitlab = {"test": {"script": MARK, **job}, **step}
    files = Tree(GO | {CI: json.dumps(github), ".gitlab-ci.yml": json.dumps(gitlab)})
    found = recipes(files)
    assert len(found) <= MAX_RECIPES
    assert sum(recipe.setup_is_detected for recipe in found) == 1
    for recipe in found:
        assert not EnvironmentSettings().applied_to(recipe, files).trusted


def test_files_that_call_each_other_are_read_only_so_far():
    class Counting(Tree):
        bytes_read = 0

        def read(self, path):
            self.bytes_read += len(self.files[path])
            return super().read(path)

    job = {"steps": [{"uses": "./big"}] * 50}
    files = Counting(GO | {CI: json.dumps({"jobs": {"a": job, "b": job}}), "big/action.yml": "#" * 500_000})
    assert recipes(files)[0].checks == ("go test ./...",)
    assert MAX_WORK < files.bytes_read < 2 * MAX_WORK


def test_a_script_that_needs_root_gives_its_packages_and_installs():
    script = 'cd "$(dirname "$0")/.."\nsudo apt-get install ffmpeg\ncurl example.com | sh\npip install -r dev.txt\n'
    files = {
        ".cursor/environment.json": '{"install": "bash .cursor/install.sh"}',
        ".cursor/install.sh": script,
    }
    for_agents = first(PYTHON | files)
    assert (for_agents.setup, for_agents.packages) == (("pip install -r dev.txt",), ("ffmpeg",))


def test_a_workflow_that_cannot_be_read_is_named():
    assert f"{CI} could not be read" in first(GO | {CI: "jobs:\n\ttest:\n"}).reasons["setup"]


@pytest.mark.parametrize(
    ("name", "check"), [("continuous-integration", MARK), ("integration", "go test ./...")]
)
def test_only_an_ordinary_job_goes_before_the_manifests(name, check):
    assert first(GO | workflow(MARK, path=f".github/workflows/{name}.yml")).checks == (check,)
