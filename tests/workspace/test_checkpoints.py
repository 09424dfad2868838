import asyncio
import os
import random

import pytest

from orchestra.core.errors import ToolError
from orchestra_sandbox.guest.scanner import Scanner
from orchestra_sandbox.guest.store import GuestGit
from tests.support.repos import commit_files, git, make_repo


async def test_only_a_step_that_changes_files_makes_a_checkpoint(project, repo):
    run = project(repo)
    assert await run.main.checkpoint() is None
    await run.sh("touch app.py; cat app.py")
    assert await run.main.checkpoint() is None
    await run.main.write("new/file.txt", b"hello")
    commit = await run.main.checkpoint()
    assert run.history.files(commit).read("new/file.txt") == b"hello"
    assert await run.main.checkpoint(thorough=True) is None
    assert git(repo, "status", "--porcelain") == ""
    assert run.repository.find(commit) is None


async def test_quick_edits_of_the_same_size_and_time_are_all_seen(project, repo):
    run = project(repo)
    for number in range(100, 140):
        await run.sh(f"echo {number} > app.py; touch -t 202001010000 app.py")
        assert run.history.files(await run.main.checkpoint()).read("app.py") == b"%d\n" % number
    assert len(list(run.history.folder.glob("objects/pack/*.pack"))) < 20
    run.history.land(run.main.head, "result")
    git(repo, "fsck", "--strict")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
async def test_checkpoints_and_restores_agree_with_git(project, repo, seed):
    run, chance, commits = project(repo), random.Random(seed), []
    names = ["a", "a.b", "a/b", "a/b/c", "a0", "lib", "lib/util.py", "app.py", "a/c"]
    actions = [
        "rm -rf {0}; mkdir -p $(dirname {0}); echo $RANDOM > {0}",
        "rm -rf {0}",
        "rm -rf {0}; ln -s {1} {0}",
        "test -f {0} && chmod +x {0}",
        "mv {0} {1}",
        "echo $RANDOM >> {0}",
        "echo $RANDOM >> {0}/c",
        "rm -f {0}; mkdir -p {0}; echo x > {0}/c",
    ]
    tree_by_git = "export GIT_INDEX_FILE=$HOME/index; rm -f $HOME/index; git add -A; git write-tree"
    for _ in range(25):
        steps = (chance.choice(actions).format(*chance.sample(names, 2)) for _ in range(seed + 1))
        await run.sh("; ".join(steps) + "; true")
        if commits and chance.random() < 0.25:
            await run.main.restore(chance.choice(commits))
            assert await run.main.checkpoint() is None
        await run.main.checkpoint()
        commits.append(run.main.head)
        assert run.history.tree(run.main.head) == await run.sh(tree_by_git)


async def test_odd_names_survive(project, repo):
    run = project(repo)
    names = ["sp ace", "new\nline", ":(top)x", "*", "-rf", 'q"uote', "tab\t", "é/ü", "back\\slash"]
    for name in names:
        await run.main.write(name, b"x")
    assert await run.changes() == dict.fromkeys(names, "added")
    other = run.pool.open("other", run.main.head)
    assert [await other.read(name) for name in names] == [b"x"] * len(names)


async def test_names_that_git_refuses_and_pipes_do_not_spoil_a_checkpoint(project, repo):
    run = project(repo)
    await run.sh("mkdir git~1 lib/.GIT; touch git~1/x lib/.GIT/config kept; mkfifo pipe")
    assert await run.changes() == {"kept": "added"}


async def test_caches_stay_out_without_a_gitignore(project, repo):
    run = project(repo)
    folders = "lib/__pycache__ .pytest_cache node_modules x.egg-info env target src"
    await run.sh(
        f"for f in {folders}; do mkdir $f; touch $f/x; done; touch env/pyvenv.cfg target/CACHEDIR.TAG"
    )
    assert await run.changes() == {"src/x": "added"}


async def test_gitignore_is_followed_as_it_changes(project, repo):
    run = project(repo)
    await run.sh("mkdir out; echo 1 > out/build.o")
    assert await run.changes() == {"out/build.o": "added"}
    await run.sh("printf 'out/\\n*.py\\n' > .gitignore; echo changed > app.py")
    assert await run.changes() == {".gitignore": "added", "app.py": "modified"}
    await run.sh("rm .gitignore")
    assert await run.changes() == {"out/build.o": "added", "app.py": "modified"}


async def test_what_setup_made_or_modified_stays_out_until_the_agent_means_it(project, repo):
    setup = ("mkdir vendor build; touch vendor/a made.txt; echo b >> deps.txt; rm app.py",)
    run = project(repo, setup=setup)
    await run.sh("touch build/b; echo more | tee made.txt vendor/a")
    assert await run.changes(thorough=True) == {}
    assert "vendor" not in await run.sh("git status --porcelain")
    await run.main.write("vendor/mine", b"1")
    await run.main.write("made.txt", b"1")
    await run.sh("echo c >> deps.txt")
    expected = {"vendor/mine": "added", "made.txt": "added", "deps.txt": "modified"}
    assert await run.changes() == expected
    await run.main.close()
    await run.sh("test -f vendor/a")
    assert await run.changes(thorough=True) == expected


async def test_what_the_checks_make_stays_out(project, repo):
    run = project(repo)
    await run.main.write("mine.py", b"1")
    await run.main.run_check("touch coverage.xml; echo x >> app.py", timeout=60)
    assert await run.main.checkpoint() == run.main.head != run.base
    await run.sh("echo again > coverage.xml; touch plain.xml")
    assert await run.changes(thorough=True) == {"mine.py": "added", "plain.xml": "added"}


async def test_a_checks_workspace_tells_its_by_products(project, repo):
    run = project(repo, setup=("touch by-setup",))
    checks = run.pool.open("base", run.base, for_checks=True)
    await run.sh("mkdir out __pycache__; touch out/test.db __pycache__/x; echo x >> app.py", checks)
    assert await checks.by_products() == ["out/test.db"]


async def test_the_agents_own_git_shows_its_work_and_cannot_lose_it(project, repo):
    run = project(repo)
    await run.main.write("app.py", b"edited\n")
    await run.main.checkpoint()
    assert "+edited" in await run.sh("git diff")
    await run.main.close()
    assert await run.sh("git status --porcelain; git log --format=%s") == "M app.py\nStart the project"
    await run.sh(
        "git switch -qc topic; echo 1 > b; git add -A; git commit -qm mine; git init -q inner; touch inner/c"
    )
    await run.sh("rm -rf .git; echo 2 > d")
    assert await run.changes() == {"app.py": "modified", "b": "added", "inner/c": "added", "d": "added"}
    await run.main.restore(run.base)
    assert await run.sh("cat app.py; ls b d 2>/dev/null; true") == "one"


async def test_line_endings_are_stored_as_git_would(project, tmp_path):
    repo = make_repo(tmp_path / "repo", {"dos.txt": b"a\r\nb\r\n", "run.bat": "a\n", "raw": b"\xff\xef\r\n"})
    (repo / ".gitattributes").write_text("* text=auto\n*.bat eol=crlf\n")
    git(repo, "add", ".gitattributes")
    git(repo, "commit", "-qm", "Add attributes")
    run = project(repo)
    assert await run.main.read("run.bat") == b"a\r\n"
    assert await run.changes(thorough=True) == {}
    await run.main.write("run.bat", b"a\r\nb\r\n")
    await run.main.write("dos.txt", b"a\r\nc\r\n")
    files = run.history.files(await run.main.checkpoint())
    assert (files.read("run.bat"), files.read("dos.txt")) == (b"a\nb\n", b"a\r\nc\r\n")


async def test_a_huge_file_is_left_out_with_a_notice(project, repo):
    run = project(repo)
    await run.sh("dd if=/dev/zero of=huge.bin bs=1 count=1 seek=200000000; touch small")
    assert await run.changes() == {"small": "added"}
    assert "huge.bin" in run.main.take_notices()[0]


async def test_a_link_out_of_the_clone_is_stored_and_never_followed(project, repo, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "util.py").write_text("precious")
    run = project(repo)
    await run.sh(f"rm -r lib; ln -s {outside} lib")
    assert await run.changes() == {"lib": "added", "lib/util.py": "deleted"}
    assert run.history.files(run.main.head).read("lib/util.py") is None
    await run.main.restore(run.base)
    assert await run.main.read("lib/util.py") == b"two\n"
    assert (outside / "util.py").read_text() == "precious"


async def test_a_refused_checkpoint_costs_only_its_own_step(project, repo):
    run = project(repo)
    await run.sh("touch good")
    await run.main.checkpoint()
    await run.sh("ln -s app.py .gitmodules")
    assert await run.changes() == {"good": "added"}
    assert "gitmodules" in run.main.take_notices()[0]
    await run.sh("test -f good && test ! -e .gitmodules")


async def test_a_cancelled_checkpoint_loses_nothing(project, repo):
    run = project(repo)
    await run.sh("touch first")
    taking = asyncio.create_task(run.main.checkpoint())
    for _ in range(3):
        await asyncio.sleep(0)
    taking.cancel()
    await asyncio.wait([taking])
    assert await run.main.checkpoint() is not None
    assert await run.changes() == {"first": "added"}


async def test_executable_bits_and_links_come_and_go(project, repo):
    (repo / "app.py").chmod(0o755)
    os.symlink("app.py", repo / "link")
    commit_files(repo, {})
    run = project(repo)
    await run.sh("test -x app.py && test -L link && chmod +x deps.txt")
    await run.main.write("app.py", b"new")
    entries = run.history.files(await run.main.checkpoint()).entries
    assert [entries[path].mode for path in ("app.py", "deps.txt", "link")] == ["100755", "100755", "120000"]


async def test_file_errors_go_back_to_the_model(project, repo):
    run = project(repo)
    for path, limit in [("absent", 100), ("lib", 100), ("app.py", 1)]:
        with pytest.raises(ToolError, match=path):
            await run.main.read(path, limit=limit)


async def test_a_write_that_raises_no_event_is_in_the_last_checkpoint(project, repo):
    run = project(repo)
    await run.sh("ln lib/util.py ~/elsewhere")
    await run.changes()
    await run.sh("echo more >> ~/elsewhere")
    assert await run.changes(thorough=True) == {"lib/util.py": "modified"}


def test_a_file_written_before_the_first_survey_reaches_it_is_still_seen(repo):
    store = GuestGit(str(repo / ".git"), str(repo))
    scanner = Scanner(store, store.folders("HEAD"), set())
    moment = scanner.now()
    (repo / "lib/early.py").write_text("x")
    scanner.trust(moment)
    assert "lib/early.py" in dict(scanner.scan())
