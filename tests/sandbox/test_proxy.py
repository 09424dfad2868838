"""Real clients in real sandboxes. Every name resolves to a server that the test itself starts."""

import asyncio
import base64
import shlex
import socket
from contextlib import suppress

import pytest

from orchestra_sandbox.network import dial, proxy
from orchestra_sandbox.network.policy import NetworkPolicy, Refusal
from tests.support.sandboxes import output, start, until

CLIENT = """
import os, socket, sys, urllib.request, urllib.error

def to_proxy(text):
    client = socket.create_connection(("127.0.0.1", int(os.environ["https_proxy"].rpartition(":")[2])))
    client.sendall(text.encode())
    return client

def exchange(text):
    print(to_proxy(text).makefile().read())

def fetch(url, data=None):
    try:
        print(urllib.request.urlopen(url, data).read().decode())
    except urllib.error.HTTPError as error:
        print(error.code, error.read().decode())
    except OSError as error:
        print(error)
"""


class Server:
    """Answers one request on each connection with the size of its body; as a proxy, grants any CONNECT."""

    def __init__(self):
        self.heads = []
        self.after_request = []
        self.flooding = asyncio.Event()

    async def handle(self, reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError):
            head = await self.read_head(reader)
            if head.startswith("CONNECT"):
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                head = await self.read_head(reader)
            while " /flood" in head:
                writer.write(bytes(2**20))
                self.flooding.set()
                await writer.drain()
            length = head.lower().partition("content-length:")[2].partition("\r")[0]
            body = b"got %d" % len(await reader.readexactly(int(length or 0)))
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
            writer.write_eof()
            self.after_request.append(await reader.read())
        writer.close()

    async def read_head(self, reader):
        self.heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        return self.heads[-1]


@pytest.fixture
async def server():
    server = Server()
    listener = await asyncio.start_server(server.handle, "127.0.0.1", 0, backlog=1024)
    server.port = listener.sockets[0].getsockname()[1]
    yield server
    listener.close()


@pytest.fixture
def lookups(monkeypatch):
    names = []

    async def resolve(host):
        names.append(host)
        return ["127.0.0.1"]

    monkeypatch.setattr(dial, "resolve", resolve)
    return names


@pytest.fixture
def loopback_is_public(monkeypatch):
    monkeypatch.setattr(proxy, "is_public", lambda address: address == "127.0.0.1")


@pytest.fixture
async def sandbox(shared_sandbox, no_host_proxy, lookups):
    shared_sandbox.network.policy = NetworkPolicy()
    shared_sandbox.network.used.clear()
    shared_sandbox.network.refusals.clear()
    return shared_sandbox


async def client(sandbox, code):
    return await output(sandbox, f"python3 -S -c {shlex.quote(CLIENT + code)}")


def tunnel(host, port, path="/"):
    return f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}\r\n\r\nGET {path} HTTP/1.1\r\n\r\n"


async def test_policies_can_change_on_a_live_sandbox(sandbox, server, lookups, loopback_is_public):
    network = sandbox.network
    first, second = (f"fetch('http://{name}.test:{server.port}/')\n" for name in "ab")
    assert (await client(sandbox, first)).startswith("403 The sandbox may not reach a.test")
    assert (lookups, server.heads, network.used) == ([], [], set())

    network.policy = NetworkPolicy(all_public=True)
    assert await client(sandbox, first) == "got 0"

    network.policy = NetworkPolicy(hosts=frozenset(network.used))
    assert (await client(sandbox, first + second + second)).startswith("got 0\n403")
    assert network.used == {"a.test"}
    assert network.refusals == [Refusal(name, server.port, "network") for name in ("a.test", "b.test")]


async def test_an_https_client_shows_the_setting_that_would_allow_it(sandbox, server):
    assert "`network` setting" in await client(sandbox, f"fetch('https://a.test:{server.port}/')")


@pytest.mark.parametrize("host", ["inside.test", "127.0.0.1", "localhost"])
async def test_a_private_address_needs_the_users_own_list(sandbox, server, host):
    attempt = f"exchange({tunnel(host, server.port)!r})"
    sandbox.network.policy = NetworkPolicy(all_public=True, hosts=[host])
    assert "`allow_private`" in await client(sandbox, attempt)
    assert (server.heads, sandbox.network.refusals) == ([], [Refusal(host, server.port, "allow_private")])

    sandbox.network.policy = NetworkPolicy(private=[f"{host}:{server.port}"])
    assert (await client(sandbox, attempt)).endswith("got 0")


async def test_a_plain_request_arrives_whole_and_under_its_true_host(sandbox, server):
    sandbox.network.policy = NetworkPolicy(private=["a.test"])
    request = f"urllib.request.Request('http://a.test:{server.port}/x?y=1', headers={{'Host': 'other.test'}})"
    assert await client(sandbox, f"fetch({request}, bytes(3_000_000))") == "got 3000000"
    assert server.heads[0].startswith(f"POST /x?y=1 HTTP/1.1\r\nHost: a.test:{server.port}\r\n")
    assert "other.test" not in server.heads[0]


async def test_bad_requests_and_dead_servers_get_an_answer(sandbox):
    sandbox.network.policy = NetworkPolicy(private=["a.test"])
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        answer = await client(sandbox, f"fetch('http://a.test:{not_listening.getsockname()[1]}/')")
    assert answer.startswith("502 Could not reach a.test")
    assert (await client(sandbox, r"exchange('nonsense\r\n\r\n')")).startswith("HTTP/1.1 400")


async def test_a_stalled_tunnel_holds_up_nothing_and_is_cut_when_no_longer_allowed(sandbox, server):
    sandbox.network.policy = NetworkPolicy(private=["a.test"])
    code = (
        f"stalled = to_proxy({tunnel('a.test', server.port, '/flood')!r})\n"
        "import time\n"
        f"while not os.path.exists('{server.port}'): time.sleep(0.02)\n"
        "while stalled.recv(2**20): pass\n"
        "print('cut')"
    )
    stalled = asyncio.create_task(client(sandbox, code))
    await server.flooding.wait()
    assert await client(sandbox, f"fetch('http://a.test:{server.port}/')") == "got 0"
    sandbox.network.policy = NetworkPolicy()
    await sandbox.write(str(server.port), b"")
    assert await stalled == "cut"


async def test_more_connections_than_tunnels_wait_their_turn(sandbox, server):
    sandbox.network.policy = NetworkPolicy(private=["a.test"])
    code = (
        "clients = [to_proxy('') for _ in range(160)]\n"
        f"for client in clients: client.sendall({tunnel('a.test', server.port).encode()!r})\n"
        "print(sum(client.makefile().read().endswith('got 0') for client in clients))"
    )
    assert await client(sandbox, code) == "160"


async def test_a_served_name_is_answered_by_the_host_without_a_lookup(sandbox, server, lookups):
    served = {"mirror.test": lambda: socket.create_connection(("127.0.0.1", server.port))}
    sandbox.network.policy = NetworkPolicy(served=served)
    assert await client(sandbox, "fetch('http://mirror.test/simple/')") == "got 0"
    assert server.heads[0].startswith("GET /simple/ HTTP/1.1\r\nHost: mirror.test\r\n") and not lookups


async def test_the_hosts_proxy_is_used_and_gets_only_what_the_policy_allows(
    sandbox, server, monkeypatch, loopback_is_public
):
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://me:p%40ss@127.0.0.1:{server.port}")
    sandbox.network.policy = NetworkPolicy(hosts=["a.test"])
    place = f"a.test:{server.port}"
    two_requests = "".join(
        f"GET http://{target}/ HTTP/1.1\r\nHost: x\r\n\r\n" for target in (place, "b.test")
    )
    answers = await client(
        sandbox, f"exchange({two_requests!r}); exchange({tunnel('a.test', server.port)!r})"
    )
    await until(lambda: len(server.after_request) == 2)

    plain, connect, _ = server.heads
    assert plain.startswith(f"GET http://{place}/ ") and connect.startswith(f"CONNECT {place} ")
    assert all(base64.b64encode(b"me:p@ss").decode() in head for head in (plain, connect))
    assert server.after_request == [b"", b""]
    assert answers.count("got 0") == 2 and "p%40ss" not in await output(sandbox, "env")


async def test_yarn_and_node_are_told_of_the_proxy_in_their_own_words():
    async with await start("host") as sandbox:
        said = await output(sandbox, "echo $NODE_USE_ENV_PROXY $YARN_HTTP_PROXY $YARN_HTTPS_PROXY")
        assert said.split() == ["1", sandbox.env["HTTP_PROXY"], sandbox.env["HTTPS_PROXY"]]
