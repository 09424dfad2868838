"""What is checked of a run's engines before anything is spent."""

import json
from dataclasses import replace
from importlib import metadata

import pytest

from orchestra.config.run_request import RunRequest
from orchestra.core.codec import to_data
from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.extensions import Extensions
from orchestra.evals.bench.contenders import contenders
from orchestra.evals.compare import compare
from orchestra.evals.run_suite import plan_suite
from orchestra.maintenance.doctor import Doctor
from orchestra.records.trust import risks_in
from orchestra.repo.repository import Repository
from orchestra.runs.prepare import prepare
from tests.support.engine_programs import offer_entry_point
from tests.support.repos import commit_files
from tests.support.runs import MODEL, team_file

GPT = "openai/gpt-6.2-sol"


@pytest.fixture
def prepared(buggy, home, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "a-key-that-is-never-sent")

    def prepare_run(model=None, **fields):
        request = RunRequest(
            goal="Fix add", repo=buggy, settings={"sandbox": "host", "model": model}, **fields
        )
        return prepare(request, Extensions(), home)

    return prepare_run


@pytest.fixture
def without_codex(monkeypatch):
    real = metadata.distribution
    monkeypatch.setattr(metadata, "distribution", lambda name: real(name.replace("codex", "absent")))


async def test_a_model_or_key_that_the_engine_lacks_is_refused(prepared, monkeypatch):
    assert (await prepared(GPT, engine="codex")).spec.team["agents"][0]["engine"] == "codex"
    with pytest.raises(UsageError, match=f"codex.*{MODEL}|{MODEL}.*codex"):
        await prepared(MODEL, engine="codex")
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(UsageError, match="OPENAI_API_KEY"):
        await prepared(engine="orchestra,codex")


async def test_a_missing_extra_is_refused_with_its_command(prepared, without_codex, buggy, home):
    with pytest.raises(UsageError, match=r"needs the package openai-codex-cli-bin\. Run `.*install"):
        await prepared(engine="claude-code,codex")

    async def report(engine):
        findings = Doctor(RunRequest(repo=buggy, engine=engine, settings={"sandbox": "host"}), home).findings
        (found,) = [each async for each in findings(False, print) if each.subject == "Engines"]
        return found.ok, found.detail

    assert (await report("codex"))[0] is False
    assert await report("claude-code") == (
        True,
        f"claude-code: claude-agent-sdk {metadata.version('claude-agent-sdk')}",
    )


async def test_several_engines_get_an_attempt_each(prepared):
    spec = (await prepared(engine="orchestra,claude-code,codex", models=[MODEL, GPT])).spec
    assert (spec.attempts, spec.engines) == (4, ("orchestra", "claude-code", "codex"))
    with pytest.raises(UsageError, match="too many for --attempts 1"):
        await prepared(engine="orchestra,codex", attempts=1)


async def test_only_the_user_can_have_a_plug_in_engine_loaded(prepared, buggy, home, tmp_path, monkeypatch):
    loaded = offer_entry_point(tmp_path, monkeypatch, "theirs")
    spec = replace((await prepared()).spec, engines=("orchestra", "theirs"))
    record = [Event(1, 0.0, 0.0, spec.kind, to_data(spec))]
    risks = risks_in(record, Repository.open(buggy, home), home)
    assert ("engine", json.dumps("theirs")) in [(risk.setting, risk.value) for risk in risks]
    with pytest.raises(UsageError, match="A client cannot choose"):
        await prepared(engine="theirs", from_client=True)
    commit_files(buggy, team_file({"id": "a", "engine": "theirs"}))
    with pytest.raises(UsageError, match="loads an installed plug-in's code"):
        await prepared()
    assert not loaded.exists()
    with pytest.raises(UsageError, match="does not load"):
        await prepared(trust=True)
    assert loaded.exists()


def test_a_benchmark_scores_each_engine_beside_one_agent_on_the_same_model():
    found = contenders(RunRequest(engine="claude-code,codex"), models=[MODEL, GPT])
    assert [(each.name, each.own_request.engine) for each in found] == [
        (f"team (claude-code) on {MODEL}", ("claude-code",)),
        (f"one agent on {MODEL}", ()),
        (f"team (codex) on {GPT}", ("codex",)),
        (f"one agent on {GPT}", ()),
    ]


async def test_engines_are_refused_where_they_cannot_be_measured(prepared, buggy):
    with pytest.raises(UsageError, match="compare engines on a suite"):
        await compare([MODEL], prompt="Hello", engine="codex")
    with pytest.raises(UsageError, match="one engine"):
        await plan_suite("explorer", repo=buggy, engine="codex,claude-code")
    with pytest.raises(UsageError, match="--record does not work with engines"):
        await plan_suite("explorer", repo=buggy, engine="codex", record=True, sandbox="host")
