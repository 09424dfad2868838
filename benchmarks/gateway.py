"""What the gateway adds to a call that takes one second, from a real sandbox. The target is a twentieth.

python benchmarks/gateway.py [IMAGE]

The same client sends the same growing conversation straight to a provider from the host, and through the gateway
from a sandbox: Docker if an image is given, otherwise bubblewrap.
"""

import asyncio
import json
import os
import shlex
import statistics
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from orchestra.core.accounts import Account, Price
from orchestra.core.home import OrchestraHome
from orchestra.core.secrets import Redactor
from orchestra.models.choice import ModelChoice
from orchestra.models.gateway.gateway import APIS, Gateway
from orchestra.models.pool import ModelPool
from orchestra_sandbox.launch import launch
from orchestra_sandbox.spec import SandboxSpec

CALLS = 10
TARGET = 1 / 20
KEY = "sk-benchmark-4c1f09d27be3"
TEXT = "Some words of a reply. " * 80
REPLIES = {
    "messages": [
        {"type": "message_start", "message": {"id": "msg_1", "usage": {"input_tokens": 50_000}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": part}}
            for part in TEXT.split(".")
        ),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 500}},
        {"type": "message_stop"},
    ],
    "responses": [
        *({"type": "response.output_text.delta", "delta": part} for part in TEXT.split(".")),
        {
            "type": "response.completed",
            "response": {
                "output": [
                    {
                        "type": "message",
                        "role": "assistant",
                        "content": [{"type": "output_text", "text": TEXT}],
                    }
                ],
                "usage": {"input_tokens": 50_000, "output_tokens": 500},
            },
        },
    ],
    "chat": [
        *({"choices": [{"delta": {"content": part}}]} for part in TEXT.split(".")),
        {"choices": [{"delta": {}, "finish_reason": "stop"}]},
        {"choices": [], "usage": {"prompt_tokens": 50_000, "completion_tokens": 500}},
    ],
}
# About 200 kB in 200 messages, as in the middle of a long task. The first call, which loads the SDK, is left out.
CLIENT = """
import http.client, json, sys, time
port, path, field, key, calls = sys.argv[1:]
history, seconds = [], []
for step in range(100 + int(calls)):
    history.append({"role": "user", "content": "Line %d of the output.\\n" % step * 80})
    if step >= 99:
        body = json.dumps({"model": "m", "stream": True, field: history}).encode()
        started = time.perf_counter()
        connection = http.client.HTTPConnection("127.0.0.1", int(port))
        connection.request("POST", path, body, {"Authorization": "Bearer " + key})
        response = connection.getresponse()
        assert b"Some words" in response.read() and response.status == 200
        seconds.append(time.perf_counter() - started)
        connection.close()
    history.append({"role": "assistant", "content": "I will look at the next file now."})
print(json.dumps(seconds[1:]))
"""


class Provider(BaseHTTPRequestHandler):
    """Spreads a reply's events over one second."""

    disable_nagle_algorithm = True

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        started = time.perf_counter()
        events = next(REPLIES[name] for name, api in APIS.items() if self.path.startswith(api.path))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for number, event in enumerate(events, 1):
            time.sleep(max(0, started + number / len(events) - time.perf_counter()))
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


def arguments(api, port, key):
    return ["-c", CLIENT, str(port), api.path, api.history_field, key, str(CALLS)]


async def directly(api, port):
    client = await asyncio.create_subprocess_exec(
        sys.executable, *arguments(api, port, KEY), stdout=asyncio.subprocess.PIPE
    )
    return json.loads((await client.communicate())[0])


async def through_gateway(api, port, sandbox, home):
    async def drive():
        while True:
            call = await gateway.next_call()
            call.answer(await call.forward())

    provider, path = ("anthropic", "") if api.name == "messages" else ("openai", "/v1")
    account = Account("a", provider, key_env="BENCHMARK_KEY", base_url=f"http://127.0.0.1:{port}{path}")
    pool = ModelPool(
        api.name,
        home,
        accounts=[account],
        prices={"m": Price(3, 15)},
        max_budget=100,
        budget_is_set=True,
        note=print,
    )
    redact = Redactor(f"secret-{number}-{KEY}" for number in range(5))
    async with (
        Gateway(
            pool.for_agent(ModelChoice("coder", model="m", account_id="a")), [api.name], redact
        ) as gateway,
        asyncio.TaskGroup() as group,
    ):
        driver, ports = group.create_task(drive()), asyncio.Queue()
        sandbox.network.forwarded["gateway"] = gateway.connect
        tunnel = group.create_task(
            sandbox.call("tunnels.forward", {"name": "gateway"}, receive=ports.put, limit=5)
        )
        inside = int(await ports.get())
        done = await sandbox.run(
            shlex.join([sandbox.python, *arguments(api, inside, gateway.key)]), timeout=120
        )
        driver.cancel()
        tunnel.cancel()
    await pool.close()
    assert done.exit_code == 0, done.head + done.tail
    return json.loads(done.head)


async def main(image):
    os.environ["BENCHMARK_KEY"] = KEY
    server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    shares = []
    with tempfile.TemporaryDirectory() as folder:
        async with await launch("docker" if image else "bubblewrap", SandboxSpec(image)) as sandbox:
            print(f"{'API':12}{'direct':>10}{'gateway':>10}{'added':>8}")
            for api in APIS.values():
                direct = statistics.median(await directly(api, server.server_port))
                served = statistics.median(
                    await through_gateway(api, server.server_port, sandbox, OrchestraHome(Path(folder)))
                )
                shares.append(served / direct - 1)
                print(f"{api.name:12}{direct * 1000:7.0f} ms{served * 1000:7.0f} ms{shares[-1]:8.1%}")
    print(f"The target of {TARGET:.0%} is {'met' if max(shares) <= TARGET else 'missed'}.")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if sys.argv[1:] else None))
