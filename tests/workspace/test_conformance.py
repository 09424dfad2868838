"""The in-memory workspace of the agents' tests behaves as the real one does."""

import random

import pytest

from orchestra.core.errors import ToolError
from tests.support import workspaces
from tests.support.memory_workspace import MemoryWorkspaces
from tests.support.repos import commit_files

PLAIN = ["app.py", "lib/util.py", "run.sh", "new.txt", "deep/er/new.txt"]
CONTENTS = [b"", b"one\n", b"new.txt\n", b"\r\n\0\xff"]


@pytest.fixture
def both(project, repo, monkeypatch):
    def open_both(**options):
        real = project(repo, **options)
        with monkeypatch.context() as patch:
            patch.setattr(workspaces, "SandboxWorkspaces", MemoryWorkspaces)
            return real, project(repo, **options)

    (repo / "run.sh").touch(mode=0o755)
    commit_files(repo, {})
    return open_both


async def observe(project, calls):
    """What each call returns, with trees in place of commits, whose ids hold the time."""
    workspace, checkpoints, seen = project.main, project.history, []
    heads = [workspace.head]
    for name, *arguments in calls:
        try:
            if name == "restore":
                result = await workspace.restore(heads[arguments[0] % len(heads)])
            elif name == "checkpoint":
                parent, result = workspace.head, await workspace.checkpoint()
                if result:
                    heads.append(result)
                    assert result == workspace.head and checkpoints.is_ancestor(parent, result)
                    result = checkpoints.tree(result)
            elif name in ("run", "run_check"):
                done = await getattr(workspace, name)(*arguments, timeout=60)
                result = done.exit_code, done.output
            elif name == "read":
                result = await workspace.read(arguments[0], limit=arguments[1])
            else:
                result = await getattr(workspace, name)(*arguments)
        except ToolError as error:
            result = str(error)
        seen.append((name, *arguments, result, checkpoints.tree(workspace.head), workspace.take_notices()))
    assert checkpoints.git("for-each-ref").text == ""
    return seen


def plain_calls(dice, count):
    for _ in range(count):
        yield dice.choice(
            [
                *[("write", dice.choice(PLAIN), dice.choice(CONTENTS))] * 4,
                *[("read", dice.choice(PLAIN), dice.choice([3, 100]))] * 4,
                *[("checkpoint",)] * 3,
                ("restore", dice.randrange(9)),
                dice.choice([("start",), ("close",)]),
            ]
        )


@pytest.mark.parametrize("seed", range(3))
async def test_plain_files_stay_in_memory_and_behave_the_same(both, seed):
    real, memory = both()
    calls = list(plain_calls(random.Random(seed), 40))
    assert await observe(memory, calls) == await observe(real, calls)
    assert memory.main.in_memory


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        ("run", "cat new.txt; rm app.py; test -x run.sh"),
        ("run_check", "cat new.txt; touch made"),
        ("read", "lib", 100),
        ("write", "lib", b"x"),
        ("write", "new.txt/inside", b"x"),
        ("write", "./app.py", b"x"),
        ("write", ".gitignore", b"new.txt\n"),
        ("write", "lib/__pycache__/util.pyc", b"x"),
    ],
    ids=lambda call: f"{call[0]} {call[1][:12]}",
)
async def test_anything_else_behaves_the_same_too(both, call):
    real, memory = both()
    calls = [("write", "new.txt", b"unsaved"), call, ("checkpoint",), *plain_calls(random.Random(0), 4)]
    assert await observe(memory, calls) == await observe(real, calls)


@pytest.mark.slow
@pytest.mark.parametrize("feature", ["link", "ignore rule", "setup"])
async def test_a_repository_that_it_cannot_imitate_behaves_the_same(both, repo, feature):
    if feature == "link":
        (repo / "new.txt").symlink_to("app.py")
    commit_files(repo, {".gitignore": "new.txt\n"} if feature == "ignore rule" else {})
    real, memory = both(setup=("echo set up > app.py",) if feature == "setup" else ())
    calls = [("write", "new.txt", b"two\n"), ("read", "app.py", 100), ("checkpoint",)]
    assert await observe(memory, calls) == await observe(real, calls)
