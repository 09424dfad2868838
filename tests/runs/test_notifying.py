import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from orchestra import UsageError
from tests.support.puppet import PLAN, Puppet, finish
from tests.support.repos import commit_files


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(server.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/private-path"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


async def test_the_user_hears_of_a_wait_and_an_end_and_the_text_stays_text(buggy, home, hook):
    command = 'echo "$ORCHESTRA_STATUS $ORCHESTRA_TEXT" >> told; cat > last.json'
    settings = json.dumps({"notify": {"command": command, "webhook": hook.url}})
    home.config_file.write_text(f"\ufeff{settings}\r\n")
    goal = 'Mend "$(touch made)" for <!channel> and @all\x1b[2J'
    run, _ = await Puppet(PLAN, finish("Done.")).run(buggy, goal=goal, approve_plan=True)
    await run.approve()
    await run.wait()

    told = (home.root / "told").read_text().splitlines()
    assert (
        [line.split()[0] for line in told]
        == [post["status"] for post in hook.posts]
        == ["waiting", "succeeded"]
    )
    assert told[0].endswith('Mend "$(touch made)" for <!channel> and @all')
    assert not (home.root / "made").exists()
    assert hook.posts[1] == json.loads((home.root / "last.json").read_text())
    assert hook.posts[1]["goal"] == goal
    assert hook.posts[1]["text"].endswith("&lt;!channel&gt; and @\u200ball")


async def test_a_failed_notice_is_only_a_warning(buggy, home, hook, caplog):
    hook.status = 500
    home.config_file.write_text(json.dumps({"notify": {"command": "exit 7", "webhook": hook.url}}))
    assert (await Puppet(finish("Done.")).run(buggy))[1].status == "succeeded"
    assert "exited with 7" in caplog.text
    assert "answered 500" in caplog.text
    assert "private-path" not in caplog.text


async def test_a_repository_cannot_ask_for_a_notice_even_if_trusted(buggy):
    commit_files(buggy, {".orchestra/config.yaml": "notify: {command: 'true'}"})
    with pytest.raises(UsageError, match="a setting of yours"):
        await Puppet().start(buggy, trust=True)
