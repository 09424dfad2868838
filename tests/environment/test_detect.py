import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.environment import Environment
from orchestra.core.errors import UsageError
from orchestra.environment.detect import detect
from orchestra.environment.image import own_dockerfile
from orchestra.environment.languages import node, python_version
from orchestra.environment.languages.language import Language, Toolchain
from orchestra.environment.languages.registry import LANGUAGES
from tests.environment.kit import Tree, resolve

PYTEST = "python -m pytest -q"
ENSURE_PYTEST = "python -c 'import pytest' 2>/dev/null || pip install pytest"
PACKAGE = '[build-system]\nrequires = ["hatchling"]\n[project]\nname = "app"\n'
EXTRAS = '[project.optional-dependencies]\ndocs = ["sphinx"]\ntest = ["pytest"]\n'
TEST = {"tests/test_app.py": "def test_app(): ...\n"}
UNITTEST = "import unittest\nclass AppTest(unittest.TestCase):\n    def test_app(self): ...\n"


def package(**settings):
    return json.dumps({"scripts": {"test": "node --test"}, **settings}, indent=2)


WORKSPACE = {
    "package.json": package(scripts={}, workspaces=["packages/*"]),
    "packages/a/package.json": package(),
}
PROJECTS = {
    "nothing": ({"README.md": "Hello\n"}, [], []),
    "pip with extras": ({"pyproject.toml": PACKAGE + EXTRAS, **TEST}, ["pip install -e '.[test]'"], [PYTEST]),
    "pip with groups": (
        {
            "pyproject.toml": PACKAGE + '[dependency-groups]\ndev = [{include-group = "a"}, "pytest>=8"]\n'
            'a = ["six", {include-group = "dev"}]\n',
            **TEST,
        },
        ["pip install -e . 'pytest>=8' six"],
        [PYTEST],
    ),
    "an application that is no package": (
        {"pyproject.toml": '[project]\nname = "app"\ndependencies = ["flask"]\n' + EXTRAS, **TEST},
        ["pip install flask pytest"],
        [PYTEST],
    ),
    "setup.py": (
        {"setup.py": 'setup(extras_require={"testing": ["pytest"]})\n', **TEST},
        ["pip install -e '.[testing]'"],
        [PYTEST],
    ),
    "setup.cfg": (
        {"setup.py": "setup()\n", "setup.cfg": "[options.extras_require]\ntests =\n  pytest\n", **TEST},
        ["pip install -e '.[tests]'"],
        [PYTEST],
    ),
    "requirements": (
        {
            "requirements.txt": "flask\n",
            "requirements-dev.txt": "pytest\n",
            "requirements-docs.txt": "a\n",
            **TEST,
        },
        ["pip install -r requirements.txt -r requirements-dev.txt"],
        [PYTEST],
    ),
    "a requirements folder": (
        {"requirements/base.txt": "flask\n", "requirements/test.txt": "pytest\n", **TEST},
        ["pip install -r requirements/base.txt -r requirements/test.txt"],
        [PYTEST],
    ),
    "only tests": (TEST, [ENSURE_PYTEST], [PYTEST]),
    "only tool settings": ({"pyproject.toml": "[tool.ruff]\n", **TEST}, [ENSURE_PYTEST], [PYTEST]),
    "a plugin is not pytest": (
        {"setup.py": 'setup(setup_requires=["pytest-runner"])\n', **TEST},
        ["pip install -e .", ENSURE_PYTEST],
        [PYTEST],
    ),
    "unittest": ({"test_app.py": UNITTEST}, [], ["python -m unittest"]),
    "unittest in a plain folder": (
        {"tests/test_app.py": UNITTEST},
        [],
        ["python -m unittest discover -s tests"],
    ),
    "tests that unittest would miss": (
        {"a/test_a.py": UNITTEST, "b/test_b.py": UNITTEST},
        [ENSURE_PYTEST],
        [PYTEST],
    ),
    "uv": (
        {
            "uv.lock": "",
            "pyproject.toml": PACKAGE + '[dependency-groups]\ndev = ["ruff"]\ntests = ["pytest"]\n',
            **TEST,
        },
        ["uv sync --frozen --group tests"],
        [PYTEST],
    ),
    "a uv workspace": (
        {"uv.lock": "", "pyproject.toml": PACKAGE + EXTRAS + "[tool.uv.workspace]\nmembers = []\n", **TEST},
        ["uv sync --frozen --all-packages --extra test"],
        [PYTEST],
    ),
    "Poetry": (
        {
            "pyproject.toml": '[tool.poetry]\nname = "my-app"\n[tool.poetry.group.test]\noptional = true\n'
            'dependencies = {pytest = "*"}\n',
            "src/my_app/__init__.py": "",
            **TEST,
        },
        ["poetry install --with test"],
        [PYTEST],
    ),
    "Poetry with no package": (
        {"pyproject.toml": '[tool.poetry]\nname = "app"\n'},
        ["poetry install --no-root"],
        [],
    ),
    "Django": (
        {"manage.py": "", "requirements.txt": "django\n"},
        ["pip install -r requirements.txt"],
        ["python manage.py test --noinput"],
    ),
    "Django with pytest": (
        {"manage.py": "", "requirements.txt": "pytest-django\n", **TEST},
        ["pip install -r requirements.txt"],
        [PYTEST],
    ),
    "npm": ({"package.json": package(), "package-lock.json": ""}, ["npm ci"], ["npm test"]),
    "npm's placeholder script": (
        {"package.json": package(scripts={"test": 'echo "Error: no test specified" && exit 1'})},
        ["npm install --no-package-lock"],
        [],
    ),
    "an npm workspace": (
        {**WORKSPACE, "package-lock.json": ""},
        ["npm ci"],
        ["npm test --workspaces --if-present"],
    ),
    "a pnpm workspace": (
        {**WORKSPACE, "pnpm-lock.yaml": ""},
        ["pnpm install --frozen-lockfile"],
        ["pnpm --recursive --if-present run test"],
    ),
    "Yarn 1": (
        {"package.json": package(), "yarn.lock": ""},
        ["yarn install --frozen-lockfile"],
        ["yarn test"],
    ),
    "Yarn 4": (
        {"package.json": package(packageManager="yarn@4.5.0"), "yarn.lock": "", "package-lock.json": ""},
        ["yarn install --immutable"],
        ["yarn test"],
    ),
    "Go": ({"go.mod": "module a\n\ngo 1.22.1\n"}, ["go mod download"], ["go test ./..."]),
    "a Go workspace": (
        {"go.work": "go 1.22\n\nuse (\n\t./api\n\t./cli // the tool\n)\n"},
        ["go mod download"],
        ["go test ./api/... ./cli/..."],
    ),
    "a Rust workspace": (
        {"Cargo.toml": '[workspace]\nmembers = ["a"]\n'},
        ["cargo fetch"],
        ["cargo test --workspace"],
    ),
    "a formatter's package.json": (
        {"package.json": "{}", "pyproject.toml": PACKAGE + EXTRAS, **TEST},
        ["pip install -e '.[test]'"],
        [PYTEST],
    ),
    "two languages": (
        {"package.json": package(), "package-lock.json": "", "requirements.txt": "pytest\n", **TEST},
        ["npm ci", "pip install -r requirements.txt"],
        ["npm test", PYTEST],
    ),
}


@pytest.mark.parametrize(("files", "setup", "checks"), PROJECTS.values(), ids=PROJECTS)
def test_setup_and_checks(files, setup, checks):
    found = detect(Tree(files))
    assert (list(found.setup), list(found.checks)) == (setup, checks)
    assert all(found.reasons[key] for key in ("image", "setup", "checks"))


@pytest.mark.parametrize("files", [files for files, *_ in PROJECTS.values()], ids=PROJECTS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_mean_the_same(files, encoding):
    saved = {path: text.replace("\n", "\r\n").encode(encoding) for path, text in files.items()}
    assert detect(Tree(saved)) == detect(Tree(files))


@pytest.mark.parametrize(
    ("files", "image"),
    [
        ({"pyproject.toml": PACKAGE + 'requires-python = ">=3.9"'}, None),
        ({"pyproject.toml": PACKAGE + 'requires-python = ">=3.13.2"'}, "python:3.13"),
        ({"pyproject.toml": PACKAGE + 'requires-python = ">=3.8,<3.11"'}, "python:3.10"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\npython = "~3.11"'}, "python:3.11"),
        ({"pyproject.toml": PACKAGE, ".python-version": "# pinned\n3.11.4\n"}, "python:3.11"),
        ({"setup.py": "setup(python_requires='>=3.13', name='a')"}, "python:3.13"),
        ({"package.json": package()}, "node:22"),
        ({"package.json": package(), ".nvmrc": "v20.11.1\n"}, "node:20.11.1"),
        ({"package.json": package(), ".nvmrc": "lts/Hydrogen"}, "node:18"),
        ({"package.json": package(), ".tool-versions": "ruby 3.3\nnodejs 18.19.0"}, "node:18.19.0"),
        ({"package.json": package(engines={"node": "^18.17 || ^20"})}, "node:20"),
        ({"go.mod": "go 1.18\n"}, "golang:1"),
        ({"go.mod": "go 1.9\n"}, "golang:1"),
        ({"go.mod": "go 1.21\ntoolchain go1.23.4\n"}, "golang:1.23"),
        ({"Cargo.toml": "", "rust-toolchain.toml": '[toolchain]\nchannel = "1.80.1"'}, "rust:1.80.1"),
        ({"Cargo.toml": "", "rust-toolchain": "nightly\n"}, "rust:1"),
    ],
)
def test_the_pinned_version_chooses_the_image(files, image):
    assert detect(Tree(files)).image == image


def test_the_own_image_has_the_python_that_detection_counts_on():
    assert f"BASE_IMAGE=python:{python_version.OWN_VERSION}-".encode() in own_dockerfile()


def test_a_base_image_stands_in_for_a_language_image(monkeypatch):
    monkeypatch.setenv("ORCHESTRA_BASE_IMAGE", "company/base")
    found = detect(Tree({"Cargo.toml": ""}))
    assert (found.image, found.programs) == (None, ("cargo",))
    assert "company/base" in found.reasons["image"] and "instead of rust:1" in found.reasons["image"]


def test_a_devcontainer_with_comments():
    text = '// Ours\n{"image": "example.com/a//b:1", /* pinned */ "remoteEnv": {"K": "${localEnv:K}"},}'
    found = detect(Tree({".devcontainer/devcontainer.json": text, "package.json": package()}))
    assert (found.image, found.dockerfile, found.env) == ("example.com/a//b:1", None, {})


def test_a_devcontainer_that_builds():
    build = {
        "dockerfile": "Dockerfile",
        "context": "..",
        "target": "dev",
        "args": {"A": "1", "B": "${localEnv:B}"},
    }
    files = Tree(
        {".devcontainer/devcontainer.json": json.dumps({"build": build}), ".devcontainer/Dockerfile": ""}
    )
    found = resolve(files)
    assert (found.dockerfile, found.build_context) == ("./.devcontainer/Dockerfile", ".")
    assert (found.build_args, found.build_target, found.trusted) == ({"A": "1"}, "dev", False)
    assert resolve(files, image="python:3.12").build_args == {}


@pytest.mark.parametrize(
    ("image", "dockerfile", "foreign"),
    [
        *((path, True, False) for path in ("Dockerfile", "ci/Dockerfile.test", "./recipe", "a/b.dockerfile")),
        *((name, False, False) for name in ("python:3.12", "mcr.microsoft.com/devcontainers/go:1", None)),
        *((name, False, True) for name in ("docker/dockerfile", "ghcr.io/a/b:Dockerfile", "library/a/b")),
    ],
)
def test_what_an_image_setting_is(image, dockerfile, foreign):
    environment = Environment(image)
    assert (bool(environment.dockerfile), bool(environment.foreign_image)) == (dockerfile, foreign)


def test_settings_win_and_an_empty_list_is_a_setting():
    files = Tree({"pyproject.toml": PACKAGE + EXTRAS, "ci/deps.sh": "", **TEST})
    chosen = resolve(files, setup=["sh ./ci/deps.sh"], checks=[], services=["redis"], env={"A": "b"})
    assert (chosen.setup, chosen.checks) == (("sh ./ci/deps.sh",), ())
    assert chosen.env == {"REDIS_URL": "redis://127.0.0.1:6379/0", "A": "b"}
    assert chosen.dependency_files == ("ci/deps.sh", "pyproject.toml")
    assert chosen.reasons["setup"] == "set in the settings" != chosen.reasons["image"]


def test_every_bad_setting_is_listed():
    with pytest.raises(UsageError) as raised:
        resolve(Tree(), image="ci/Dockerfile", packages=["gcc", "a b", "--yes"])
    assert len(raised.value.problems) == 3 and "not in the repository" in str(raised.value)
    with pytest.raises(UsageError, match="not an image's name"):
        resolve(Tree(), image="python 3")


def test_a_broken_file_is_named_with_its_line():
    found = detect(Tree({"pyproject.toml": "[project]\nname = \n", **TEST}))
    assert "pyproject.toml could not be read" in found.reasons["setup"] and "line 2" in found.reasons["setup"]
    assert found.checks == (PYTEST,)


@pytest.mark.parametrize(
    ("allows", "wanted", "accepted", "refused"),
    [
        (python_version.allows, "^3.13", "3.14", "3.12"),
        (python_version.allows, "~2.7 || >=3.9 <3.12", "3.11", "3.12"),
        (python_version.allows, "3.11.*", "3.11", "3.12"),
        (node.allows, ">=18 <22", 20, 22),
        (node.allows, "16 - 20", 20, 22),
        (node.allows, "20.x", 20, 22),
        (node.allows, ">= 24.1.0", 24, 22),
    ],
)
def test_version_ranges(allows, wanted, accepted, refused):
    assert allows(wanted, accepted) and not allows(wanted, refused)


KEYS = st.sampled_from(
    [
        "project",
        "tool",
        "poetry",
        "uv",
        "group",
        "dependency-groups",
        "optional-dependencies",
        "dependencies",
        "test",
        "dev",
        "name",
        "scripts",
        "requires-python",
        "engines",
        "node",
        "volta",
        "packageManager",
        "workspaces",
        "build",
        "dockerfile",
        "args",
        "image",
    ]
)
DATA = st.recursive(
    st.text("a3.<^ |", max_size=6) | st.integers(0, 9) | st.booleans(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


@given(
    st.dictionaries(KEYS, DATA),
    st.sampled_from(["uv.lock", "poetry.lock", "setup.cfg", ".nvmrc"]),
    st.binary(),
)
def test_no_content_breaks_detection(data, other, noise):
    pyproject = "".join(f"{key} = {toml(value)}\n" for key, value in data.items())
    files = dict.fromkeys(["package.json", ".devcontainer.json"], json.dumps(data))
    found = detect(Tree({**files, "pyproject.toml": pyproject, other: noise, **TEST}))
    assert PYTEST in found.checks


def test_a_language_is_one_record_in_the_table():
    def detect_zig(project):
        if project.present("build.zig"):
            return Toolchain((), "build.zig", ("zig build test",), "build.zig", ("build.zig",), program="zig")
        return None

    files = Tree({"build.zig": ""})
    assert detect(files).checks == ()
    LANGUAGES.append(Language(name="Zig", detect=detect_zig, sources=r".*\.zig", index="zig"))
    try:
        found = detect(files)
    finally:
        LANGUAGES.pop()
    assert (found.checks, found.programs, found.indexes) == (("zig build test",), ("zig",), ("zig",))
