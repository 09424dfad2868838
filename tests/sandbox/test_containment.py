"""Each guard, beside the same attempt getting through where that guard is absent."""

import os
import socket
import tempfile
from pathlib import Path

import pytest

from orchestra_sandbox.launch import ISOLATED_KINDS
from orchestra_sandbox.spec import ResourceLimits
from tests.support.docker import base_image
from tests.support.sandboxes import PATIENCE, output, start, succeeds

PRIVILEGES = "grep -E '^(CapBnd|NoNewPrivs)' /proc/self/status"
NO_PRIVILEGES = ["CapBnd:", "0000000000000000", "NoNewPrivs:", "1"]


async def test_only_the_host_backend_sees_the_hosts_files(shared_sandbox, tmp_path):
    (tmp_path / "secret").write_text("x")
    assert await succeeds(shared_sandbox, f"cat {tmp_path}/secret") == (shared_sandbox.kind == "host")


async def test_only_the_host_backend_sees_the_users_home(shared_sandbox):
    with tempfile.NamedTemporaryFile(dir=Path.home(), prefix=".orchestra-test-") as file:
        assert await succeeds(shared_sandbox, f"[ -e {file.name} ]") == (shared_sandbox.kind == "host")


async def test_only_the_host_backend_reaches_a_server_without_the_proxy(shared_sandbox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        attempt = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert await succeeds(shared_sandbox, attempt) == (shared_sandbox.kind == "host")


@pytest.mark.parametrize("kind", [*ISOLATED_KINDS, "host"])
async def test_no_variable_enters_unless_it_is_passed(kind, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "planted-value")
    everything = "env; cat /proc/1/environ /proc/$PPID/environ | tr '\\0' '\\n'" if kind != "host" else "env"
    async with await start(kind) as sandbox:
        assert "planted-value" not in await output(sandbox, everything)
        assert "planted-value" in await output(sandbox, everything, env={"KEY": "planted-value"})


@pytest.mark.parametrize("kind", ISOLATED_KINDS)
async def test_commands_have_no_privileges_and_no_route(kind):
    async with await start(kind) as sandbox:
        assert await output(sandbox, "id -u; whoami") == "1000\norchestra"
        assert (await output(sandbox, PRIVILEGES)).split() == NO_PRIVILEGES
        assert not await succeeds(sandbox, "[ -w /usr/bin -o -w /etc -o -r /etc/shadow ]")
        assert "eth" not in await output(sandbox, "cat /proc/net/dev /proc/net/route")


def test_an_ordinary_container_has_those_privileges(daemon):
    script = f"{PRIVILEGES}; [ -w /usr/bin -a -r /etc/shadow ]"
    seen = daemon.containers.run(base_image(), ["sh", "-c", script], network_mode="none", remove=True)
    _, capabilities, _, no_new_privileges = seen.decode().split()
    assert int(capabilities, 16) and no_new_privileges == "0"


async def test_bubblewrap_started_by_root_is_not_root_to_the_host():
    async with await start("bubblewrap") as sandbox:
        await output(sandbox, "touch made")
        owner = (sandbox._machine.folder / "workspace/made").stat().st_uid
    assert owner == (os.geteuid() or 65534)


async def test_the_container_is_shut_in(daemon):
    async with await start("docker", limits=ResourceLimits(cpus=0.5), labels={"run": "7"}) as sandbox:
        container = daemon.api.inspect_container(sandbox.container_id)
        assert "init" in await output(sandbox, "cat /proc/1/comm")
    settings = container["HostConfig"]
    assert (settings["NetworkMode"], settings["LogConfig"]["Type"]) == ("none", "none")
    assert not container["Mounts"] and not settings["PortBindings"] and not settings["Privileged"]
    assert (settings["NanoCpus"], container["Config"]["Labels"]["run"]) == (500_000_000, "7")


async def test_limits_stop_the_command_and_not_the_sandbox():
    memory = "python3 -c 'b\"x\" * 300_000_000'"
    threads = (
        "python3 -c 'import threading, time\n"
        "for _ in range(100): threading.Thread(target=time.sleep, args=(60,), daemon=True).start()'"
    )
    async with await start("docker") as roomy:
        assert await succeeds(roomy, memory) and await succeeds(roomy, threads)
    async with await start("docker", limits=ResourceLimits(memory_bytes=128 * 2**20, processes=40)) as tight:
        assert (await tight.run(memory, timeout=PATIENCE)).exit_code == 137
        assert b"can't start new thread" in (await tight.run(threads, timeout=PATIENCE)).head
        assert await succeeds(tight, "true")
