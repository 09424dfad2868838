"""Every command, flag and setting that a message names is one that the product has."""

import ast
import re
import shlex
from dataclasses import fields
from functools import cache
from inspect import signature

import click
import pytest
import yaml
from pydantic import TypeAdapter

from orchestra.cli.main import orchestra
from orchestra.config.schema import Team
from orchestra.core.accounts import Account
from orchestra.core.environment import Service
from orchestra.evals.schema import Suite
from orchestra.tools.registry import TOOLS
from tests.support.docs import ROOT

# Stands for what an f-string fills in.
VALUE = "\0"
COMMAND = re.compile(r"(?:^ *|`|: )(orchestra(?:-run)? [a-z-][^`\n]*)")
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*[a-z]")
SETTING = re.compile(
    r"\b(?:[Ss]et|[Rr]aise|[Aa]dd|under|[Gg]ive|[Cc]hange|[Ii]n|to|with|[Uu]se|[Ww]rite|remove|another)"
    r" (?:(?:it|its|the|a|an) )?`([a-z_]+(?:\.[a-z_]+)*)(?:: ([^`]+))?`"
)
# Names that follow such a verb, and belong to Git, GitHub, Python, an extra, a tool or a setting's values.
NOT_SETTINGS = {
    "user.email",
    "docker",
    "await",
    "suite_id",
    "mesh",
    "workflow",
    "diagrams",
    "open",
    "look",
    *TOOLS,
}
NOT_SETTINGS |= {name for tool in TOOLS.values() for name in signature(tool.function).parameters}


@cache
def messages():
    """Each string in the source that is not a docstring, with its file and line."""
    found = []
    for path in (*ROOT.glob("runner/orchestra/**/*.py"), *ROOT.glob("sandbox/orchestra_sandbox/**/*.py")):
        skipped = set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Expr):
                skipped.add(node.value)
            elif isinstance(node, ast.JoinedStr):
                skipped.update(node.values)
                text = "".join(
                    each.value if isinstance(each, ast.Constant) else VALUE for each in node.values
                )
                found.append((f"{path.relative_to(ROOT)}:{node.lineno}", text))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in skipped:
                found.append((f"{path.relative_to(ROOT)}:{node.lineno}", node.value))
    return [(place, text) for place, text in found if " " in text]


def commands(command=orchestra):
    yield command
    context = click.Context(command)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(context, name))


def fault_of(line):
    """What the real parser says against a command line. A message may leave out what the reader supplies."""
    line = line.replace("orchestra-run", "orchestra run", 1).replace(f"--{VALUE}", "--agent")
    command, words = orchestra, shlex.split(line)[1:]
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        if (command := command.get_command(click.Context(command), name := words.pop(0))) is None:
            return f"No such command: {name}"
    takes_value = {
        name for each in command.params if not getattr(each, "is_flag", True) for name in each.opts
    }
    words += ["1"] if words and words[-1] in takes_value else []
    try:
        extra = command.make_parser(click.Context(command)).parse_args(words)[1]
    except click.UsageError as error:
        return error.format_message()
    return f"Unexpected: {extra}" if set(extra) - {VALUE} else None


@cache
def settings():
    """The name of each setting of a team or a suite, alone and under its section."""
    names = {each.name for kind in (Account, Service) for each in fields(kind)} | {"ref"}
    for model in (Team, Suite):
        schema = TypeAdapter(model).json_schema()
        for title, part in (("", schema), *schema["$defs"].items()):
            section = re.sub(r"(?<=.)([A-Z])", r"_\1", title).lower()
            names |= {name for key in part.get("properties", ()) for name in (key, f"{section}.{key}")}
        # A section's class need not be named as its setting is.
        for section, setting in schema["properties"].items():
            for title in re.findall(r"#/\$defs/(\w+)", str(setting)):
                names |= {f"{section}.{key}" for key in schema["$defs"][title].get("properties", ())}
    return names


def is_prose(text):
    """Whether it is a sentence or a part of one, and not a pattern or another program's command line."""
    return bool(re.search(r"\b(?:a|the|with|or|and|is|needs|takes|it)\b", text)) and not re.search(
        r"[|^\\]", text
    )


@pytest.mark.parametrize(
    "line",
    ["orchestra lsit", "orchestra resume x --max-cost 1", "orchestra cancel x y", "orchestra-run --pr=1"],
)
def test_a_wrong_command_would_be_noticed(line):
    assert fault_of(line)


def test_every_advised_command_parses():
    lines = [(place, line) for place, text in messages() for line in COMMAND.findall(text)]
    assert len(lines) > 60
    assert [(place, fault) for place, line in lines if (fault := fault_of(line))] == []


def test_every_advised_flag_exists():
    known = {
        name for command in commands() for each in command.params for name in each.opts + each.secondary_opts
    }
    # Another program's command line is in backquotes, and a command of ours is parsed above.
    outside = [(place, re.sub(r"`[a-z][^`]*`", "", text)) for place, text in messages() if is_prose(text)]
    flags = [(place, flag) for place, text in outside for flag in FLAG.findall(text)]
    assert len(flags) > 60
    assert [(place, flag) for place, flag in flags if flag not in {*known, "--help"}] == []


def test_every_advised_setting_exists_and_takes_its_value():
    named = [(place, *each) for place, text in messages() for each in SETTING.findall(text)]
    assert len(named) > 30
    assert [(place, name) for place, name, _ in named if name not in settings() | NOT_SETTINGS] == []
    for _, name, value in named:
        if value and VALUE not in value and name in Team.model_fields:
            Team.model_validate({name: yaml.safe_load(value)})


def test_no_message_advises_what_is_known_not_to_work():
    wrong = re.compile(r"--set [a-z_]+=|orchestra-run\[")
    assert [place for place, text in messages() if wrong.search(text)] == []
