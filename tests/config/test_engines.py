import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.config.engines import variants
from orchestra.config.risks import risks_of
from orchestra.config.run_options import build_request
from orchestra.config.schema import Team
from orchestra.core.engines import engine_names
from orchestra.core.errors import UsageError
from orchestra.runs.attempts import teams_for
from tests.support.engine_programs import offer_entry_point
from tests.support.teams import CONFIG, load, problems

READER = "tools: [read_file, search]"
CLAUDE, GPT, GEMINI = "anthropic/claude-sonnet-5-5", "openai/gpt-6.2-sol", "gemini/gemini-4-neon"


def engines_of(team):
    return {agent.id: agent.engine for agent in team.all_agents()}


def only(team):
    (agent,) = team.all_agents()
    return agent


@pytest.mark.parametrize("way", [{"engines": ["codex"]}, {"user": "engine: Codex"}])
def test_the_default_team_becomes_the_engine_alone(way):
    loaded = load({}, **way)
    lead = only(loaded.team)
    assert (lead.id, lead.engine, lead.model, lead.instruction) == ("lead", "codex", "openai", "")
    assert (loaded.warnings, loaded.risks) == ([], [])
    assert Team.model_validate(loaded.team.model_dump(mode="json")) == loaded.team


def test_a_supervisor_that_does_the_work_keeps_its_instruction_and_is_told_of():
    loaded = load("agents: [{id: dev, instruction: Be brief.}, explorer]", engines=["claude-code"])
    assert (only(loaded.team).instruction, only(loaded.team).engine) == ("Be brief.", "claude-code")
    assert loaded.warnings == [
        "`dev` works alone, without `explorer`, since claude-code cannot delegate to them."
    ]


@pytest.mark.parametrize(
    ("text", "switched"),
    [
        (f"agents: [{{id: boss}}, {{id: a}}, {{id: b}}, {{id: c, {READER}}}]", "a b"),
        ("agents: [{id: boss}, {id: a}, {id: b, tools: [write_file, browser]}]", "a"),
        ("{topology: loop, judge: j, agents: [{id: a}, {id: j}]}", "a"),
        (f"{{topology: loop, agents: [{{id: a}}, {{id: r, {READER}}}]}}", "a"),
        ("{topology: mesh, agents: [{id: p, team: [{id: a}]}, {id: q}]}", "a"),
        (f"{{topology: sequential, agents: [{{id: a, engine: claude-code, {READER}}}, {{id: b}}]}}", "a b"),
        (f"agents: [{{id: a, {READER}}}]", "a"),
    ],
)
def test_the_flag_reaches_the_agents_that_do_the_work(text, switched):
    found = engines_of(load(text, engines=["codex"]).team)
    assert {id: engine for id, engine in found.items() if engine} == dict.fromkeys(switched.split(), "codex")


def test_a_teams_engine_is_only_a_default_and_the_flag_overrides_it():
    text = "{engine: codex, topology: sequential, agents: [{id: a, engine: orchestra}, {id: b}]}"
    assert engines_of(load(text).team) == {"a": None, "b": "codex"}
    assert engines_of(load(text, engines=["orchestra"]).team) == {"a": None, "b": None}
    reading = load({}, user="engine: codex", agent="explorer")
    assert (engines_of(reading.team), reading.warnings) == ({"explorer": None}, [])
    (warning,) = load("{topology: mesh, agents: [{id: a}, {id: b}]}", user="engine: codex").warnings
    assert "`engine: codex` is not used" in warning


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("engine: codx", "Unknown engine `codx`. Did you mean `codex`?"),
        ("agents: [{id: a, engine: claude}]", "Unknown engine `claude`"),
        ("agents: [{id: a, engine: codex}, {id: b}]", "`a` supervises"),
        ("agents: [{id: a, engine: codex, team: [{id: b}]}]", "`a` supervises"),
        (
            "{topology: mesh, agents: [{id: a}, {id: g, topology: vote, agents: [{id: b, engine: codex}]}]}",
            "mesh",
        ),
        ("{topology: loop, judge: j, agents: [{id: a}, {id: j, engine: codex}]}", "`j` judges a loop"),
        ("{topology: loop, agents: [{id: a, engine: codex}]}", "calls `exit_loop`"),
        ("agents: [{id: a, engine: codex, temperature: 0}]", "would ignore `temperature`"),
        ("agents: [{id: a, engine: codex, tools: [shell, ask_user]}]", "cannot be given `ask_user`"),
        ("agents: [{id: a, engine: acp}]", "no command"),
        ("agents: [{id: a, acp: {command: x}}]", "`acp` has no effect"),
        ("agents: [{id: a, engine: acp, acp: {command: x, state: ../etc}}]", "inside the sandbox's home"),
    ],
)
def test_what_cannot_work_is_refused_at_its_line(text, cause):
    (problem,) = problems(text)
    assert problem.startswith(f"{CONFIG}:1") and cause in problem


@pytest.mark.parametrize(
    ("text", "engine", "cause"),
    [
        ({}, "codx", "Did you mean `codex`?"),
        ({}, "codex:fast", "Unknown engine"),
        ({}, "acp", "--engine acp:COMMAND"),
        ("{topology: mesh, agents: [{id: a}, {id: b}]}", "codex", "`a` is in a mesh"),
        ("{topology: loop, agents: [{id: a}]}", "codex", "until: checks"),
    ],
)
def test_a_flag_that_cannot_work_is_refused(text, engine, cause):
    (problem,) = problems(text, engines=[engine])
    assert cause in problem


def test_a_model_is_replaced_only_where_nobody_paired_it_with_the_engine():
    loaded = load(f"{{model: {CLAUDE}, temperature: 0}}", engines=["codex"])
    assert (only(loaded.team).model, only(loaded.team).temperature) == ("openai", None)
    assert "`temperature`" in loaded.warnings[0] and f"Codex cannot call {CLAUDE}" in loaded.warnings[1]
    assert only(load(f"model: {CLAUDE}", engines=["claude-code"]).team).model == CLAUDE
    assert only(load({}, flags={"model": CLAUDE}, engines=["codex"]).team).model == CLAUDE
    assert only(load(f"agents: [{{id: a, engine: codex, model: {CLAUDE}}}]").team).model == CLAUDE
    user = "accounts: {work: {provider: openai}}"
    assert only(load({}, user=user, flags={"account": "work"}, engines=["codex"]).team).account_id == "work"


def test_an_acp_agent_takes_the_teams_program_or_the_flags():
    text = "{engine: acp, acp: {command: mine, install: make}}"
    assert only(load(text).team).acp.install == ("make",)
    flagged = only(load(text, engines=engine_names("ACP: Other --a=1,2")).team).acp
    assert (flagged.command, flagged.install) == ("Other --a=1,2", ())
    assert only(load(text, engines=["codex"]).team).acp is None


def test_a_plug_in_engine_needs_trust_and_is_not_loaded_to_find_that_out(tmp_path, monkeypatch):
    loaded_marker = offer_entry_point(tmp_path, monkeypatch, "theirs")
    for text in ("engine: theirs", "agents: [{id: a, engine: theirs}]"):
        loaded = load(text)
        assert [risk.setting for risk in loaded.risks] == ["engine"]
        assert risks_of(loaded.team) == loaded.risks
    assert load({}, engines=["theirs"]).risks == load({}, user="engine: theirs").risks == []
    assert not loaded_marker.exists()


def test_each_engine_is_paired_with_the_models_that_it_can_call():
    engines = build_request({"engine": "orchestra, claude-code,codex"}).engine
    assert list(map(str, variants(engines, [CLAUDE, GEMINI]))) == [
        f"orchestra on {CLAUDE}",
        f"orchestra on {GEMINI}",
        f"claude-code on {CLAUDE}",
        "codex",
    ]
    with pytest.raises(UsageError, match=f"{GEMINI} has no API"):
        variants(engines[1:], [GPT, GEMINI])

    own, claude, codex, again = teams_for(load("engine: codex", engines=engines).team, 4, [], engines)
    assert engines_of(own) == {"lead": None, "explorer": None, "reviewer": None} and again == own
    assert [(only(team).engine, only(team).model) for team in (claude, codex)] == [
        ("claude-code", "anthropic"),
        ("codex", "openai"),
    ]


@given(st.lists(st.text("aAcp:, ", max_size=12), max_size=4))
def test_reading_engine_names_again_changes_nothing(values):
    names = engine_names(values)
    assert engine_names(names) == names and all(names)
