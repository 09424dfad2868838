import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.environment.languages.python import detect_python, python_alternatives
from orchestra.environment.languages.python_tox import expand
from orchestra.environment.project import Project
from tests.environment.kit import Tree

PACKAGE = '[build-system]\nrequires = ["hatchling"]\n[project]\nname = "app"\n'
FILES = {"pyproject.toml": PACKAGE, "app/__init__.py": "", "tests/test_app.py": "def test_app(): ...\n"}
PYTEST = "python -m pytest -q"
DJANGO = """
[tox]
envlist = lint, py{311, 312}-dj{main,52}
[base]
deps = six
[testenv]
deps =
    {[base]deps}
    dj52: Django>=5.2,<5.3  # the long-term release
    djmain: https://example.com/main.tar.gz
    py311: old
    !py311-dj{42,52}: new
    -r{toxinidir}/more.txt
setenv =
    LEVEL = {env:LEVEL:2}
    TOKEN = {env:TOKEN}
    COVERAGE_FILE = .coverage.{envname}
commands =
    coverage run --source app -m django test \\
        --settings=tests.settings {posargs}
    coverage report
"""
NOX = """
import nox
open("ran", "w")
COMMON = ["six"]
def prepare(session, extra):
    session.install("-e", f".[{extra}]", *COMMON)
@nox.session
def docs(session):
    session.install("sphinx")
@nox.session(python=["3.12"], name="tests")
def anything(session):
    prepare(session, "fast")
    session.install("pytest")
    args = session.posargs or ["-m", "not network"]
    session.run("pytest", "--cov", "app", f"--html={session.name}", *args, env={"MODE": "test"})
"""
HATCH = """
[tool.hatch.envs.default]
dependencies = ["pytest"]
env-vars = {MODE = "test"}
[tool.hatch.envs.unit]
features = ["fast"]
extra-dependencies = ["six"]
scripts = {base = "pytest {args:tests}", test = ["base -x", "test"]}
"""
TOML = """
env_list = ["3.12"]
[env_run_base]
dependency_groups = ["qa"]
commands = [["pytest", "--basetemp={env_tmp_dir}", "-k", "not slow", {replace = "posargs", default = ["tests"]}]]
"""
PDM = '[tool.pdm.dev-dependencies]\ntest = ["pytest", "six"]\ndoc = ["furo"]\n'
SESSIONS = {
    "tox with factors": (
        {"tox.ini": DJANGO},
        "pip install -e . six 'Django>=5.2,<5.3' new -r more.txt",
        "LEVEL=2 python -m django test --settings=tests.settings",
    ),
    "tox in setup.cfg, in another folder": (
        {
            "setup.cfg": "[tox:tox]\n[testenv]\ndeps = pytest\nchangedir = tests\ncommands = pytest {toxinidir}/app"
        },
        "pip install -e . pytest",
        f"cd tests && {PYTEST} ../app",
    ),
    "tox.toml": (
        {
            "tox.toml": TOML,
            "pyproject.toml": PACKAGE + '[dependency-groups]\nqa = ["pytest>8"]\ntest = ["a"]',
        },
        "pip install -e . 'pytest>8'",
        f"{PYTEST} -k 'not slow' tests",
    ),
    "tox with a command that is no test runner": (
        {"tox.ini": "[testenv]\ndeps = pytest\ncommands = make all"},
        "pip install -e . pytest",
        PYTEST,
    ),
    "nox": (
        {"noxfile.py": NOX},
        "pip install -e '.[fast]' six pytest",
        f"MODE=test {PYTEST} -m 'not network'",
    ),
    "Hatch": (
        {"pyproject.toml": PACKAGE + HATCH},
        "pip install -e '.[fast]' pytest six",
        f"MODE=test {PYTEST} tests -x",
    ),
    "Hatch's own test environment": (
        {"hatch.toml": '[envs.hatch-test]\nextra-dependencies = ["six"]'},
        "pip install -e . pytest pytest-mock six",
        PYTEST,
    ),
    "PDM's groups": ({"pyproject.toml": PACKAGE + PDM}, "pip install -e . pytest six", PYTEST),
    "PDM's lock file and script": (
        {
            "pyproject.toml": PACKAGE + PDM + '[tool.pdm.scripts]\ntest.cmd = ["pytest", "tests"]',
            "pdm.lock": "",
        },
        "pdm sync -G test",
        f"{PYTEST} tests",
    ),
}


def project(files):
    return Project(Tree(FILES | files))


@pytest.mark.parametrize(("files", "setup", "check"), SESSIONS.values(), ids=SESSIONS)
def test_a_session_gives_the_setup_and_the_check(files, setup, check, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = detect_python(project(files))
    assert (found.setup, found.checks) == ((setup,), (check,))
    assert set(files) <= set(found.dependency_files) and not list(tmp_path.iterdir())
    saved = {path: text.replace("\n", "\r\n").encode("utf-8-sig") for path, text in files.items()}
    assert detect_python(project(saved)) == found


def test_a_list_of_environments_is_expanded():
    assert expand("py3{10-11}{,-a}\ndocs") == ["py310", "py310-a", "py311", "py311-a", "docs"]


@pytest.mark.parametrize(("dependency", "place"), [("six\n  {env:WHEEL}", 0), ("six", -1)])
def test_tox_itself_comes_first_only_for_what_cannot_be_read(dependency, place):
    others = python_alternatives(
        project({"tox.ini": f"[tox]\nenvlist = py37\n[testenv]\ndeps = {dependency}\ncommands = pytest"})
    )
    assert len(others) == 3 and others[place].setup == ("tox devenv --recreate -e py ~/.venv",)


@pytest.mark.parametrize(
    "files",
    [
        {"tox.ini": "[testenv]\ndeps = " + "{[testenv]deps}" * 9 + "\ncommands = pytest"},
        {"tox.ini": "[testenv]\nsetenv =\n A={env:B}\n B={env:A}\ncommands = pytest {env:A}"},
        {"tox.ini": "[tox]\nenvlist = " + "{a,b}" * 100 + "\n[testenv]\n"},
        {"noxfile.py": "@session\ndef test(s):\n" + "    test(s)\n" * 50},
        {"noxfile.py": "a = ['x']\n" + "a = [*a, *a]\n" * 100},
        {"noxfile.py": "(" * 1000},
        {"hatch.toml": '[envs.a]\ntemplate = "a"\nscripts = {x = ["y", "y"], y = ["x", "x"]}'},
    ],
)
def test_settings_that_refer_to_themselves_come_to_an_end(files):
    assert detect_python(project(files)).checks == (PYTEST,)


def test_only_a_project_with_no_lock_file_is_tried_with_older_releases():
    dated = 'uv pip install --exclude-newer "$(git log -1 --format=%cI)" -e .'
    assert python_alternatives(project({}))[0].setup[0] == dated
    assert python_alternatives(project({"uv.lock": ""}))[0].setup[0] == "pip install -e ."


PIECES = (
    "[testenv]\n|deps =|commands =|setenv =|\n |\n|{|}|:|'|-r|pytest |python |posargs|env:|py312|,|&&|-| "
)


@given(st.lists(st.sampled_from(PIECES.split("|"))).map("".join))
def test_no_tox_file_breaks_detection(text):
    found = detect_python(project({"tox.ini": f"[testenv]\ncommands = {text}"}))
    assert found.checks and all(command.isprintable() for command in found.setup + found.checks)


HOOKS = """
repos:
  - repo: https://github.com/astral-sh/ruff-pre-commit
    rev: 0c60c980e561ed3e73101667fe8365c609d19a43  # frozen: v0.15.9
    hooks:
      - id: ruff
        args: [--fix, '--select=E,F']
      - id: ruff-format
      # - id: black
  - repo: https://github.com/pycqa/flake8
    rev: "7.3.0"
    hooks:
      - id: flake8
        additional_dependencies:
          - flake8-bugbear
  - repo: local
    hooks:
      - id: types
        entry: uv run mypy app
      - id: spelling
        entry: ./spell.sh
"""


def linters(files):
    return {
        linter.command: (*linter.setup, *linter.formats.items())
        for linter in detect_python(project(files)).linters
    }


def test_hooks_become_linters_at_their_versions():
    lock = '[[package]]\nname = "mypy"\nversion = "1.9.0"\n'
    assert linters({".pre-commit-config.yaml": HOOKS, "uv.lock": lock}) == {
        "ruff check --no-fix --select=E,F": ("pip install ruff==0.15.9",),
        "ruff format --check": ("pip install ruff==0.15.9", ("*.py", "ruff format --force-exclude")),
        "flake8": ("pip install flake8==7.3.0 flake8-bugbear",),
        "mypy app": ("pip install mypy==1.9.0",),
        "SKIP=ruff,ruff-format,flake8,types pre-commit run --all-files": ("pre-commit install-hooks",),
    }


def test_only_the_projects_own_linters_are_used():
    assert linters({"requirements-lint.txt": "ruff==0.5.0\nblack\n"}) == {}
    files = {
        "requirements-lint.txt": "ruff==0.5.0\n",
        "pyproject.toml": PACKAGE + "[tool.ruff]\n[tool.mypy]\n",
    }
    assert linters(files) == {
        "ruff check --no-fix": ("pip install ruff==0.5.0",),
        "mypy app": ("pip install mypy",),
    }


def test_a_formatter_keeps_to_the_folders_and_options_of_its_session():
    tox = "[testenv:style]\ndeps = black<25\ncommands = black --check --diff -l 99 app"
    assert linters({"tox.ini": tox}) == {
        "black --check -l 99 app": ("pip install 'black<25'", ("app/*.py", "black -q -l 99"))
    }
