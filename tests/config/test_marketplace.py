import json
import os

import pytest
from click.testing import CliRunner
from hypothesis import given as for_all
from hypothesis import strategies as st

from orchestra.cli.main import orchestra
from orchestra.config import marketplace, plugin_files
from orchestra.config.located import Location
from orchestra.core.errors import UsageError
from orchestra.repo.export import is_portable
from tests.support.providers import call, finish
from tests.support.repos import commit_files, git, make_repo, write_files
from tests.support.runs import run, serving

INDEX = ".claude-plugin/marketplace.json"
MANIFEST = "kit/.claude-plugin/plugin.json"
INSTALLED = ".orchestra/plugins/kit"


def markdown(name, body="Do it.", more=""):
    return f"---\nname: {name}\ndescription: About {name}.\n{more}---\n{body}\n"


KIT = {"kit/agents/reviewer.md": markdown("reviewer"), "kit/skills/tidy/SKILL.md": markdown("tidy")}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    folder = make_repo(tmp_path / "project", {".gitignore": "lib/\n*.bin\n"})
    monkeypatch.chdir(folder)
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    return folder


@pytest.fixture
def market(tmp_path):
    def make(files=KIT, links=None, top=None, folder="market", **entry):
        index = {"plugins": [{"name": "kit", "source": "./kit", **entry}], **(top or {})}
        write_files(tmp_path / folder, {INDEX: json.dumps(index), **files})
        for path, target in (links or {}).items():
            (tmp_path / folder / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / path).symlink_to(target)
        return make_repo(tmp_path / folder, {})

    return make


def cli(*arguments):
    result = CliRunner().invoke(orchestra, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


def add(source, *flags):
    return cli("packs", "add", "kit", "--from", source, "--json", *flags)


@pytest.mark.slow
async def test_an_installed_agent_loads_a_skill_and_runs_its_script(buggy, market):
    script = '#!/bin/sh\ncd "$(dirname "$0")"; cat ../../lib/words.bin notes.txt; touch cache\n'
    source = market(
        {
            "kit/agents/a.md": markdown(
                "fixer", "See ${CLAUDE_PLUGIN_ROOT}/lib.", "tools: Bash\nskills: tidy\n"
            ),
            "kit/skills/tidy/SKILL.md": markdown("tidy", "Run ${CLAUDE_SKILL_DIR}/go.sh"),
            "kit/skills/tidy/go.sh": script,
            "kit/lib/words.bin": "from the library, ",
            "shared/notes.txt": "from a link",
        },
        {"kit/skills/tidy/notes.txt": "../../../shared/notes.txt"},
    )
    (source / "kit/skills/tidy/go.sh").chmod(0o755)
    commit_files(source, {})
    commit_files(buggy, {".gitignore": "lib/\n*.bin\n"})
    add(source, "--repo", buggy)
    commit_files(buggy, {})
    command = f"{INSTALLED}/skills/tidy/go.sh"
    steps = call("load_skill", name="tidy") + call("shell", command=f"{command}; git status --short")
    with serving([steps, finish("Done.")]) as fake:
        await run(buggy, agents=[{"ref": "kit.fixer"}])
    assert f"See {INSTALLED}/lib.".encode() in fake.requests[0].raw
    loaded, ran = (result.text for result in fake.requests[1].results)
    assert f"Run {command}" in loaded
    assert "from the library, from a link" in ran and "cache" not in ran


def test_a_plugin_is_found_pinned_updated_and_removed(repo, market):
    source = market({**KIT, "kit/skills/tidy/old/logo": b"\xff\x00"}, keywords=["broom"])
    first = git(source, "rev-parse", "HEAD")
    second = commit_files(source, {"kit/skills/tidy/old/logo": None})
    for words, found in ((["TIDY", "broom"], [["reviewer"]]), (["mop"], [])):
        assert [row["agents"] for row in cli("packs", "search", *words, "--from", source, "--json")] == found
    added = add(source, "--ref", first)
    assert (added["commit"], added["agents"], added["skills"]) == (first, ["kit.reviewer"], ["kit:tidy"])
    logo = repo / INSTALLED / "skills/tidy/old/logo"
    assert logo.read_bytes() == b"\xff\x00"
    logo.write_bytes(b"\xfe\x00")
    with pytest.raises(UsageError, match="of your own"):
        add(source)
    add(source, "--force")
    assert cli("packs", "list", "--json")[-1]["commit"] == second and not logo.parent.exists()
    cli("packs", "remove", "kit")
    assert list((repo / ".orchestra").iterdir()) == []


def test_what_would_run_on_the_host_is_left_out_and_named(repo, market):
    agent = markdown("code-reviewer", more="mcpServers: {db: {command: serve}}\n")
    others = dict.fromkeys(["kit/hooks/hooks.json", "kit/.mcp.json", "kit/commands/go.md"], "{}")
    added = add(market({"kit/agents/a.md": agent, **others}, lspServers={"go": {}}))
    left_out = ["hooks", "MCP servers", "language servers", "commands", "the MCP servers of agents/a.md"]
    assert added["left_out"] == left_out
    assert sorted(os.listdir(repo / INSTALLED)) == [".claude-plugin", ".gitignore", "agents"]
    assert "orchestra trust" not in cli("team", "--agent", "kit.code-reviewer")
    assert "About code-reviewer" not in cli("team", "--agent", "code-reviewer", "--json")["agents"][0]["role"]
    write_files(repo, {".claude/agents/own.md": agent})
    assert "orchestra trust" in cli("team", "--agent", "own")
    assert "About code-reviewer" in cli("team", "--agent", "code-reviewer", "--json")["agents"][0]["role"]


MORE = {**KIT, "kit/x/b.md": markdown("b"), "kit/more/s/SKILL.md": markdown("s")}
CUSTOM = {**MORE, MANIFEST: '\ufeff{"agents": "./x/b.md",\r\n"skills": ["./more/"]}'}
AT_ROOT = {f"skills/{name}/SKILL.md": markdown(name) for name in "ab"}


@pytest.mark.parametrize(
    ("files", "entry", "names"),
    [
        (CUSTOM, {}, "kit.b kit:s kit:tidy"),
        (CUSTOM, {"strict": False}, "kit.reviewer kit:tidy"),
        ({**MORE, MANIFEST: "{}"}, {"agents": ["./x"]}, "kit.reviewer kit.b kit:tidy"),
        (AT_ROOT, {"source": "./", "skills": ["./skills/b"]}, "kit:b"),
        (
            {"p/kit/SKILL.md": "Alone."},
            {"source": "kit", "top": {"metadata": {"pluginRoot": "./p"}}},
            "kit:kit",
        ),
        ({**AT_ROOT, "kit/x": ""}, {"links": {"kit/skills": "../skills"}}, "kit:a kit:b"),
    ],
)
def test_layouts(repo, market, files, entry, names):
    added = add(market(files, **entry))
    assert [*added["agents"], *added["skills"]] == names.split()
    assert len(list(repo.rglob("SKILL.md"))) == len(added["skills"])


def url(address, **more):
    return {"source": {"source": "url", "url": address, **more}}


@pytest.mark.parametrize(
    ("files", "entry", "said"),
    [
        ({}, {"source": "../project"}, "marketplace.json:1: `../project` may lead out"),
        ({}, {"skills": "/skills"}, "may lead out"),
        ({}, {"source": "./gone"}, "is not there"),
        ({}, {"source": {"source": "npm"}}, "names no Git commit"),
        ({}, url("ext::true"), "not a plain Git URL"),
        ({}, url("--upload-pack=true"), "not a plain Git URL"),
        ({}, url("https://git.invalid/a.git"), "another host"),
        ({}, url("a/b", sha="main"), "full id"),
        ({}, {"links": {"kit/skills/tidy/x": "../../../../project/.gitignore"}}, "leaves the repository"),
        ({}, {"links": {"kit/skills/tidy/x": ".."}}, "a folder that holds it"),
        ({}, {"top": {"plugins": [{"name": "kit"}] * 2}}, "also called"),
        ({"kit/agents/b.md": markdown("Reviewer")}, {}, "both called"),
        ({"kit/" + "a/" * 20 + "b": ""}, {}, "20 levels"),
        ({"kit/a\x1b[2J": ""}, {}, "^kit/a: This path cannot"),
        ({MANIFEST: "[" * 100 + "]" * 100}, {}, "plugin.json:1"),
        ({"hooked/hooks/hooks.json": "{}"}, {"source": "./hooked"}, "has only: hooks"),
    ],
)
def test_a_bad_plugin_writes_nothing(repo, market, files, entry, said):
    with pytest.raises(UsageError, match=said):
        add(market({**KIT, **files}, **entry))
    assert not (repo / ".orchestra").exists()


def test_limits(repo, market, monkeypatch):
    source = market()
    for module, limit in (
        (plugin_files, "MAX_FILES"),
        (plugin_files, "MAX_BYTES"),
        (marketplace, "MAX_JSON_BYTES"),
    ):
        with monkeypatch.context() as patch, pytest.raises(UsageError, match=r"the limit is 1\.|is over"):
            patch.setattr(module, limit, 1)
            add(source)
    assert add(source)["skills"]


def test_a_plugin_in_another_repository_is_pinned_and_needs_trust_off_known_hosts(repo, market, monkeypatch):
    other = make_repo(repo.parent / "hub/acme/tools.git", KIT)
    pinned = git(other, "rev-parse", "HEAD")
    commit_files(other, {"kit/agents/new.md": markdown("new")})
    local = market(**url(other.as_uri(), path="kit", ref="main"))
    with pytest.raises(UsageError, match=r"on this machine.*--trust"):
        add(local)
    assert "kit.new" in add(local, "--trust")["agents"]
    rewrite = {
        "COUNT": "1",
        "KEY_0": f"url.{repo.parent.as_uri()}/hub/.insteadOf",
        "VALUE_0": "https://github.com/",
    }
    for key, value in rewrite.items():
        monkeypatch.setenv(f"GIT_CONFIG_{key}", value)
    hosted = market(
        folder="second", source={"source": "github", "repo": "acme/tools", "path": "kit", "sha": pinned}
    )
    with pytest.raises(UsageError, match="already installed, from"):
        add(hosted)
    added = add(hosted, "--force")
    assert (added["source"], added["commit"]) == ("https://github.com/acme/tools.git", pinned)
    assert added["agents"] == ["kit.reviewer"]


def test_a_link_in_the_project_cannot_redirect_a_plugin(repo, market):
    write_files(repo, {"src/a.py": "", ".orchestra/plugins/README": ""})
    (repo / INSTALLED).symlink_to("../../src")
    with pytest.raises(UsageError, match="leads this elsewhere"):
        add(market(), "--force")
    assert os.listdir(repo / "src") == ["a.py"]


def test_a_marketplaces_text_stays_text(repo, market):
    source = market({"kit/SKILL.md": markdown('"a\\e[2Jb"')}, description="One\x1b]0;x\x07\nline")
    assert "(0 agents, 1 skill) One line" in cli("packs", "search", "--from", source)
    assert add(source)["skills"] == ["kit:ab"]


@for_all(
    st.lists(st.sampled_from(["a", ".", "..", "/", "\\", " ", ".GIT", "\u200c"]), max_size=8).map("".join)
)
def test_an_accepted_path_stays_in_its_folder(path):
    if is_portable(path):
        assert os.path.normpath(f"/root/{path}") == f"/root/{path}" and ".GIT" not in path.split("/")
    try:
        accepted = marketplace.relative_path(path, Location("file"))
    except UsageError:
        return
    assert f"{os.path.normpath(os.path.join('/root', accepted))}/".startswith("/root/")
