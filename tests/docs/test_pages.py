"""The manual's commands, settings and links are those of the product."""

import re
import shlex
from contextlib import suppress

import click
import pytest

from docs.write_commands import PAGE, reference
from orchestra.cli.main import orchestra
from tests.support.docs import DOCS, PAGES, ROOT, blocks
from tests.support.teams import load

# Their YAML is a workflow, a suite, an index or an agent's own settings.
OTHER_YAML = ("github-actions", "packs", "providers", "teams", "testing")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


on_every_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def faults_of(line):
    """What `orchestra` would not know in a command line."""
    words = shlex.split(re.split(r" [|&<>#]", line.replace("orchestra-run", "orchestra run", 1))[0])[1:]
    command, context = orchestra, click.Context(orchestra)
    while isinstance(command, click.Group) and words and re.fullmatch("[a-z]+", words[0]):
        if (command := command.get_command(context, name := words.pop(0))) is None:
            return [name]
    known = {"-h", "--help"}.union(*(each.opts + each.secondary_opts for each in command.params))
    unknown = [word for word in words if re.fullmatch("--?[a-z][a-z-]*", word) and word not in known]
    # Prose may name a flag without its value.
    with suppress(click.UsageError):
        if not isinstance(command, click.Group):
            _, extra, _ = command.make_parser(click.Context(command)).parse_args(words)
            unknown += [word for word in extra if not word.isdigit()]
    return unknown


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_command_reference_is_current():
    assert PAGE.read_text("utf-8") == reference(), "Run: python docs/write_commands.py"


def test_a_wrong_command_line_would_be_noticed():
    assert faults_of("orchestra lsit") == ["lsit"]
    assert faults_of("orchestra-run --gaol x --pr") == ["--gaol"]
    assert faults_of('orchestra run "Fix it" --pr') == ["Fix it"]


@on_every_page
def test_every_command_and_flag_exists(page):
    lines = re.findall(r"`(orchestra(?:-run)? [^`\n]+)`", page.read_text("utf-8"))
    for block in blocks(page, "sh", "console"):
        lines += re.findall(r"(?:^|\$ |&& |\| |bin/)(orchestra(?:-run)? .*)", block.replace("\\\n", ""), re.M)
    assert {line: faults for line in lines if (faults := faults_of(line))} == {}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "AGENTS.md", ROOT / "CHANGELOG.md"], ids=name_of)
def test_every_link_leads_somewhere(page):
    for target in re.findall(r"\]\((?!\w+:)([^) ]+)\)", page.read_text("utf-8")):
        file, _, anchor = target.partition("#")
        linked = page.parent / file if file else page
        assert linked.exists() and (not anchor or anchor in anchors(linked)), target


@pytest.mark.parametrize("name", ["architecture", "contributing", "extending"])
def test_every_source_file_that_is_named_exists(name):
    paths = re.findall(r"`([\w.]+/[\w/]+\.py)`", (DOCS / f"{name}.md").read_text("utf-8"))
    assert paths
    roots = (ROOT, ROOT / "runner/orchestra")
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [name for name in map(name_of, DOCS.rglob("*.md")) if f"({name})" not in readme] == []


@pytest.mark.parametrize(
    "page", [each for each in PAGES if each.stem not in OTHER_YAML and blocks(each, "yaml")], ids=name_of
)
def test_the_example_settings_load(page):
    for example in blocks(page, "yaml"):
        assert load({}, user=example).team.agents
