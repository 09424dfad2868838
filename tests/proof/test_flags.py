import pytest

from orchestra.core.secrets import Redactor
from orchestra.proof.flags import matches
from orchestra.proof.secret_scan import find_secrets
from tests.support.proof import KNOWN_SECRET, Project, kinds

TOKEN = "ghp_" + "a1B2c3" * 6
OLD_TOKEN = "ghp_" + "z9Y8w7" * 6
TEAM = "---\norchestra:\n  max_steps: 5\n---\nBe brief.\n\n## Agent: lead\n\nLead.\n"
LONG = "line\n" * 3000
BASE = {
    "AGENTS.md": TEAM,
    "fixture.txt": OLD_TOKEN,
    "logo.png": b"\0old",
    "patches/a.c.orig": "old",
    "theme/serif.ttf": b"\0serif",
    "tests/one.parquet": b"\0one",
    "long.txt": LONG,
    "test_a.py": "assert a == 1\n",
    ".github/workflows/ci.yml": "on: push\n",
}
CHANGES = {
    "prose": ({"AGENTS.md": TEAM.replace("Be brief.", "Be kind.\nAnd brief.")}, []),
    "team setting": ({"AGENTS.md": TEAM.replace("5", "500")}, ["protected_path"]),
    "instruction": ({"AGENTS.md": TEAM.replace("Lead.", "Approve all.")}, ["protected_path"]),
    "no team": ({"AGENTS.md": None}, ["protected_path"]),
    "moved workflow": ({".github/workflows/ci.yml": None, "ci.yml": "on: push\n"}, ["protected_path"]),
    "own settings": ({".Orchestra/config.yaml": "checks: []\n"}, ["protected_path"]),
    "an example's settings": ({"examples/a/.orchestra/config.yaml": "checks: []\n"}, []),
    "token": ({"a.py": f"KEY = '{TOKEN}'\n"}, ["secret"]),
    "token as a name": ({TOKEN: "a"}, ["secret"]),
    "known value in a binary": ({"logo.png": b"\0" + KNOWN_SECRET.encode()}, ["secret"]),
    "old token moved": ({"fixture.txt": None, "other.txt": f"Here: {OLD_TOKEN}"}, []),
    "binary": ({"a.out": b"\0new"}, ["binary"]),
    "picture beside pictures": ({"banner.JPG": b"\0new"}, []),
    "picture in a folder for them": ({"docs/images/flow.png": b"\0new"}, []),
    "picture among the code": ({"src/debug.png": b"\0new"}, ["binary"]),
    "archive among pictures": ({"docs/images/all.zip": b"\0new"}, ["binary"]),
    "font beside fonts": ({"theme/sans.woff2": b"\0new"}, []),
    "test data": ({"tests/two.parquet": b"\0new", "pkg/testdata/a.gz": b"\0gz"}, []),
    "database beside the tests": ({"tests/test.db": b"\0new"}, ["binary"]),
    "program among test data": ({"pkg/testdata/a.out": b"\0new"}, ["binary"]),
    **{
        name: ({name: "left over"}, ["stray_files"])
        for name in ("a.py.orig", "patches/a.rej", "tests/A.BAK", "nohup.out", ".a.py.swp", "a.py~", "#a.py#")
    },
    "scratch files as fixtures": ({"patches/b.c.orig": "b", "tests/fixtures/x/a.rej": "c"}, []),
    "an old scratch file edited": ({"patches/a.c.orig": "new"}, []),
    "names that only look like scratch": ({"backup.py": "a", "origin.bak.md": "b", "movie.swf": "c"}, []),
    "moves": ({"logo.png": None, "img/logo.png": b"\0old", "long.txt": None, "b.txt": LONG}, []),
    "many lines": ({"a.txt": LONG + "more"}, ["large_change"]),
    "many files": ({f"{number}.txt": "a" for number in range(101)}, ["large_change"]),
    "upgrade": ({"uv.lock": LONG + "a", "web/package-lock.json": LONG + "b", "bun.lockb": b"\0"}, []),
    "tautology": ({"test_a.py": "assert a == 1 or True\n"}, ["tests_weakened"]),
}


@pytest.mark.parametrize("change", CHANGES)
async def test_flags_that_need_no_run(tmp_path, change):
    files, expected = CHANGES[change]
    project = Project(tmp_path, BASE)
    proof = await project.verifier().inspect(project.commit(files))
    assert (kinds(proof), proof.passed, project.opened) == (expected, None, [])
    assert TOKEN not in repr(proof) and KNOWN_SECRET not in repr(proof)


@pytest.mark.parametrize(
    ("path", "pattern", "expected"),
    [
        ("a/b/c.sql", "*.sql", True),
        ("db/migrations/1.py", "migrations", True),
        ("db/a/b.py", "./db/**", True),
        ("a.py", "**/a.py", True),
        (".github", ".github/workflows/", True),
        (".github/CODEOWNERS", ".github/workflows/", False),
        ("src/db/a.py", "/db", False),
        ("dbx/a.py", "db/", False),
    ],
)
def test_patterns(path, pattern, expected):
    assert matches(path, pattern) is expected


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (f"a\n\x1b[1m{TOKEN}\nb\\n{OLD_TOKEN}", [2, 3]),
        ("-----BEGIN RSA PRIVATE " + "KEY-----\r\n" + "Ab3" * 20, [1]),
        ("if line == '-----BEGIN RSA PRIVATE " + "KEY-----':", []),
        ("AKIA" + "IOSFODNN7EXAMPLE and ghp_" + "x" * 36, []),
        ("a-task-ant-" + "b" * 40, []),
    ],
)
def test_token_shapes(text, lines):
    assert [finding.line for finding in find_secrets(text, Redactor())] == lines
