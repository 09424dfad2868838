import re
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestra.core.spec import BACKGROUND
from orchestra.forges import attachments
from orchestra.forges.attachments import fetch_files
from orchestra.forges.choose import forge_for
from orchestra.forges.forge import Proposal
from orchestra.forges.links import links_in
from orchestra.forges.threads import issue_goal
from tests.support.forge_server import Reply, serve
from tests.support.screenshots import png

RED, BLUE, LOG = png("red"), png("blue"), b"Traceback: boom\n"
ID, SECRET = "0a1b2c3d-0000-4000-8000-0123456789ab", "0f" * 16
TOKENS = {
    "GITHUB_TOKEN": "t",
    "GITLAB_TOKEN": "t",
    "GITEA_TOKEN": "t",
    "GITEA_SERVER_URL": "https://x.example/git",
}
REMOTES = {"hub": "github.com", "lab": "gitlab.com", "tea": "x.example/git"}


def client(kind):
    """It is only asked about addresses, and makes no request."""
    return forge_for(f"https://{REMOTES[kind]}/o/r.git", TOKENS)


def of_issue(forge, number=1, **options):
    return fetch_files(forge, issue_goal(forge, forge.issue(number), **options).split(BACKGROUND))


def contents(files):
    return [each.data for each in files.attachments]


def has_token(request):
    return "Authorization" in request.headers or "PRIVATE-TOKEN" in request.headers


@pytest.fixture
def elsewhere():
    asked = []
    server = serve(lambda request: asked.append(request) or Reply(200, RED, {"Content-Type": "image/png"}))
    server.asked = asked
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ('![a](/x.png "title"){width=5}', ["/x.png"]),
        ("![a](</x y.png>)\r\n\r\n[![b](/y.png)](/z)", ["/x%20y.png", "/z", "/y.png"]),
        ("![a][ref]\n\n[ref]: /x.png", ["/x.png"]),
        ("<IMG width=5\n  SRC='/x.png?a=1&amp;b=2' />", ["/x.png?a=1&b=2"]),
        ('> | a |\n> |---|\n> | <img src="/x.png"> |', ["/x.png"]),
        ("<details><summary>Log</summary>\n\n[log](/x.txt)\n</details>", ["/x.txt"]),
        ("See https://x.example/a.", ["https://x.example/a"]),
        ("`![a](/x.png)`\n\n```\n<img src=/y.png>\n```\n\n    ![a](/z.png)", []),
    ],
)
def test_links_are_found_as_a_forge_shows_them(text, found):
    assert [link.address for link in links_in(text)] == found


@pytest.mark.parametrize(
    ("kind", "link", "address"),
    [
        (
            "hub",
            f"https://GitHub.com/user-attachments/assets/{ID}?x=1",
            f"https://github.com/user-attachments/assets/{ID}",
        ),
        ("hub", f"https://github.com/O/R/assets/7/{ID}", f"https://github.com/O/R/assets/7/{ID}"),
        ("hub", "http://github.com/o/r/files/7/a (1).log", "https://github.com/o/r/files/7/a%20%281%29.log"),
        (
            "hub",
            "https://user-images.githubusercontent.com/1/a.png",
            "https://user-images.githubusercontent.com/1/a.png",
        ),
        (
            "hub",
            f"https://private-user-images.githubusercontent.com/1/2-{ID}.png?jwt=x",
            f"https://github.com/user-attachments/assets/{ID}",
        ),
        ("hub", "https://github.com/o/other/files/7/a.log", None),
        ("hub", "https://github.com/o/r/raw/main/a.png", None),
        ("hub", "https://github.com/user-attachments/files/7/..%2F..%2Fsettings", None),
        ("hub", f"https://github.com@x.example/user-attachments/assets/{ID}", None),
        ("hub", f"https://github.com:8443/user-attachments/assets/{ID}", None),
        ("hub", f"//github.com.x.example/user-attachments/assets/{ID}", None),
        ("lab", f"/uploads/{SECRET}/é.png", f"https://gitlab.com/o/r/uploads/{SECRET}/%C3%A9.png"),
        (
            "lab",
            f"https://gitlab.com/-/project/5/uploads/{SECRET}/a.png",
            f"https://gitlab.com/o/r/uploads/{SECRET}/a.png",
        ),
        ("lab", f"/uploads/{SECRET}/%2e%2e", None),
        ("lab", "https://gitlab.com/api/v4/projects/5/variables", None),
        ("tea", f"attachments/{ID}", f"https://x.example/git/attachments/{ID}"),
        ("tea", f"/git/o/r/attachments/{ID}", f"https://x.example/git/attachments/{ID}"),
        ("tea", f"file:///attachments/{ID}", None),
        ("tea", "http://[", None),
    ],
)
def test_only_a_forges_own_uploads_have_an_address(kind, link, address):
    assert client(kind).upload_address(link) == address


PIECES = [
    "/",
    "..",
    "%2F",
    "%2e",
    "%25",
    "\\",
    "?",
    "#",
    "@",
    ")",
    "\n",
    " ",
    "a",
    "7",
    SECRET,
    "https://x.example",
]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, "<", "![", "](", "<![", "<img src="]), max_size=8).map("".join))
def test_no_link_leads_out_of_the_uploads(tail):
    list(links_in(tail))
    address = client("lab").upload_address(f"/uploads/{SECRET}/{tail}")
    assert address is None or re.fullmatch(
        rf"https://gitlab.com/o/r/uploads/{SECRET}/(?!\.\.?$)[\w.%~-]+", address
    )


def test_an_issues_pictures_and_logs_are_fetched_from_a_private_repository(hosted, elsewhere):
    host = hosted.host
    if hosted.forge.server.kind == "github":
        host.repo["private"], host.tokens["ghp_classic"] = True, "maintainer"
        hosted.forge = forge_for(host.clone_url, host.env() | {"GITHUB_TOKEN": "ghp_classic"})
    host.open_issue("Holds the uploads", "")
    files = {"image.png": RED, "b/image.png": BLUE, "crash.log": LOG, "hidden.png": png("black")}
    red, blue, log, hidden = (host.attach(1, name.split("/")[-1], data) for name, data in files.items())
    host.open_issue("Broken", f"![shot]({red}) <!-- ![]({hidden}) --> ![cat]({elsewhere.url}/cat.png)")
    host.comment(2, f'<img alt="Image" src="{blue}">\n\n[crash.log]({log}), as in ![again]({red})', "visitor")
    host.comment(2, f"<!-- orchestra -->\n\n![ours]({hidden})")

    fetched = of_issue(hosted.forge, 2)

    assert contents(fetched) == [RED, BLUE, LOG]
    assert [each.name.rpartition(".")[2] for each in fetched.attachments] == ["png", "png", "log"]
    assert all(each.name in fetched.note for each in fetched.attachments)
    (warning,) = fetched.warnings
    assert "cat.png" in warning and f"{elsewhere.url}/cat.png was not fetched" in fetched.note
    assert elsewhere.asked == []
    assert contents(of_issue(hosted.forge, 2, as_of="2020-01-01T00:00:00Z")) == [RED]


def test_giteas_attachments_count_though_no_text_names_them(gitea):
    host, forge = gitea.host, gitea.forge
    host.open_issue("Look", "")
    host.attach(1, "Screen [1].png", RED)
    host.attach(f"comments/{host.comment(1, 'And this')['id']}", "crash.log", LOG)
    fetched = of_issue(forge)
    assert (contents(fetched), fetched.warnings) == ([RED, LOG], ())
    assert fetched.attachments[0].name.startswith("Screen-1")

    gitea.push("topic")
    pull = forge.create_pull_request(Proposal("topic", "main", "Title", "Body"))
    links = {forge.upload_picture(pull.number, "after.png", BLUE, "image/png") for _ in range(2)}
    assert len(links) == len(host.call("bot", "GET", f"/issues/{pull.number}/assets")) == 1
    assert contents(fetch_files(forge, [forge.description(pull)])) == [BLUE]


def test_a_workflows_token_gets_private_pictures_by_their_signed_address(github):
    github.host.repo["private"] = True
    picture, log = github.host.attach(1, "a.png", RED), github.host.attach(1, "a.log", LOG)
    fetched = fetch_files(github.forge, [f"![]({picture}) [log]({log})"])
    assert contents(fetched) == [RED]
    assert "`a.log`" in fetched.warnings[0] and "--attach" in fetched.warnings[0]


@pytest.mark.parametrize(("private", "expected"), [(False, []), (True, [LOG])])
def test_a_public_issue_cannot_have_the_token_read_a_private_upload(github, private, expected):
    host = github.host
    host.repo["private"], host.tokens["ghp_classic"] = private, "maintainer"
    forge = forge_for(host.clone_url, host.env() | {"GITHUB_TOKEN": "ghp_classic"})
    assert contents(fetch_files(forge, [host.attach(1, "a.log", LOG, private=True)])) == expected
    assert any(map(has_token, host.web_requests)) == private


def test_the_token_follows_no_redirect_even_on_the_forge(gitlab, elsewhere):
    host, link = gitlab.host, f"![](/uploads/{SECRET}/a.png)"
    host.interruptions.append(
        Reply(302, headers={"Location": f"{elsewhere.url}/a", "Set-Cookie": "session=1"})
    )
    assert contents(fetch_files(gitlab.forge, [link])) == [RED]
    assert has_token(host.requests[0]) and not has_token(elsewhere.asked[0])
    assert "Cookie" not in elsewhere.asked[0].headers

    host.interruptions.append(Reply(302, headers={"Location": "/api/v4/user"}))
    assert contents(fetch_files(gitlab.forge, [link])) == []
    assert (host.requests[-1].path, has_token(host.requests[-1])) == ("/api/v4/user", False)


def test_an_old_gitlab_gives_pictures_and_its_sign_in_page_is_no_log(gitlab):
    host = gitlab.host
    host.has_download_api = False
    text = f"![]({host.attach(1, 'a.png', RED)}) [log]({host.attach(1, 'secret-plan.log', LOG)})"
    fetched = fetch_files(gitlab.forge, [text])
    assert contents(fetched) == [RED] and not any(map(has_token, host.web_requests))
    assert "secret-plan" in fetched.warnings[0] and "signing in" in fetched.warnings[0]
    (warning,) = fetch_files(gitlab.forge, [text], confidential=True).warnings
    assert "1 file" in warning and "secret-plan" not in warning


def test_each_limit_leaves_out_a_file_with_a_warning(github, monkeypatch):
    for name, value in {"MAX_FILES": 6, "MAX_FILE_BYTES": 1000, "MAX_TOTAL_BYTES": 1500}.items():
        monkeypatch.setattr(attachments, name, value)
    files = {"big.log": b"x" * 1001, "cut.png": RED[:30], "a.mp4": b"x", "a.log": b"a" * 1000}
    files |= {"b.log": b"b" * 501, "c.log": b"c" * 500, "late.log": b""}
    links = [github.host.attach(1, name, data) for name, data in files.items()]
    fetched = fetch_files(github.forge, links)
    assert contents(fetched) == [files["a.log"], files["c.log"]]
    causes = ("above 1,000 bytes", "picture", "recording", "above 500 bytes", "first 6")
    assert all(cause in warning for cause, warning in zip(causes, fetched.warnings, strict=True))
    assert urlsplit(links[-1]).path not in [request.path for request in github.host.web_requests]

    assert contents(fetch_files(github.forge, [links[3], links[5]], beside=19)) == [files["a.log"]]
    many = fetch_files(github.forge, [f"![](/{number}.png)" for number in range(500)])
    assert len(many.warnings) == 11 and "490 more files" in many.warnings[-1]


def test_text_with_no_files_costs_no_request_and_leaves_the_goal_alone(github):
    fetched = fetch_files(github.forge, ["See [the docs](https://x.example/docs)"])
    assert (fetched.in_goal("Goal"), fetched.warnings) == ("Goal", ())
    assert github.host.requests == github.host.web_requests == []


def test_on_github_com_uploads_go_to_its_own_upload_host():
    forge, sent = client("hub"), []
    forge.api.get = lambda path: {"id": 5}
    forge.api.transfers.upload = lambda url, **rest: sent.append((url, rest["params"])) or {"url": "u"}
    forge.upload_picture(1, "a.png", RED, "image/png")
    query = {"name": "a.png", "content_type": "image/png", "repository_id": 5}
    assert sent == [("https://uploads.github.com/user-attachments/assets", query)]
