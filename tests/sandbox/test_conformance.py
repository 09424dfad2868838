"""What every backend does alike."""

import asyncio
import random

import pytest

from orchestra_sandbox.errors import OperationFailed
from orchestra_sandbox.guest.output import MAX_FILE_BYTES, MAX_FILES
from tests.support.sandboxes import PATIENCE, output, succeeds, wait_inside


@pytest.fixture
async def sandbox(shared_sandbox):
    await output(shared_sandbox, "find . -mindepth 1 -delete")
    return shared_sandbox


def holding_lock(name):
    """A command that runs for ever. Whether it is alive shows in a lock, which a zombie does not hold."""
    return (
        f"python3 -c \"import fcntl,time; f=open('{name}','w'); fcntl.flock(f,fcntl.LOCK_EX); "
        f"open('{name}.held','w'); time.sleep(600)\""
    )


def lock_is_free(name):
    return f"python3 -c \"import fcntl; fcntl.flock(open('{name}'),fcntl.LOCK_EX|fcntl.LOCK_NB)\" 2>/dev/null"


async def test_a_failed_command_is_a_result_with_both_streams_in_order(sandbox):
    result = await sandbox.run("echo one; echo two >&2; echo three; exit 7", timeout=PATIENCE)
    assert (result.exit_code, result.head, result.tail) == (7, b"one\ntwo\nthree\n", b"")
    assert (result.omitted, result.output_path) == (0, None)


@pytest.mark.parametrize(("command", "code"), [("kill -9 $$", 137), ("no-such-program", 127), ("", 0)])
async def test_exit_codes_are_the_shells(sandbox, command, code):
    assert (await sandbox.run(command, timeout=PATIENCE)).exit_code == code


async def test_commands_start_fresh_in_the_clones_folder(sandbox):
    assert await output(sandbox, "cd /; export B=1; echo $A", env={"A": "é 'x' $y"}) == "é 'x' $y"
    assert await output(sandbox, 'echo "$PWD[$A$B]"') == f"{sandbox.paths.workdir}[]"


async def test_its_folders_are_writable_and_its_user_has_a_name(sandbox):
    assert await output(sandbox, "echo $HOME") == sandbox.paths.home
    assert await output(sandbox, "echo $PATH") == sandbox.search_path
    assert await succeeds(sandbox, f"touch a ~/a {sandbox.paths.scratch}/a && mktemp && whoami")


async def test_commands_run_side_by_side(sandbox):
    waiting = [output(sandbox, f"until [ -e go ]; do sleep 0.05; done; echo {n}") for n in range(10)]
    assert await asyncio.gather(*waiting, output(sandbox, "touch go")) == [*map(str, range(10)), ""]


async def test_a_command_longer_than_an_argument_may_be(sandbox):
    assert await output(sandbox, f"wc -c <<END\n{'x' * 500_000}\nEND") == "500001"


@pytest.mark.parametrize("command", ["echo \0", "#" * 5_000_000], ids=["NUL", "huge"])
async def test_an_impossible_command_fails_alone(sandbox, command):
    with pytest.raises(OperationFailed):
        await sandbox.run(command, timeout=PATIENCE)
    assert await succeeds(sandbox, "true")


async def test_a_timeout_keeps_partial_output(sandbox):
    for timeout in (0.3, 3, 30):
        result = await sandbox.run("echo begun; sleep 600 | cat", timeout=timeout)
        assert result.exit_code is None
        if result.head:
            break
    assert result.head == b"begun\n"


async def test_cancelling_kills_all_that_the_command_started(sandbox):
    # Job control puts the second in a group of its own.
    command = f"trap '' TERM; {holding_lock('a')} & set -m; {holding_lock('b')} & wait"
    running = asyncio.create_task(sandbox.run(command, timeout=600))
    await wait_inside(sandbox, "[ -e a.held -a -e b.held ]")
    assert not await succeeds(sandbox, lock_is_free("a"))
    running.cancel()
    await wait_inside(sandbox, f"{lock_is_free('a')} && {lock_is_free('b')}")


async def test_a_timeout_kills_children(sandbox):
    for timeout in (0.5, 5, 50):
        assert (await sandbox.run(f"{holding_lock('a')} & wait", timeout=timeout)).exit_code is None
        if await succeeds(sandbox, "[ -e a.held ]"):
            break
    await wait_inside(sandbox, lock_is_free("a"))


async def test_a_background_server_runs_on_and_can_keep_printing(sandbox):
    server = "until [ -e go ]; do sleep 0.02; done; head -c 200000 /dev/zero && touch printed"
    assert await output(sandbox, f"({server}) & echo started") == "started"
    await wait_inside(sandbox, "touch go; [ -e printed ]")


async def test_a_background_flood_does_not_hold_up_its_command(sandbox):
    assert await succeeds(sandbox, "yes & echo $! > pid")
    assert await succeeds(sandbox, "kill $(cat pid)")


async def test_a_command_that_closes_its_output_is_still_waited_for(sandbox):
    assert (await sandbox.run("exec >&- 2>&-; sleep 0.1; exit 3", timeout=PATIENCE)).exit_code == 3


@pytest.mark.parametrize("prompt", ["read answer", "read answer </dev/tty", "python3 -c 'input()'"])
async def test_prompts_fail_at_once(sandbox, prompt):
    assert (await sandbox.run(prompt, timeout=PATIENCE)).exit_code == 1


async def test_git_opens_no_pager_or_editor(sandbox):
    git = (
        "git -c user.name=a -c user.email=a@example.com -c core.pager='sleep 600' -c core.editor='sleep 600'"
    )
    command = f"git init -q . && {git} commit -qem first --allow-empty && {git} -p log --format=%s"
    assert (await output(sandbox, command)).endswith("first")


async def test_binary_output_is_exact(sandbox):
    await sandbox.write("data", bytes(range(256)))
    assert (await sandbox.run("cat data", timeout=PATIENCE)).head == bytes(range(256))


async def test_long_output_keeps_both_ends_and_the_rest_is_in_a_file(sandbox):
    whole = "".join(f"{n}\n" for n in range(1, 50_001)).encode()
    result = await sandbox.run("seq 50000", timeout=PATIENCE, keep=100)
    assert (result.head, result.tail, result.omitted) == (whole[:100], whole[-100:], len(whole) - 200)
    assert result.output_path.startswith(sandbox.paths.scratch)
    assert await sandbox.read(result.output_path) == whole


async def test_a_gigabyte_of_output_takes_bounded_memory_and_disk(sandbox):
    result = await sandbox.run("head -c 1000000000 /dev/zero; echo end", timeout=240, keep=1000)
    assert (result.exit_code, result.tail[-4:], result.omitted) == (0, b"end\n", 10**9 + 4 - 2000)
    assert int(await output(sandbox, f"wc -c < {result.output_path}")) == MAX_FILE_BYTES
    if await succeeds(sandbox, "[ -d /proc/$PPID ]"):
        assert int((await output(sandbox, "grep VmHWM /proc/$PPID/status")).split()[1]) < 100_000


async def test_only_the_newest_output_files_stay(sandbox):
    for _ in range(MAX_FILES + 3):
        result = await sandbox.run("echo long", timeout=PATIENCE, keep=1)
    assert int(await output(sandbox, f"ls $(dirname {result.output_path}) | wc -l")) == MAX_FILES
    assert await sandbox.read(result.output_path) == b"long\n"


async def test_the_guest_outlasts_a_polite_kill(sandbox):
    assert await output(sandbox, "kill $PPID; sleep 0.1; echo here") == "here"


async def test_a_deleted_clone_folder_does_not_stop_commands(sandbox):
    await sandbox.run(f"rmdir {sandbox.paths.workdir}", timeout=PATIENCE)
    assert await output(sandbox, "pwd") == sandbox.paths.workdir


@pytest.mark.parametrize("name", ["a/b/c.txt", "-rf $x 'é'\n日本"])
@pytest.mark.parametrize("size", [0, 5_000_003])
async def test_files_keep_their_bytes(sandbox, name, size):
    data = random.Random(0).randbytes(size)
    await sandbox.write(name, data)
    assert await sandbox.read(name) == await sandbox.read(f"{sandbox.paths.workdir}/{name}") == data


async def test_overwriting_keeps_the_mode_and_commands_own_the_file(sandbox):
    await output(sandbox, "echo 'a much longer first version' > tool; chmod 755 tool")
    await sandbox.write("tool", b"echo new")
    await sandbox.write("made/file", b"")
    assert await output(sandbox, "./tool && echo more >> made/file && rm -r made") == "new"


@pytest.mark.parametrize(
    ("path", "code"), [("absent", "ENOENT"), (".", "EISDIR"), ("pipe", "EINVAL"), ("big", "EFBIG")]
)
async def test_what_cannot_be_read_says_why(sandbox, path, code):
    await output(sandbox, "mkfifo pipe; seq 100 > big")
    with pytest.raises(OperationFailed, match=f"^{path}") as failure:
        await sandbox.read(path, limit=10)
    assert failure.value.code == code


@pytest.mark.parametrize("path", [".", "pipe", "file/below"])
async def test_what_cannot_be_written_says_why(sandbox, path):
    await output(sandbox, "mkfifo pipe; touch file")
    with pytest.raises(OperationFailed, match=f"^{path}"):
        await sandbox.write(path, bytes(2_000_000))


async def test_a_failing_source_raises_its_own_error_and_leaves_the_file(sandbox):
    async def source():
        yield bytes(2_000_000)
        raise LookupError

    await sandbox.write("file", b"before")
    with pytest.raises(LookupError):
        await sandbox.write("file", source())
    assert await sandbox.read("file") == b"before"


async def test_a_stalled_payload_holds_up_nothing_else(sandbox):
    stalled, resume, sizes = asyncio.Event(), asyncio.Event(), []

    async def receive(chunk):
        stalled.set()
        await resume.wait()
        sizes.append(len(chunk))

    await output(sandbox, "head -c 20000000 /dev/zero > big")
    arguments = {"path": "big", "limit": 10**9}
    reading = asyncio.create_task(sandbox.call("files.read", arguments, receive=receive, limit=10**9))
    await stalled.wait()
    assert await output(sandbox, "echo free") == "free"
    resume.set()
    await reading
    assert sum(sizes) == 20_000_000


async def test_the_host_bounds_a_payload_itself(sandbox):
    await sandbox.write("file", bytes(1001))
    arguments = {"path": "file", "limit": 10**9}
    assert await sandbox.collect("files.read", arguments, limit=1001) == ({}, bytes(1001))
    with pytest.raises(OperationFailed, match="limit of 1,000 bytes"):
        await sandbox.collect("files.read", arguments, limit=1000)
