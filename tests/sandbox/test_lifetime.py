"""Starting, dying and leaving nothing behind."""

import asyncio
import fcntl
import json
import os
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from orchestra_sandbox import link, owner
from orchestra_sandbox import sandbox as sandbox_module
from orchestra_sandbox.backends import local
from orchestra_sandbox.errors import ImageMissing, SandboxDied, SandboxError, SandboxUnavailable
from orchestra_sandbox.launch import KINDS, first_isolated, launch
from orchestra_sandbox.spec import SandboxSpec
from orchestra_sandbox.sweep import sweep
from tests.support.docker import base_image
from tests.support.sandboxes import PATIENCE, output, start, succeeds, until, wait_inside

HOLD_LOCK = (
    "python3 -c \"import fcntl,time; f=open('lock','w'); fcntl.flock(f,fcntl.LOCK_EX); open('held','w'); "
    'time.sleep(600)"'
)
RUNNER = f"""
import asyncio, json, sys
from tests.support.sandboxes import start, wait_inside

async def main():
    sandbox = await start(sys.argv[1])
    running = asyncio.create_task(sandbox.run({HOLD_LOCK!r}, timeout=600))
    await wait_inside(sandbox, "[ -e held ]")
    print(json.dumps(sandbox.container_id or str(sandbox._machine.folder)), flush=True)
    await running

asyncio.run(main())
"""


def is_locked(file):
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def exists(daemon, container_id):
    return bool(daemon.api.containers(all=True, filters={"id": container_id}))


async def start_runner(kind):
    await (await start(kind)).close()  # Skips where that kind cannot run.
    runner = await asyncio.create_subprocess_exec(
        sys.executable, "-c", RUNNER, kind, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]
    )
    return runner, json.loads(await runner.stdout.readline())


@pytest.fixture
def no_daemon(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")


async def test_a_container_ends_with_a_killed_runner(daemon):
    runner, container_id = await start_runner("docker")
    assert exists(daemon, container_id)
    runner.kill()
    await runner.wait()
    await until(lambda: not exists(daemon, container_id))


@pytest.mark.parametrize("kind", ["bubblewrap", "host"])
async def test_commands_end_with_a_killed_runner(kind):
    runner, folder = await start_runner(kind)
    with Path(folder, "workspace/lock").open() as lock:
        assert is_locked(lock)
        runner.kill()
        await runner.wait()
        await until(lambda: not is_locked(lock))
    local.remove_folder(Path(folder))


@pytest.mark.parametrize("kind", ["bubblewrap", "host"])
async def test_closing_ends_background_processes_and_removes_the_files(kind):
    sandbox = await start(kind)
    folder = sandbox._machine.folder
    await output(sandbox, f"mkdir -p a/b; chmod 500 a/b a; {HOLD_LOCK} >/dev/null 2>&1 &")
    await wait_inside(sandbox, "[ -e held ]")
    with (folder / "workspace/lock").open() as lock:
        assert is_locked(lock)
        await asyncio.gather(sandbox.close(), sandbox.close())
        await until(lambda: not is_locked(lock))
    assert not folder.exists()
    with pytest.raises(SandboxDied, match="closed"):
        await sandbox.read("lock")


@pytest.mark.parametrize("kind", KINDS)
async def test_a_killed_guest_is_an_exception(kind):
    async with await start(kind) as sandbox:
        with pytest.raises(SandboxDied, match="ended unexpectedly"):
            await sandbox.run("kill -9 $PPID", timeout=PATIENCE)
        assert not sandbox.alive


@pytest.mark.parametrize("kind", KINDS)
async def test_a_stopped_guest_does_not_hang_a_command(kind, monkeypatch):
    monkeypatch.setattr(local, "EXIT_SECONDS", 0.2)
    async with await start(kind) as sandbox:
        monkeypatch.setattr(sandbox_module, "GRACE_SECONDS", -PATIENCE + 0.5)
        with pytest.raises(SandboxDied, match="timeout"):
            # A process's threads do not all stop at once, and one could still report the command's end.
            await sandbox.run("kill -STOP $PPID; sleep 2", timeout=PATIENCE)


async def test_a_stopped_guest_does_not_hang_any_other_call(monkeypatch):
    monkeypatch.setattr(link, "PING_SECONDS", 0.02)
    monkeypatch.setattr(link, "MAX_UNANSWERED_PINGS", 10**6)
    async with await start("host") as sandbox:
        os.kill(int(await output(sandbox, "echo $PPID")), signal.SIGSTOP)
        monkeypatch.setattr(link, "MAX_UNANSWERED_PINGS", 3)
        with pytest.raises(SandboxDied, match="stopped answering"):
            await sandbox.read("file")


async def test_a_cancelled_launch_leaves_no_container(daemon):
    label = uuid.uuid4().hex

    def found():
        return daemon.api.containers(all=True, filters={"label": label})

    launching = asyncio.create_task(start("docker", labels={label: ""}))
    await until(found)
    if launching.cancel():
        await asyncio.wait([launching])
    else:
        await launching.result().close()
    assert not found()


async def test_sweeping_takes_only_what_dead_processes_on_this_machine_left(daemon, monkeypatch, tmp_path):
    # A machine of this test's own, so that it and other sweeps leave each other alone.
    machine = uuid.uuid4().hex[:12]
    monkeypatch.setattr(owner, "_process_table", lambda: machine)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with subprocess.Popen(["true"]) as ended:
        pass
    owners = [f"{machine}-{ended.pid}", owner.current_owner(), f"elsewhere-{ended.pid}", ""]
    containers = [
        daemon.api.create_container(base_image(), "true", labels={owner.OWNER_LABEL: label})["Id"]
        for label in owners
    ]
    folders = [tmp_path / f"{local.FOLDER_PREFIX}{label}.x" for label in owners]
    for folder in folders:
        folder.mkdir()
    try:
        assert await sweep() == [str(folders[0]), containers[0]]
        assert [exists(daemon, container) for container in containers] == [False, True, True, True]
        assert [folder.exists() for folder in folders] == [False, True, True, True]
    finally:
        for container in containers:
            if exists(daemon, container):
                daemon.api.remove_container(container)


async def test_a_snapshot_has_the_files_but_no_variables_output_or_owner(daemon):
    name = f"orchestra-test-snapshot:{uuid.uuid4().hex}"
    async with await start("docker") as first:
        await output(first, "echo kept | tee file ~/file", env={"TOKEN": "planted-value"})
        printed = await first.run("echo long", timeout=PATIENCE, keep=1)
        image = await first.commit(name, {"purpose": "test"})
    try:
        config = daemon.api.inspect_image(name)["Config"]
        assert (config["Labels"]["purpose"], config["Labels"][owner.OWNER_LABEL]) == ("test", "")
        assert "planted-value" not in str(config)
        async with await start("docker", image=image) as second:
            assert await output(second, "cat file ~/file; whoami; touch file") == "kept\nkept\norchestra"
            assert not await succeeds(second, f"[ -e {printed.output_path} ]")
    finally:
        daemon.api.remove_image(name)


@pytest.fixture
def derive_image(daemon):
    made = []

    def derive(script, *changes):
        container = daemon.containers.run(
            base_image(), ["sh", "-c", script], network_mode="none", detach=True
        )
        container.wait()
        made.append(container.commit(changes=list(changes)).id)
        container.remove()
        return made[-1]

    yield derive
    for image in made:
        daemon.api.remove_image(image)


async def test_an_images_variables_and_user_count_but_not_its_entrypoint(derive_image):
    changes = ("ENV PATH=/opt/tools:/usr/bin:/bin PYTHONHOME=/absent", 'ENTRYPOINT ["false"]')
    image = derive_image("useradd -u 1000 node; rm /usr/bin/bash", *changes)
    async with await start("docker", image=image) as sandbox:
        assert (
            await output(sandbox, "whoami; echo $PATH $PYTHONHOME")
            == "node\n/opt/tools:/usr/bin:/bin /absent"
        )


async def test_an_image_without_python_says_so(derive_image):
    with pytest.raises(SandboxUnavailable, match=r"needs Python 3\.8.*No such file"):
        await start("docker", image=derive_image("rm /usr/bin/python3"))


async def test_an_absent_image_is_not_pulled():
    with pytest.raises(ImageMissing, match="orchestra-test-absent"):
        await start("docker", image="orchestra-test-absent")


async def test_only_docker_makes_snapshots():
    async with await start("host") as sandbox:
        with pytest.raises(SandboxError, match="cannot be saved"):
            await sandbox.commit("name")


async def test_no_daemon_is_one_sentence(no_daemon):
    with pytest.raises(SandboxUnavailable, match=r"^No Docker daemon answers at .*: start Docker[^.]*\.$"):
        await launch("docker", SandboxSpec(image="any"))


async def test_docker_is_preferred_then_bubblewrap_and_never_the_host(daemon, request, monkeypatch, tmp_path):
    await (await start("bubblewrap")).close()
    assert await first_isolated() == "docker"
    request.getfixturevalue("no_daemon")
    assert await first_isolated() == "bubblewrap"
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxUnavailable, match=r"No Docker daemon.*not installed.*--sandbox host"):
        await first_isolated()
