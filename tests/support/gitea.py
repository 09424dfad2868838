"""A real Gitea server on the loopback, and repositories on it that are used like FakeGitHub."""

import itertools
import os
import pwd
import queue
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import httpx2

from tests.support.forge_server import Reply, serve
from tests.support.needs import program
from tests.support.repos import git

SETTINGS = """\
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
[api]
MAX_RESPONSE_ITEMS = {page_size}
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
"""


class GiteaServer:
    """Its users are `bot`, who owns each repository, `maintainer`, who may write, and `visitor`."""

    def __init__(self, page_size=2):
        """Short pages test paging. Gitea's own default is 50."""
        self._page_size = page_size

    def __enter__(self):
        self._program = program("gitea")
        # Gitea will not run as root, and pytest's folders are closed to other users.
        account = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
        self._folder = Path(tempfile.mkdtemp(prefix="gitea-"))
        self._options = {"cwd": self._folder, "user": account.pw_uid, "text": True}
        self._options["env"] = {
            "PATH": os.environ["PATH"],
            "HOME": str(self._folder),
            "USER": account.pw_name,
        }
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self._settings = self._folder / "app.ini"
        self._settings.write_text(
            SETTINGS.format(user=account.pw_name, folder=self._folder, port=port, page_size=self._page_size)
        )
        for path in (self._folder, self._settings):
            os.chown(path, account.pw_uid, -1)
        self._run("migrate")
        self.tokens = {name: self._add_user(name) for name in ("bot", "maintainer", "visitor")}
        self._names = (f"widgets-{number}" for number in itertools.count())
        self._client = httpx2.Client(base_url=f"{self.url}/api", timeout=120)
        self._process = subprocess.Popen(
            [self._program, "-c", self._settings, "web"], stdout=subprocess.DEVNULL, **self._options
        )
        try:
            self._wait_until_healthy()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._client.close()
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def call(self, user, method, path, files=None, **body):
        headers = {"Authorization": f"Bearer {self.tokens[user]}"}
        response = self._client.request(method, f"/v1{path}", json=body or None, files=files, headers=headers)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def new_repository(self):
        made = self.call(
            "bot", "POST", "/user/repos", name=next(self._names), private=True, default_branch="main"
        )
        repository = GiteaRepository(self, made["full_name"])
        repository.call("bot", "PUT", "/collaborators/maintainer", permission="write")
        repository.call("bot", "PUT", "/collaborators/visitor", permission="read")
        return repository

    def _run(self, *arguments):
        return subprocess.check_output([self._program, "-c", self._settings, *arguments], **self._options)

    def _add_user(self, name):
        details = ["--username", name, "--email", f"{name}@example.com", "--random-password"]
        output = self._run(
            "admin", "user", "create", *details, "--must-change-password=false", "--access-token"
        )
        return next(line.split()[-1] for line in output.splitlines() if "Access token" in line)

    def _wait_until_healthy(self):
        while self._process.poll() is None:
            try:
                if self._client.get("/healthz").is_success:
                    return
            except httpx2.TransportError:
                pass
            time.sleep(0.05)
        raise RuntimeError("Gitea stopped while it was starting")


class GiteaRepository:
    login = "bot"

    def __init__(self, server, repository):
        self.server, self.repository = server, repository
        self.url, self.token = server.url, server.tokens["bot"]
        self.api_url = f"{self.url}/api/v1"
        self.clone_url = f"{self.url}/{repository}.git"

    def env(self):
        """As in Gitea Actions."""
        return {
            "GITHUB_API_URL": self.api_url,
            "GITHUB_SERVER_URL": self.url,
            "GITHUB_REPOSITORY": self.repository,
            "GITEA_TOKEN": self.token,
        }

    def call(self, user, method, path, **body):
        return self.server.call(user, method, f"/repos/{self.repository}{path}", **body)

    def adopt(self, repo):
        git(repo, "remote", "add", "origin", self.clone_url)
        header = f"http.extraHeader=Authorization: Bearer {self.token}"
        git(repo, "-c", header, "push", "--quiet", "origin", "HEAD:refs/heads/main")
        # Gitea takes note of a push in the background, and has no pull requests until it has.
        while self.call("bot", "GET", "")["empty"]:
            time.sleep(0.05)

    def open_issue(self, title, body, author="maintainer"):
        return self.call(author, "POST", "/issues", title=title, body=body)

    def comment(self, number, body, author="maintainer"):
        return self.call(author, "POST", f"/issues/{number}/comments", body=body)

    def attach(self, number, name, data, author="maintainer"):
        """Add a file to an issue, or to `comments/ID`, and return the address that the editor would write."""
        asset = self.call(author, "POST", f"/issues/{number}/assets", files={"attachment": (name, data)})
        return f"/attachments/{asset['uuid']}"

    def webhook(self):
        return Webhook(self)


class Webhook:
    """Catches the payloads that Gitea would hand to a workflow."""

    def __init__(self, repository):
        self._repository = repository
        self._deliveries = queue.Queue()

    def __enter__(self):
        self._server = serve(lambda request: self._deliveries.put(request) or Reply(200))
        config = {"url": self._server.url, "content_type": "json"}
        events = ["issues", "issue_comment", "pull_request"]
        self._repository.call(
            "bot", "POST", "/hooks", type="gitea", active=True, config=config, events=events
        )
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def next(self, event_type):
        """The next payload of this `X-Gitea-Event-Type`, passing over others."""
        while (request := self._deliveries.get(timeout=120)).headers["X-Gitea-Event-Type"] != event_type:
            pass
        return request.json
