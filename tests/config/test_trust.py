import pytest

from orchestra.config import trust
from orchestra.config.risks import risks_of
from orchestra.config.schema import Team
from orchestra.config.user_limits import CEILINGS
from orchestra.core.environment import Environment
from orchestra.core.errors import UsageError
from tests.support.teams import CONFIG, Files, load

RISKY = [
    "sandbox: host",
    "allow_private: [db.example.com]",
    "env: [TOKEN]",
    "env: {TOKEN: }",
    "mcp_servers: {a: {command: serve}}",
    "mcp_servers: {a: {url: 'https://example.com'}}",
    "accounts: [{id: a, provider: openai, base_url: 'https://example.com'}]",
    "accounts: {a: {provider: openai, key_env: OTHER}}",
    "provider_options: {a: b}",
    "agents: [{id: a, team: [{id: b, provider_options: {a: b}}]}]",
    "forge: {api_url: 'https://example.com'}",
    "forge: {kind: gitlab}",
    "pull_request: {remote: other}",
    "documents: {store: 'postgresql://example.com/db'}",
    "image: registry.internal/app",
    "services: {db: 'registry.example.com:5000/db'}",
    "topology: custom",
    "strategy: custom",
    "agents: [{id: a, kind: custom}]",
]


@pytest.mark.parametrize("text", RISKY)
def test_a_setting_is_a_risk_from_a_repository_and_none_from_the_user(text, tmp_path):
    loaded = load(text, plugins=["custom"])
    [risk] = loaded.risks
    assert (risk.file, risk.line) == (CONFIG, 1)
    assert risks_of(loaded.team) == [risk]
    (tmp_path / "team.yaml").write_text(text)
    assert load({}, config=tmp_path / "team.yaml", plugins=["custom"]).risks == [risk]
    assert load({}, user=text, plugins=["custom"]).risks == []


def test_each_setting_has_been_judged():
    """A new setting fails this until somebody decides which side of the trust rule it is on."""
    harmless = """id name role keywords output_key on_error options supervisor state
        default min_confidence until judge threshold max_iterations synthesizer quorum rounds api
        context_window temperature reasoning_effort goal ask_user
        packages setup checks formatters auto_setup known_failures ci sign_off preview acp"""
    judged_elsewhere = """engine provider model fallback router_model embedding_model auto_review prices
        notify max_concurrent_runs retention temporal"""
    risky = {text.partition(":")[0] for text in RISKY}
    assert set(Team.model_fields) == {*harmless.split(), *judged_elsewhere.split(), *risky, *CEILINGS}


def test_ordinary_settings_need_no_trust():
    text = "env: {A: '${HOME}'}\nnetwork: all\nimage: python:3.12\nservices: ['postgres:16']\nsandbox: docker"
    assert load(text).risks == []


def test_a_plug_in_provider_is_a_risk(tmp_path, monkeypatch):
    assert load("fallback: [acme/m]").risks == []
    (folder := tmp_path / "acme-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (folder / "entry_points.txt").write_text("[orchestra.providers]\nacme = acme:create\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert [risk.setting for risk in load("fallback: [acme/m]").risks] == ["fallback"]
    assert [risk.setting for risk in load("auto_review: acme/m").risks] == ["auto_review"]
    assert load("auto_review: openai/gpt-5").risks == load("auto_review: false").risks == []


def test_a_flag_vouches_for_its_own_value_only():
    risks = load("sandbox: host\nenv: [A, B]", flags={"sandbox": "host", "env": ["A"]}).risks
    assert [risk.setting for risk in risks] == ["env.B"]


def test_a_risk_is_found_behind_a_built_in_workflows_reference():
    path = ".orchestra/agents/code-reviewer.yaml"
    loaded = load({path: "provider_options: {a: b}"}, workflow="pr-review-pipeline")
    assert [risk.file for risk in loaded.risks] == [path]


def test_a_repository_cannot_replace_the_users_account():
    loaded = load(
        "accounts: [{id: mine, provider: openai}, {id: theirs, provider: gemini}]",
        user="accounts: [{id: mine, provider: openai, daily_budget: 1}]",
    )
    assert [(account.id, account.daily_budget) for account in loaded.team.accounts] == [
        ("mine", 1),
        ("theirs", None),
    ]


def test_only_the_repositorys_lowered_prices_are_risks():
    loaded = load("prices: {a: {input: 0, output: 0}}", user="prices: {b: {input: 0, output: 0}}")
    assert [risk.setting for risk in loaded.price_risks(["a", "b"])] == ["prices.a"]
    assert loaded.price_risks([]) == []


def test_trust_in_a_dockerfile_is_pinned_to_its_text():
    environment, loaded = Environment("./Dockerfile"), load({})
    [one], [two] = (loaded.image_risks(environment, Files(Dockerfile=text)) for text in ("FROM a", "FROM b"))
    assert one.digest != two.digest
    assert load({}, flags={"image": "./Dockerfile"}).image_risks(environment, Files()) == []


def test_an_image_that_anyone_could_have_published_is_a_risk():
    assert load({}).image_risks(Environment("python:3.12"), Files()) == []
    assert len(load({}).image_risks(Environment("ghcr.io/someone/app"), Files())) == 1


def test_trust_holds_for_one_repository_and_one_value(home, tmp_path):
    risks = load("mcp_servers: {a: {command: one}}").risks
    with pytest.raises(
        UsageError, match=r'(?s)config.yaml:1: `mcp_servers.a: {"command": "one"}`.*orchestra trust'
    ):
        trust.require(home, tmp_path, risks)
    trust.grant(home, tmp_path, risks)
    trust.require(home, tmp_path, load("max_steps: 3\nmcp_servers: {a: {command: one}}").risks)
    assert trust.untrusted(home, tmp_path, load("mcp_servers: {a: {command: one, args: [x]}}").risks)
    assert trust.untrusted(home, tmp_path / "other", risks) == risks
    trust.revoke(home, tmp_path)
    assert trust.untrusted(home, tmp_path, risks) == risks
