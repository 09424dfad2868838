"""Who may ask the server. Each refusal stands beside the same request being let through."""

import json
import socket

import pytest

from orchestra.core.errors import UsageError
from orchestra.web.server import MAX_BODY_BYTES, WebServer
from tests.support.repos import make_repo


def draft(repository, id="helper"):
    return json.dumps({"repo": str(repository), "kind": "agent", "id": id, "text": "role: Helps\n"})


def test_nothing_is_served_without_the_token(site):
    for path in ("/", "/history", "/static/live.js"):
        assert site.ask(path, token=False).status == 401
        assert site.ask(f"{path}?token={site.token[:-1]}", token=False).status == 401
        assert site.ask(f"{path}?token=%C3%A9", token=False).status == 401
        assert site.ask(f"{path}?token={site.token}", token=False).status == 200
    assert site.ask("/live", token=False).status == 401
    assert site.ask("/?token=wrong", token=False).getheader("Set-Cookie") is None


def test_the_cookie_only_reads(site, buggy):
    given = site.ask(f"/?token={site.token}", token=False).getheader("Set-Cookie")
    assert "HttpOnly" in given and "SameSite=Strict" in given and site.token not in given
    cookie = given.partition(";")[0]
    assert site.ask("/", token=False, Cookie=cookie).status == 200
    assert site.ask("/builder/save", draft(buggy), token=False, Cookie=cookie).status == 401
    as_token = f"Bearer {cookie.partition('=')[2]}"
    assert site.ask("/builder/save", draft(buggy), Authorization=as_token).status == 401
    assert not (buggy / ".orchestra").exists()
    assert site.ask("/builder/save", draft(buggy)).status == 200


def test_only_loopback_names_are_answered(site):
    for host in ("other.invalid", "localhost.invalid:80", "127.0.0.1.invalid", "192.0.2.1", ""):
        assert site.ask("/", Host=host).status == 403, host
    for host in ("LOCALHOST:9000", "[::1]:9000", site.host):
        assert site.ask("/", Host=host).status == 200, host


def test_other_sites_cannot_post_even_with_the_token(site, buggy):
    for origin in ("https://other.invalid", "null", "http://127.0.0.1:1"):
        assert site.ask("/builder/save", draft(buggy), Origin=origin).status == 403
    assert not (buggy / ".orchestra").exists()
    assert site.ask("/builder/save", draft(buggy), Origin=f"http://{site.host}").status == 200


def test_the_builder_writes_only_definitions_of_known_repositories(site, buggy, tmp_path):
    stranger = make_repo(tmp_path / "stranger", {"a": "a"})
    assert site.ask("/builder/save", draft(stranger)).status == 404
    assert "cannot be an id" in site.ask("/builder/save", draft(buggy, "../../up")).text
    assert site.ask("/builder/save", draft(buggy)).status == 200
    assert list(tmp_path.rglob("*.yaml")) == [buggy / ".orchestra/agents/helper.yaml"]
    assert "exists already" in site.ask("/builder/save", draft(buggy)).text


def test_a_bad_body_is_refused_with_its_cause(site):
    for body, cause in (("{", "Invalid JSON"), ("{}", "repo"), ('{"repo": " "}', "Name the repository")):
        response = site.ask("/runs", body)
        assert response.status == 400 and cause in response.text
    assert site.ask("/runs", "", **{"Content-Length": str(150 * 2**20)}).status == 413
    assert site.ask("/runs", " " * (MAX_BODY_BYTES + 1)).status == 400
    assert "attach.0" in site.ask("/runs", '{"repo": ".", "attach": ["calc.py"]}').text


def test_a_port_in_use_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UsageError, match=f"port {port}.*--port 0"):
            WebServer(home, None, port=port)
