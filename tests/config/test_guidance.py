"""Which instruction files and skills reach the agents."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.config.guidance import MAX_GUIDANCE, Guidance
from orchestra.config.located import Findings
from orchestra.config.skills import read_skills
from orchestra.core.home import orchestra_home
from orchestra.repo.repository import Repository
from tests.support.providers import call, finish
from tests.support.repos import commit_files, make_repo, write_files
from tests.support.runs import run, serving
from tests.support.teams import Files, load

TEAM = "---\norchestra:\n  max_steps: 9\n---\n## Agent: solo\n\nWork alone.\n"
SKILL = "---\ndescription: Ships it.\n---\nTag it."


def rule(front, body="Use tabs."):
    return f"---\n{front}\n---\n{body}\n"


def reaching(files, path):
    return [text for _, text in Guidance(Files(files)).for_path(path)]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("CLAUDE.md", "Use tabs."),
        (".claude/CLAUDE.md", "Use tabs."),
        (".claude/rules/style/tabs.md", "Use tabs."),
        ("GEMINI.md", "Use tabs."),
        (".github/copilot-instructions.md", "Use tabs."),
        (".github/instructions/all.instructions.md", rule('applyTo: "**"')),
        (".cursorrules", "Use tabs."),
        (".cursor/rules/style.mdc", rule("description:\nglobs: *.py\nalwaysApply: true")),
    ],
)
def test_another_tools_file_counts_where_agents_md_has_no_guidance(path, text):
    for saved in (text.encode(), b"\xef\xbb\xbf\r\n" + text.replace("\n", "\r\n").encode()):
        assert load({path: saved}).guidance == "Use tabs."
    assert load({path: text, "AGENTS.md": TEAM}).guidance == "Use tabs."
    assert load({path: text, "AGENTS.md": "Ours."}).guidance == "Ours."
    assert reaching({path: text}, "x.py") == []


def test_copies_and_imports_of_one_another_count_once():
    files = {
        "CLAUDE.md": "@GEMINI.md",
        "GEMINI.md": "One.",
        ".cursorrules": "Two.",
        ".claude/CLAUDE.md": "Two.",
    }
    assert load(files).guidance == "One.\n\nTwo."
    assert load({"AGENTS.md": TEAM, "CLAUDE.md": TEAM, "GEMINI.md": "@AGENTS.md"}).guidance == ""


@pytest.mark.parametrize(
    ("settings", "guidance"),
    [
        ('{"context": {"fileName": ["CONTEXT.md", ".env"]}}', "Ours."),
        ('{"context": {"fileName": "CONTEXT.md"}}', "Ours."),
        ('{"context": 1}', ""),
        ("{", ""),
    ],
)
def test_gemini_may_name_its_own_files(settings, guidance):
    assert (
        load({".gemini/settings.json": settings, "CONTEXT.md": "Ours.", ".env": "KEY=1"}).guidance == guidance
    )


def test_an_override_replaces_the_guidance_and_not_the_team():
    files = {"AGENTS.md": TEAM + "\n# Style\n\nOld.", "AGENTS.override.md": "New."}
    loaded = load(files)
    assert (loaded.guidance, loaded.team.max_steps, loaded.team.agents[0].id) == ("New.", 9, "solo")
    assert load(files | {"AGENTS.override.md": "\n"}).guidance == "# Style\n\nOld."


def test_nested_files_apply_outermost_first():
    files = {"AGENTS.md": "root", "a/AGENTS.md": "hidden", "a/AGENTS.override.md": "a", "a/c/AGENTS.md": "c"}
    files |= {"a/b/CLAUDE.md": "@../n.md", "a/n.md": "b", "a/b/.cursor/rules/r.mdc": rule("globs: src/*.py")}
    assert reaching(files, "./a/b/x.py") == reaching(files, "a/b") == ["a", "b"]
    assert reaching(files, "a/b/src/x.py") == ["a", "b", "Use tabs."]
    assert reaching(files, "x.py") == reaching(files, "../a/x.py") == []


@pytest.mark.parametrize(
    ("path", "front"),
    [
        (".cursor/rules/ts.mdc", "description: Types\nglobs: *.tsx, *.ts\nalwaysApply: false"),
        (".cursor/rules/ts.mdc", "globs: **/*.{tsx,ts}"),
        (".cursor/rules/ts.mdc", "globs: [*.tsx, *.ts]"),
        (".cursor/rules/ts.mdc", 'globs: ["!", "[z-a]", "./src/**/*.ts"]'),
        (".claude/rules/ts.md", 'paths:\n  - "{lib,src}/**/*.ts"'),
        (".claude/rules/ts.md", "paths:\n  - **/*.tsx\n  - **/*.ts"),
        (
            ".github/instructions/web/ts.instructions.md",
            'applyTo: "**/*.tsx,**/*.ts"\nexcludeAgent: code-review',
        ),
    ],
)
def test_a_rule_with_patterns_applies_only_to_files_that_match(path, front):
    files = {path: rule(front)}
    loaded = load(files)
    assert (loaded.guidance, loaded.skills, loaded.warnings) == ("", [], [])
    assert (reaching(files, "src/app/x.ts"), reaching(files, "src/app/x.py")) == (["Use tabs."], [])


def test_rules_that_are_on_request_or_for_others_or_broken():
    files = {
        ".cursor/rules/sql.mdc": rule("description: Migrations\nglobs:\nalwaysApply: false"),
        ".cursor/rules/manual.mdc": rule("alwaysApply: false"),
        ".cursor/rules/open.mdc": "---\nalwaysApply: true\n",
        ".github/instructions/r.instructions.md": rule('applyTo: "**"\nexcludeAgent: "coding-agent"'),
        "GEMINI.md": "Use tabs.".encode("utf-16"),
    }
    loaded = load(files)
    assert (loaded.guidance, reaching(files, "x.py")) == ("", [])
    assert [(skill.name, skill.description) for skill in loaded.skills] == [("sql", "Migrations")]
    assert [warning.partition(":")[0] for warning in loaded.warnings] == [
        "GEMINI.md",
        ".cursor/rules/open.mdc",
    ]


def test_imports_are_expanded_outside_code():
    text = "A\n@docs/style.md\nSee @README, not `@x.md` or me@x.md.\n@<DIR>/x.md\n\n```\n@x.md\n```"
    files = {"docs/style.md": "B\n@./my\\ notes.md\n@../AGENTS.md", "docs/my notes.md": "C", "README": "D"}
    loaded = load({"AGENTS.md": text, "x.md": "never", **files})
    assert loaded.guidance == text.replace("@docs/style.md", "B\nC") + "\n\n[From README]\nD"
    assert not loaded.warnings


def test_only_the_repositorys_documents_are_imported(tmp_path):
    repo, text = make_repo(tmp_path / "repo", {"a.md": "Inside."}), "@../out.md\n@link.md\n@.env\n@~/out.md"
    write_files(tmp_path, {"out.md": "Outside.", "repo/.env": "KEY=1", "repo/CLAUDE.md": f"@a.md\n{text}"})
    (repo / "link.md").symlink_to("../out.md")
    findings = Findings()
    guidance = Guidance(Repository.open(repo, orchestra_home()).working_files(), findings).at_start({})
    assert (guidance, len(findings.warnings)) == (f"Inside.\n{text}", 3)


def test_imports_stop_at_five_deep():
    loaded = load({"AGENTS.md": "@1.md"} | {f"{n}.md": f"{n}\n@{n + 1}.md" for n in range(1, 9)})
    assert loaded.guidance == "1\n2\n3\n4\n5\n@6.md"
    assert loaded.warnings == ["5.md: `@6.md` is not imported: imports nest too deep."]


@given(st.lists(st.tuples(st.lists(st.integers(0, 5), max_size=4), st.booleans()), min_size=1, max_size=6))
def test_any_web_of_imports_fits_and_repeats_nothing(documents):
    files = {"AGENTS.md": b"@0.md"}
    for number, (imports, is_long) in enumerate(documents):
        lines = [f"Rule {number}.", *(f"@{name}.md" for name in imports), "x" * 30_000 * is_long]
        files[f"{number}.md"] = "\n".join(lines).encode()
    guidance = Guidance(Files(files)).at_start({})
    assert guidance.startswith("Rule 0.") and len(guidance) < MAX_GUIDANCE + 100
    assert all(guidance.count(f"Rule {number}.") <= 1 for number in range(6))


def test_skills_are_found_in_other_tools_folders_in_subfolders_and_behind_links(tmp_path):
    folders = [".cursor/skills/a", ".gemini/skills/b", "web/.claude/skills/a", "kit/c", "all/d", "docs/e"]
    repo = make_repo(
        tmp_path / "repo", {f"{folder}/SKILL.md": SKILL for folder in [*folders, ".codex/skills/f"]}
    )
    (repo / ".cursor/skills/c").symlink_to("../../kit/c")
    (repo / ".claude").mkdir()
    (repo / ".claude/skills").symlink_to("../all")
    commit_files(
        repo, {".codex/skills/f/agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n"}
    )
    repository = Repository.open(repo, orchestra_home())
    for files in (repository.working_files(), repository.files("HEAD")):
        names = {skill.name for skill in read_skills(files, [], Findings())}
        assert names == {"a", "b", "c", "d", "web:a"}


@pytest.mark.slow
async def test_other_tools_files_reach_the_model(buggy):
    (buggy / ".claude/skills").mkdir(parents=True)
    (buggy / ".claude/skills/ship").symlink_to("../../kit/ship")
    files = {"CLAUDE.md": "@docs/style.md", "docs/style.md": "Write plainly.", "kit/ship/SKILL.md": SKILL}
    commit_files(buggy, files | {".cursor/rules/py.mdc": rule("globs: *.py")})
    with serving(
        [call("read_file", path="calc.py") + call("load_skill", name="ship"), finish("Read.")]
    ) as fake:
        await run(buggy)
    assert "Write plainly." in fake.requests[0].system and "Use tabs." not in fake.requests[0].system
    read, skill = fake.requests[1].results
    assert read.text.endswith("[Guidance from .cursor/rules/py.mdc]\nUse tabs.")
    assert skill.text.endswith("Tag it.")
