"""What Orchestra and the GitHub fake say to each other, against GitHub's API description as githubkit has it."""

import json
import re
from importlib import import_module
from importlib.metadata import distribution

import pytest
from pydantic import TypeAdapter, ValidationError

from orchestra.forges.forge import LineComment, Proposal, Thread
from orchestra.forges.pulls import ensure_pull_request
from tests.support.github import FakeGitHub

pytestmark = pytest.mark.slow

PACKAGE = "githubkit_schemas.v2026_03_10"
# The fake's own bookkeeping, which Orchestra does not read.
PRIVATE = {"issue", "pull"}


def operations():
    """Each operation's source by method and path. Reading it spares importing every model."""
    folder = distribution("githubkit-schemas-2026-03-10").locate_file(PACKAGE.replace(".", "/"))
    found = {}
    for name in ("actions", "checks", "issues", "pulls", "repos", "users"):
        for source in re.split(r"\n    (?:async )?def ", (folder / f"rest/{name}.py").read_text("utf-8")):
            if named := re.search(r"^ {8}(GET|POST|PATCH|PUT) (/\S*)$", source, re.M):
                found[named[1], re.sub(r"\{\w+}", "[^/]+", named[2])] = source
    return found


def faults(expression, source, value):
    """The fake leaves out fields that Orchestra does not read, so only a request must be complete."""
    models = import_module(f"{PACKAGE}.models")
    names = {name: getattr(models, name) for name in re.findall(r"\b(?!Union|None)[A-Z]\w+", expression)}
    adapter = TypeAdapter(eval(expression, vars(import_module("typing")) | names))
    try:
        adapter.validate_json(json.dumps(value), strict=True, extra="forbid")
    except ValidationError as error:
        problems = [problem for problem in error.errors() if source == "request" or not is_left_out(problem)]
        # An issue's event is one of many kinds, and is held only to the kind that it names.
        return [problem for problem in problems if not is_of_another_event(problem, value)]
    return []


def is_of_another_event(error, events):
    index, kind, *_ = (*error["loc"], "", "")
    return str(kind).endswith("IssueEvent") and kind != f"{events[index]['event'].title()}IssueEvent"


def is_left_out(error):
    # An optional field is a union with UNSET, and its real type reports any fault.
    if error["loc"][-1:] == ("literal[<UNSET>]",):
        return True
    return error["type"] == "missing" or (error["type"] == "extra_forbidden" and error["loc"][-1] in PRIVATE)


def use_every_route(hosted, folder):
    host, forge = hosted.host, hosted.forge
    host.tokens[host.token] = "owner"
    assert (forge.login(), forge.default_branch(), forge.can_write("maintainer")) == ("owner", "main", True)
    thread = Thread(host.open_issue("It crashes", None)["number"])
    assert forge.issue(thread.number).body == ""
    forge.update_comment(thread, forge.add_comment(thread, "Working").id, "Done")
    forge.comments(thread)
    commit = hosted.push("fix")
    proposal = Proposal("fix", "main", "Fix", "Why", False, ("bug",), ("maintainer", "acme/backend"))
    for _ in range(2):
        number = ensure_pull_request(forge, proposal).pull_request.number
    forge.pull_request(number), forge.patches(number), forge.issue(number)
    forge.post_review(number, commit, "Fine", [LineComment("app.py", 11, "Why?")])
    forge.reply(number, forge.reviews(number)[0].comments[0], "Because")
    forge.set_status(commit, passed=True, description="Verified", url="https://example.com")
    host.finish_job(commit, "test", "FAILED")
    forge.failed_jobs(commit)
    host.upload_artifact(7, "record", {"a": "b"})
    forge.download_artifact(7, "record", folder / "record.zip")
    forge.retarget(number, "main"), forge.open_pull_requests(), forge.merge(number, commit)
    host.label(thread.number, "bug")
    forge.close_issue(forge.create_issue("Tidy", "Weekly").number)
    forge.threads(since="2020-01-01T00:00:00Z"), forge.threads(label="bug"), forge.activity(thread.number)


def test_each_request_and_reply_is_as_github_describes_it(github, tmp_path):
    use_every_route(github, tmp_path)
    described, wrong = operations(), []
    for request, reply in github.host.exchanges:
        path = request.path.removeprefix(github.host.api_path)
        (source,) = (
            text for (m, p), text in described.items() if m == request.method and re.fullmatch(p, path)
        )
        known = re.search(r"params = \{(.*?)}", source, re.S)
        assert set(request.query) <= set(re.findall(r'"(\w+)":', known[1] if known else "")), path
        found = []
        if request.body:
            body = re.search(r"type_validate_python\(\s*(.*?),\s*json,?\s*\)", source, re.S)[1]
            found += faults(body, "request", request.json)
        if model := re.search(r"response_model=(.*?),\n {12}\w|response_model=(.*?),\n {8}\)", source, re.S):
            found += faults(model[1] or model[2], "reply", json.loads(reply.body))
        else:
            assert reply.status == 302, path
        wrong += (f"{request.method} {path} {problem['loc']}: {problem['msg']}" for problem in found)
    assert not wrong, "\n".join(wrong)

    routes = {handler.route for handler in vars(FakeGitHub).values() if hasattr(handler, "route")}
    asked = [request for request, _ in github.host.exchanges]
    unused = {
        pattern
        for method, pattern in routes
        if not any(
            sent.method == method and re.fullmatch(github.host.expand(pattern), sent.path) for sent in asked
        )
    }
    assert unused == {"/api/graphql"}


def test_an_issue_or_comment_may_come_with_no_body(github):
    for payload in (github.host.open_issue("It crashes", None), github.host.comment(1, "")):
        del payload["body"]
    assert [github.forge.issue(1).body, github.forge.comments(Thread(1))[0].body] == ["", ""]


@pytest.mark.parametrize("change", [{"draft": "yes"}, {"is_draft": True}, {"head": None}])
def test_a_wrong_request_would_be_noticed(change):
    request = {"head": "fix", "base": "main", "title": "Fix"}
    assert not faults("ReposOwnerRepoPullsPostBody", "request", request)
    assert faults("ReposOwnerRepoPullsPostBody", "request", request | change)
