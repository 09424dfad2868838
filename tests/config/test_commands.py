import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from orchestra.cli.main import orchestra
from orchestra.core.errors import UsageError
from tests.support.repos import commit_files, make_repo, write_files
from tests.support.teams import CONFIG

PYTHON = {"requirements.txt": "pytest\n", "tests/test_a.py": "def test_a(): ...\n"}
INDEX = "packs:\n- {name: api, description: Reviews APIs, files: [api/agents/api.yaml]}\n"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    folder = make_repo(tmp_path / "project", PYTHON)
    monkeypatch.chdir(folder)
    return folder


def run(*arguments):
    result = CliRunner().invoke(orchestra, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def test_team_shows_what_was_resolved_and_from_where(repo):
    write_files(repo, {CONFIG: "provider: claude\nmodel: m\nenv: {KEY: hush}\nsandbox: host"})
    shown = run("team", "--json")
    assert (shown["topology"], shown["supervisor"], shown["max_budget"]) == ("hierarchical", "lead", 10)
    assert (shown["agents"][0]["model"], shown["sources"]["model"]) == ("anthropic/m", f"{CONFIG}:2")
    assert "pytest" in shown["checks"][0]
    text = run("team")
    assert "lead (supervisor)" in text and "detected:" in text and "orchestra trust" in text
    assert "env.KEY" in text and "hush" not in text
    assert run("team", "--graph").startswith("flowchart TD")
    assert "max_steps" in json.loads(run("team", "--schema"))["properties"]


def test_our_own_team_loads():
    shown = run("team", "--json", "--repo", Path(__file__).parents[2])
    assert (shown["sources"]["agents"].split(":")[0], shown["warnings"], shown["needs_trust"]) == (
        "AGENTS.md",
        [],
        [],
    )


def test_trust_covers_settings_a_dockerfile_and_prices_until_they_change(repo):
    settings = (
        "sandbox: docker\nenv: [TOKEN]\nimage: ./Dockerfile\nprices: {openai/gpt-4o: {input: 0, output: 0}}"
    )
    commit_files(repo, {CONFIG: settings, "Dockerfile": "FROM a"})
    assert [setting["trusted"] for setting in run("trust", "--list", "--json")["settings"]] == [False] * 3
    assert run("trust").count("Trusted: ") == 3
    assert run("team", "--json")["needs_trust"] == []
    commit_files(repo, {"Dockerfile": "FROM b"})
    assert len(run("team", "--json")["needs_trust"]) == 1
    run("trust", "--revoke")
    assert len(run("team", "--json")["needs_trust"]) == 3


def test_init_writes_what_was_detected_once(repo):
    commit_files(repo, {"compose.yaml": "services:\n  db:\n    image: postgres:16\n"})
    detected = run("team", "--json")["checks"]
    assert run("init", "--json")["written"] == ["AGENTS.md"]
    shown = run("team", "--json")
    assert (shown["checks"], shown["services"][0]["image"]) == (detected, "postgres:16")
    assert "checks" not in shown["sources"], "checks that nobody has tried are only a comment"
    assert shown["sources"]["services"].startswith("AGENTS.md:")
    assert run("init", "--json") == {"written": [], "existing": "AGENTS.md"}


@pytest.mark.parametrize("guidance", [{}, {"AGENTS.md": "Ours"}])
def test_init_spells_out_the_default_team(repo, guidance):
    write_files(repo, guidance)
    default = run("team", "--json")["agents"]
    written = run("init", "--json")
    shown = run("team", "--json")
    assert written["agents"] == ["lead", "explorer", "reviewer"]
    assert shown["sources"]["agents.reviewer"].startswith(written["written"][0])
    for agent in (*default, *shown["agents"]):
        agent["instruction"] = agent["instruction"].strip()
    assert (shown["agents"], shown["warnings"], shown["needs_trust"]) == (default, [], [])


@pytest.mark.parametrize("name", ["AGENTS.md", "CLAUDE.md"])
def test_init_leaves_existing_guidance_alone(repo, name):
    write_files(repo, {name: "Ours"})
    assert run("init", "--json")["written"] == [CONFIG]
    assert ((repo / name).read_text(), run("team", "--json")["guidance"]) == ("Ours", "Ours")


def test_convert_goes_both_ways_in_place(repo):
    manifest = {"manifest_version": "1.0.0", "team": [{"agent_id": "a", "system_instruction": "Go."}]}
    path = repo / "orchestration-manifest.json"
    write_files(repo, {path.name: json.dumps(manifest), "CLAUDE.md": "Ours\n"})
    (repo / "AGENTS.md").symlink_to("CLAUDE.md")
    assert "## Agent: a" in run("convert", "--print")
    assert (repo / "AGENTS.md").read_text() == "Ours\n"
    run("convert")
    path.unlink()
    run("convert")
    assert json.loads(path.read_text()) == manifest
    assert (repo / "AGENTS.md").is_symlink() and "Ours" in (repo / "CLAUDE.md").read_text()


def test_a_pack_is_pinned_updated_and_removed_without_losing_edits(repo, tmp_path):
    source = make_repo(
        tmp_path / "source", {"orchestra-packs.yaml": INDEX, "api/agents/api.yaml": "role: One"}
    )
    first = commit_files(source, {})
    second = commit_files(source, {"api/agents/api.yaml": "role: Two"})
    url, installed = source.as_uri(), repo / ".orchestra/agents/api.yaml"
    assert [pack["name"] for pack in run("packs", "search", "apis", "--from", url, "--json")] == ["api"]
    assert run("packs", "add", "api", "--from", url, "--ref", first, "--json")["commit"] == first
    assert run("team", "--agent", "api", "--json")["agents"][0]["role"] == "One"
    run("packs", "add", "api", "--from", url)
    assert (run("packs", "list", "--json")[-1]["commit"], installed.read_text()) == (second, "role: Two")
    installed.write_text("role: Mine")
    for command in (["remove", "api"], ["add", "api", "--from", url]):
        with pytest.raises(UsageError, match="text of your own"):
            run("packs", *command)
    run("packs", "remove", "api", "--force")
    assert [path for path in (repo / ".orchestra").rglob("*") if path.is_file()] == []


def test_a_built_in_pack_can_be_copied_to_edit(repo):
    before = run("team", "--agent", "doc-writer", "--json")
    run("packs", "add", "doc-writer")
    after = run("team", "--agent", "doc-writer", "--json")
    assert (after["agents"], after["sources"]["agents"][:11]) == (before["agents"], ".orchestra/")
    assert "security-scanner" in run("packs", "search", "Vulnerabilities")


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"README.md": ""}, "no orchestra-packs.yaml"),
        ({"orchestra-packs.yaml": INDEX}, "which is not there"),
        ({"orchestra-packs.yaml": INDEX.replace("agents/api", "../config")}, "cannot hold"),
        ({"orchestra-packs.yaml": INDEX, "api/agents/api.yaml": "rol: x"}, "Did you mean `role`"),
    ],
)
def test_a_bad_pack_writes_nothing(repo, tmp_path, files, said):
    with pytest.raises(UsageError, match=said):
        run("packs", "add", "api", "--from", make_repo(tmp_path / "source", files))
    assert not (repo / ".orchestra").exists()


def test_a_lock_cannot_name_other_files_for_removal(repo):
    entry = {"description": "", "source": "", "commit": None, "files": {"../requirements.txt": ""}}
    write_files(repo, {".orchestra/packs.lock": json.dumps({"a": entry})})
    with pytest.raises(UsageError, match="damaged"):
        run("packs", "remove", "a", "--force")
    assert (repo / "requirements.txt").exists()


@pytest.mark.slow
def test_a_run_stops_for_trust_and_gets_past_it_once_granted(repo):
    def start():
        # With no goal, a run that is allowed stops at the next check, before it starts anything.
        command = [sys.executable, "-c", "from orchestra.cli.main import run_main; run_main()"]
        return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    write_files(repo, {CONFIG: "sandbox: host"})
    refused = start()
    assert refused.returncode == 2
    assert f'{CONFIG}:1: `sandbox: "host"`' in refused.stderr and "orchestra trust" in refused.stderr
    run("trust")
    assert "There is no goal" in start().stderr
