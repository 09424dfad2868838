"""From an issue that holds only a screenshot to a pull request with pictures, on real Gitea, Docker and Chromium."""

import io
import json
import re
import subprocess

import pytest
from PIL import Image

from orchestra.forges.attachments import fetch_files
from orchestra.forges.choose import forge_for
from tests.support.docker import browser_image
from tests.support.gitea import GiteaServer
from tests.support.needs import program
from tests.support.providers import call
from tests.support.repos import make_repo
from tests.support.runs import MODEL, orchestra, serving
from tests.support.shop import BUY, CHECK, FINISH, FIX, OPEN, PORT, SHOP, START

pytestmark = pytest.mark.slow
GOLD = (255, 215, 0)
WAIT = f"until (: </dev/tcp/127.0.0.1/{PORT}) 2>/dev/null; do sleep 0.05; done"


def screenshot_of(page, folder):
    options = ["--headless", "--no-sandbox", "--window-size=700,400", f"--user-data-dir={folder}/profile"]
    command = [program("chromium"), *options, f"--screenshot={folder}/bug.png", page.as_uri()]
    subprocess.run(command, check=True, capture_output=True)
    return (folder / "bug.png").read_bytes()


def pixels(data):
    return Image.open(io.BytesIO(data)).convert("RGB")


def banner_width(data):
    """The banner is as wide as its text while it floats over the button, and as wide as the card afterwards."""
    image = pixels(data)
    return sum(any(image.getpixel((x, y)) == GOLD for y in range(0, 300, 3)) for x in range(700))


def test_a_layout_bug_is_seen_fixed_and_shown(tmp_path, monkeypatch):
    image, repo = browser_image(monkeypatch), make_repo(tmp_path / "shop", SHOP)
    bug = screenshot_of(repo / "index.html", tmp_path)
    own_server = call("shell", command=f"{START} >/dev/null 2>&1 & {WAIT}; command -v chromium")
    add_button = call("edit_file", path="index.html", old="</a>", new="</a><button>Help</button>")
    script = [
        FIX + add_button + own_server + OPEN + BUY + call("browser", action="click", target="Help"),
        FINISH,
    ]

    with GiteaServer() as server, serving(script) as fake:
        host = server.new_repository()
        host.adopt(repo)
        host.open_issue("Looks wrong", "")
        host.attach(1, "bug.png", bug)
        flags = ["--issue", "1", "--pr", "--json", "--model", MODEL, "--image", image, "--check", CHECK]
        ended = orchestra(repo, "run", *flags, env=host.env())
        assert ended.returncode == 0, ended.stderr
        forge = forge_for(host.clone_url, host.env())
        (pull,) = forge.open_pull_requests()
        before, after, *_ = (
            each.data for each in fetch_files(forge, re.findall(r"!\[.*?\)", pull.body)).attachments
        )

    (seen,) = fake.requests[0].files
    assert pixels(seen.data).tobytes() == pixels(bug).tobytes()
    *_, shell, opened, bought, _ = fake.requests[1].results
    assert "exit code 1" in shell.text, "The project's own image has no Chromium."
    assert "already listens" in opened.text, "The agent's server outlived the browser's start."
    assert "One tin in the cart" in bought.text and len(bought.files) == 1
    assert [len(asked.files) > 2 for asked in fake.reviews] == [True]

    assert "may not reach" not in ended.stderr, "Chromium makes no requests of its own."
    assert json.loads(ended.stdout)["status"] == "succeeded"
    assert banner_width(before) < 300 < banner_width(after)
    assert 'On the base: The page has no button "Help".' in pull.body.replace("\\", "")
