import pytest

from orchestra_sandbox.guest import limits, usage
from orchestra_sandbox.launch import KINDS
from orchestra_sandbox.spec import ResourceLimits
from tests.support.sandboxes import PATIENCE, output, start, succeeds, wait_inside

pytestmark = pytest.mark.slow
MIB = 2**20
HOLD = "python3 -c 'import sys, time; data = b\"x\" * 100_000_000; time.sleep(float(sys.argv[1]))'"
THREADS = (
    "python3 -c 'import sys, threading, time\n"
    "for _ in range(80): threading.Thread(target=time.sleep, args=(600,), daemon=True).start()\n"
    "time.sleep(float(sys.argv[1]))'"
)
WRITE = "head -c 100000000 /dev/urandom"


async def failure(sandbox, command):
    result = await sandbox.run(command, timeout=PATIENCE)
    assert result.exit_code
    return result.head.decode()


@pytest.mark.parametrize("kind", ["bubblewrap", "host"])
async def test_memory_and_processes_are_limited_without_docker(kind):
    async with await start(kind) as roomy:
        assert await succeeds(roomy, f"{HOLD} 0.6 && {THREADS} 0.6")
    async with await start(kind, limits=ResourceLimits(memory_bytes=64 * MIB, processes=40)) as tight:
        await output(tight, "sleep 600 & echo $! > bystander")
        assert "over 64 MiB of memory. The `memory` setting" in await failure(tight, f"{HOLD} 600; true")
        said = await failure(tight, f"{THREADS} 600")
        assert "can't start new thread" in said or "over 40 processes" in said
        assert await succeeds(tight, "kill -0 $(cat bystander)")


async def test_a_stopped_daemon_is_reported_with_the_next_failure():
    async with await start("bubblewrap", limits=ResourceLimits(memory_bytes=64 * MIB)) as tight:
        await output(tight, f"setsid {HOLD} 600 & echo $! > daemon")
        await wait_inside(tight, "! kill -0 $(cat daemon) 2>/dev/null")
        assert "A background process was stopped" in await failure(tight, "false")
        assert await failure(tight, "false") == ""


@pytest.mark.parametrize("kind", KINDS)
async def test_disk_use_is_limited_and_the_sandbox_can_clean_up(kind):
    async with await start(kind, limits=ResourceLimits(disk_bytes=40 * MIB)) as tight:
        assert "over 40 MiB. Delete some; the `disk`" in await failure(tight, f"{WRITE} > big; sleep 600")
        assert await output(tight, "sleep 0.6; rm big && echo gone") == "gone"


async def test_a_file_with_no_name_counts():
    command = f"exec 3> big; rm big; {WRITE} >&3; sleep"
    async with await start("host") as roomy:
        assert await succeeds(roomy, f"{command} 0.6")
    async with await start("host", limits=ResourceLimits(disk_bytes=40 * MIB)) as tight:
        assert "the `disk` setting" in await failure(tight, f"{command} 600")


def test_a_nearly_full_disk_stops_only_a_sandbox_that_fills_it(tmp_path, monkeypatch):
    free, causes = [5000 * MIB], []
    monkeypatch.setattr(usage, "space", lambda _: (free[0], 100_000 * MIB))
    monkeypatch.setattr(limits, "_stop", lambda _, cause: causes.append(cause))
    disk = limits.Disk("host", [str(tmp_path)], ResourceLimits().disk_bytes)
    free[0] = 900 * MIB
    disk.check()
    assert not causes
    (tmp_path / "big").write_bytes(b"x" * 20 * MIB)
    free[0] = 880 * MIB
    disk.check()
    assert causes == ["the machine's disk has only 880 MiB left. Delete some files."]
