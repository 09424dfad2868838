"""What the fake forges share: a loopback server with routes, paging, and a real repository over HTTP."""

import base64
import hashlib
import io
import itertools
import json
import os
import re
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.repos import git

CLOSING_WORDS = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +#(\d+)\b", re.I)


class Reply(Exception):
    """Returned or raised by a route."""

    def __init__(self, status, body=b"", headers=None):
        self.status, self.headers = status, headers or {}
        self.body = body if isinstance(body, bytes) else json.dumps(body).encode()


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: bytes
    user: str | None = None

    @property
    def json(self):
        return json.loads(self.body)


def route(method, pattern):
    def mark(function):
        function.route = (method, pattern)
        return function

    return mark


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def updated_since(threads, since):
    if not since:
        return threads
    start = datetime.fromisoformat(since)
    return [thread for thread in threads if datetime.fromisoformat(thread["updated_at"]) >= start]


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        url = urlsplit(self.path)
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, self.read_body())
        if len(request.body) < int(self.headers.get("Content-Length", 0)):
            return
        try:
            reply = self.server.respond(request)
        except Reply as refusal:
            reply = refusal
        self.send_response(reply.status)
        for name, value in {"Content-Type": "application/json", **reply.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST = do_PUT = do_PATCH = answer

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        # Tests kill clients in the middle of a request.
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


def serve(respond):
    server = Server(("127.0.0.1", 0), Handler)
    server.respond = respond
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    return server


class ForgeServer:
    """`requests` holds every API request. Replies put in `interruptions` are given first, one a request.

    While clients are running, hold `lock` to change anything. `rate_limit` is far above the real one,
    since a test does in seconds what takes hours.
    """

    default_page_size = 30

    def __init__(self, folder, repository, token, login):
        self.repository, self.token, self.login = repository, token, login
        self.tokens = {token: login}
        self.root = folder
        self.bare = folder / f"{repository}.git"
        self.bare.mkdir(parents=True)
        git(self.bare, "init", "--quiet", "--bare", "--initial-branch=main")
        git(self.bare, "config", "receive.hideRefs", "refs/pull")
        git(self.bare, "config", "receive.autoGc", "false")
        self.requests, self.interruptions, self.exchanges = [], [], []
        self.max_page_size = 100
        self.scopes = None
        """The token's, where the forge tells them."""
        self.read_only = self.git_is_down = False
        self.ids = itertools.count(1001)
        self._blobs, self.uploads, self.web_requests = {}, {}, []
        self.rate_limit, self.rate_used, self.rate_reset = 1_000_000, 0, int(time.time()) + 3600
        self.statuses = []
        self.lock = threading.RLock()

    def __enter__(self):
        self._servers = [serve(self._respond), serve(self._serve_blob)]
        self.url = self._servers[0].url
        self.api_url = self.url + self.api_path
        self.clone_url = f"{self.url}/{self.repository}.git"
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def adopt(self, repo):
        """Make this the repository's origin, holding its HEAD as `main`."""
        git(repo, "remote", "add", "origin", self.clone_url)
        git(repo, "push", "--quiet", self.bare, "HEAD:refs/heads/main")
        git(repo, "update-ref", "refs/remotes/origin/main", "HEAD")

    def tip(self, branch):
        # Every request looks at each open pull request's branch, and starting Git for that is too slow.
        with suppress(OSError):
            return (self.bare / "refs/heads" / branch).read_text().strip()
        if not (self.bare / "packed-refs").exists():
            return None
        return git(self.bare, "for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}") or None

    def diff(self, base, head):
        """Each changed file's hunks."""
        names = git(self.bare, "diff", "--name-only", "-z", f"{base}...{head}").split("\0")
        diffs = {name: git(self.bare, "diff", f"{base}...{head}", "--", name) for name in names if name}
        return {name: "".join(diff.partition("@@")[1:]) for name, diff in diffs.items()}

    def has_commit(self, commit):
        return (
            subprocess.run(["git", "-C", self.bare, "cat-file", "-e", commit], capture_output=True).returncode
            == 0
        )

    def merged_tree(self, base, head):
        """None if the commit conflicts with the branch."""
        try:
            return git(self.bare, "merge-tree", "--write-tree", f"refs/heads/{base}", head)
        except subprocess.CalledProcessError as error:
            if error.returncode != 1:
                raise
            return None

    def commit_merge(self, base, head, message, squash):
        """Return the branch's new commit, or None if there is a conflict."""
        while True:
            before = self.tip(base)
            if not (tree := self.merged_tree(base, head)):
                return None
            parents = ["-p", before] if squash else ["-p", before, "-p", head]
            commit = git(self.bare, "commit-tree", tree, *parents, "-m", message)
            try:
                git(self.bare, "update-ref", f"refs/heads/{base}", commit, before)
                return commit
            except subprocess.CalledProcessError:
                if self.tip(base) == before:
                    raise

    def page(self, request, items, key=None):
        size = min(int(request.query.get("per_page", self.default_page_size)), self.max_page_size)
        number = int(request.query.get("page", 1))
        headers = {}
        if number * size < len(items):
            following = urlencode({**request.query, "page": number + 1})
            headers["Link"] = f'<{self.url}{request.path}?{following}>; rel="next"'
        if size < min(int(request.query.get("per_page", 0)), 100):
            # Only a test makes pages this short, so a client cannot tell that one is full.
            headers["X-Short-Page"] = str("Link" in headers)
        part = items[(number - 1) * size : number * size]
        return Reply(200, {"total_count": len(items), key: part} if key else part, headers)

    def redirect_to_storage(self, content, headers=None, name=""):
        path = f"/{next(self.ids)}/{name}"
        self._blobs[path] = content, headers
        return Reply(302, headers={"Location": f"{self._servers[1].url}{path}?signature=ok"})

    def _serve_blob(self, request):
        if "Authorization" in request.headers or "PRIVATE-TOKEN" in request.headers:
            return Reply(400, {"message": "A token reached the storage service"})
        if request.query != {"signature": "ok"}:
            return Reply(403, {"message": "Unsigned"})
        return Reply(200, *self._blobs[request.path])

    def _respond(self, request):
        if request.path.startswith(f"/{self.repository}.git/"):
            self.follow_pushes()
            reply = self._serve_git(request)
            self.follow_pushes()
            return reply
        with self.lock:
            if not request.path.startswith("/api/"):
                self.web_requests.append(request)
                return self.serve_web(request)
            self.requests.append(request)
            if self.interruptions:
                return self.interruptions.pop(0)
            request.user = self.authenticate(request)
            if time.time() >= self.rate_reset:
                self.rate_used, self.rate_reset = 0, int(time.time()) + 3600
            if self.rate_used >= self.rate_limit:
                reply = Reply(self.rate_limit_status, {"message": "API rate limit exceeded"})
            else:
                self.follow_pushes()
                reply = self._unless_unchanged(request, self._route(request))
                self.rate_used += reply.status != 304 or self.counts_unchanged_replies
            left = {
                "Limit": self.rate_limit,
                "Remaining": self.rate_limit - self.rate_used,
                "Reset": self.rate_reset,
            }
            reply.headers |= {
                self.rate_limit_prefix + name: str(max(0, value)) for name, value in left.items()
            }
            return reply

    @cached_property
    def _routes(self):
        handlers = (getattr(type(self), name) for name in dir(type(self)))
        return [
            (handler.route[0], re.compile(self.expand(handler.route[1])), handler)
            for handler in handlers
            if hasattr(handler, "route")
        ]

    def _route(self, request):
        for method, pattern, handler in self._routes:
            if method == request.method and (match := pattern.fullmatch(request.path)):
                # A commit's id may be all digits.
                values = [int(v) if v.isdigit() and len(v) < 40 else unquote(v) for v in match.groups()]
                try:
                    result = handler(self, request, *values)
                except Reply as refusal:
                    return refusal
                created = method == "POST" and "graphql" not in request.path
                reply = result if isinstance(result, Reply) else Reply(201 if created else 200, result)
                self.exchanges.append((request, reply))
                return reply
        return Reply(404, {"message": "Not Found"})

    def _unless_unchanged(self, request, reply):
        if (request.method, reply.status) != ("GET", 200):
            return reply
        # As on the real services, the tag is of the body, and does not change with the link to a next page.
        tagged = reply.body + reply.headers.pop("X-Short-Page", "").encode()
        tag = {"ETag": f'W/"{hashlib.sha256(tagged).hexdigest()}"'}
        reply.headers |= tag
        return Reply(304, headers=tag) if request.headers.get("If-None-Match") == tag["ETag"] else reply

    def _serve_git(self, request):
        if self.git_is_down:
            return Reply(503)
        headers = request.headers.get_all("Authorization", [])
        if len(headers) > 1:
            return Reply(400, b'Duplicate header: "Authorization"')
        scheme, _, encoded = "".join(headers).partition(" ")
        token = base64.b64decode(encoded).decode().partition(":")[2] if scheme.lower() == "basic" else None
        if token not in self.tokens:
            return Reply(401, b"Invalid username or token.", {"WWW-Authenticate": 'Basic realm="forge"'})
        if self.read_only and "git-receive-pack" in (request.query.get("service", "") + request.path):
            return Reply(403, b"Write access to repository not granted.", {"Content-Type": "text/plain"})
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REMOTE_USER": self.tokens[token],
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": urlencode(request.query),
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "CONTENT_LENGTH": str(len(request.body)),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=request.body, env=env, capture_output=True)
        head, _, body = output.stdout.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        fields.pop("Content-Length", None)
        return Reply(int(fields.pop("Status", "200")[:3]), body, fields)
