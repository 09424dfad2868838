"""The loopback server: it checks each request as the real service would, then plays the script."""

import base64
import contextlib
import json
import socket
import struct
import threading
import zlib
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import unquote

from orchestra.core.messages import Usage
from tests.support.providers import anthropic, chat, gemini, responses
from tests.support.providers.asked import Asked
from tests.support.providers.rules import NeedsResponses, Rejected, require
from tests.support.providers.script import Turn, call, overflow, say, unknown_model, verbatim

KEY = "sk-fake-7f3a9c51e0b24d68"
FORMATS = {"anthropic": anthropic, "responses": responses, "chat": chat, "gemini": gemini}
ROUTES = {
    "/v1/messages": "anthropic",
    "/v1/messages/count_tokens": "anthropic",
    "/invoke-with-response-stream": "anthropic",
    ":streamRawPredict": "anthropic",
    "/v1/responses": "responses",
    "/v1/chat/completions": "chat",
    ":generateContent": "gemini",
    ":streamGenerateContent": "gemini",
}


class FakeProvider:
    """Serves `script`: a list of turns, or a function from an `Asked` to a turn. A string is `say(string)`.

    A function is called on the request's own thread, so it may block to hold one agent back.
    `key=None` lets anyone in. `models` lists the only names that exist.

    A run's reviewer is answered apart from the script, and is in neither `requests` nor `billed`. By default it
    finds the goal met, and uses no tokens. `review` is a script of its own for it.
    """

    def __init__(self, script=(), *, context_window=None, key=KEY, models=None, review=None):
        self.script = script if callable(script) else list(script)
        self.review = review if callable(review) or review is None else list(review)
        self.reviews = []
        """The reviewer's requests."""
        self.context_window = context_window
        self.key = key
        self.models = models
        self.requests = []
        """Every well-formed request, as an `Asked`."""
        self.counts = []
        """The requests to count tokens, which take no turn of the script."""
        self.rejections = []
        """Why each malformed request was refused. Scripted faults and overflows are not among them."""
        self.refused = []
        """Those requests themselves."""
        self.overflows = 0
        self.sent_to_responses = 0
        """How often Chat Completions refused tools with reasoning, as a client may try at another address."""
        self.billed = []
        """The `Usage` of every reply that was begun."""
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._script_errors = []

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        if self._script_errors:
            raise self._script_errors[0]

    def env(self, *providers):
        """Variables that point SDKs here: those of `anthropic`, `openai` and `gemini`, or of all three."""
        key = self.key or KEY
        variables = {
            "anthropic": {"ANTHROPIC_API_KEY": key, "ANTHROPIC_BASE_URL": self.url},
            "openai": {"OPENAI_API_KEY": key, "OPENAI_BASE_URL": f"{self.url}/v1"},
            "gemini": {"GEMINI_API_KEY": key, "GOOGLE_GEMINI_BASE_URL": self.url},
        }
        return {name: value for each in providers or variables for name, value in variables[each].items()}

    def _admit(self, asked):
        wire = FORMATS[asked.api]
        require(self.key in (None, wire.key(asked.headers)), "", "auth")
        try:
            asked.body = json.loads(asked.raw)
            # Lone surrogates and NaN are not JSON to the real services.
            json.dumps(asked.body, ensure_ascii=False, allow_nan=False).encode()
            wire.read(asked)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Rejected(f"malformed request: {error!r}") from error
        (self.counts if asked.is_count else self.reviews if asked.is_review else self.requests).append(asked)

    def _next_turn(self, asked):
        if asked.is_count:
            return verbatim({"input_tokens": asked.tokens})
        if self.models is not None and asked.model not in self.models:
            return unknown_model()
        script = self.review if asked.is_review else self.script
        if script is None:
            return call("submit_review", meets_goal=True, findings=[]).using()
        with self._lock:
            if self.context_window and asked.tokens > self.context_window:
                self.overflows += 1
                return overflow()
            if not callable(script):
                require(script, "the script has no turn left")
                return script.pop(0)
        try:
            turn = script(asked)
            assert isinstance(turn, Turn | str), f"the script returned {turn!r}"
        except Exception as error:
            self._script_errors.append(error)
            raise Rejected(f"the script failed: {error!r}") from error
        return turn

    def _bill(self, asked, turn):
        limit = asked.max_output_tokens
        if turn.usage is None and limit and turn.tokens > limit:
            turn = replace(turn, text=turn.text[: 4 * limit], stop="cut").using(
                input=asked.tokens, output=limit
            )
        usage = turn.usage or Usage(input=asked.tokens, output=turn.tokens)
        if not asked.is_review:
            self.billed.append(usage)
        return turn, usage if turn.reports_usage else None


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        fake = self.server.fake
        length = int(self.headers.get("content-length", 0))
        raw = self.rfile.read(length)
        if len(raw) < length or fake._closing.is_set():
            return self._hang_up()
        route = self.path.partition("?")[0]
        api = next((api for ending, api in ROUTES.items() if route.endswith(ending)), None)
        if api is None:
            fake.rejections.append(f"no such path: {self.path}")
            return self._send(404, {"error": {"message": f"Invalid URL (POST {route})"}})
        headers = {name.lower(): value for name, value in self.headers.items()}
        asked = Asked(api, unquote(self.path), headers, raw, {})
        try:
            fake._admit(asked)
            turn = fake._next_turn(asked)
        except NeedsResponses as rejection:
            fake.sent_to_responses += 1
            return self._send(*chat.error(rejection.fault, str(rejection), None))
        except Rejected as rejection:
            fake.refused.append(asked)
            fake.rejections.append(f"{api}: {str(rejection) or rejection.fault}")
            return self._send(*FORMATS[api].error(rejection.fault, str(rejection), None))
        return self._play(fake, asked, say(turn) if isinstance(turn, str) else turn)

    def _play(self, fake, asked, turn):
        wire = FORMATS[asked.api]
        if fake._closing.wait(turn.delay) or turn.fault == "disconnect":
            self._hang_up()
        elif turn.verbatim:
            self._send(*turn.verbatim)
        elif turn.fault:
            status, body, headers = wire.error(turn.fault, "", turn.wait)
            facts = {
                "model": asked.model,
                "tokens": asked.tokens,
                "window": fake.context_window or asked.tokens - 1,
            }
            body["error"]["message"] = body["error"]["message"].format(**facts)
            self._send(status, body, headers)
        elif turn.plain or not asked.stream:
            self._send(200, wire.whole(asked, *fake._bill(asked, turn)))
        else:
            events, ending = wire.stream(asked, *fake._bill(asked, turn))
            events += {None: ending, "error": [wire.stream_error()]}.get(turn.breaks, [])
            bedrock = asked.path.endswith("/invoke-with-response-stream")
            content = b"".join(map(_aws_frame if bedrock else _server_sent, events))
            kind = "application/vnd.amazon.eventstream" if bedrock else "text/event-stream"
            self._write(200, content, {"content-type": kind}, missing=turn.breaks == "drop")

    def _send(self, status, body, headers=None):
        kind, text = (
            ("text/event-stream", body) if isinstance(body, str) else ("application/json", json.dumps(body))
        )
        self._write(status, text.encode(), {"content-type": kind, **(headers or {})})

    def _write(self, status, content, headers, missing=False):
        self.send_response(status)
        for name, value in {**headers, "content-length": len(content) + missing}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)
        if missing:
            self._hang_up()

    def _hang_up(self):
        self.close_connection = True
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)


def _server_sent(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _aws_frame(event):
    """One message of Amazon's binary event stream."""
    fields = {b":message-type": b"event", b":event-type": b"chunk", b":content-type": b"application/json"}
    payload = {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in fields.items()
    )
    rest = headers + json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(rest), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + rest
    return message + struct.pack(">I", zlib.crc32(message))
