"""The table of run options, from which the flags, the MCP arguments and the forms are built.

A row only offers an option. Its value is held by the `RunRequest` field of the same name or, if there is no
such field, by the setting of that name in `config/schema.py`.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields
from difflib import get_close_matches
from enum import Flag, auto
from pathlib import Path
from typing import Any

from orchestra.config.run_request import RunRequest
from orchestra.core.errors import UsageError

REQUEST_FIELDS = frozenset(field.name for field in fields(RunRequest))


class Front(Flag):
    """The places that can offer an option. The Python API takes every option, so it is not listed."""

    NONE = 0
    RUN = auto()
    SCHEDULE = auto()
    REVIEW = auto()
    DOCTOR = auto()
    SETUP = auto()
    EVAL = auto()
    """`orchestra test`, `compare` and `bench`."""
    MCP = auto()
    """Options count as the user's own choice, so never offer a client one that reaches the host."""
    WEB = auto()
    TUI = auto()


@dataclass(frozen=True)
class RunOption:
    """One option of a run, and the fronts that offer it."""

    name: str
    """The keyword in the Python API, the MCP argument and the form field."""
    type: type
    """`str`, `int`, `float`, `bool`, `Path` (an existing file), `list` (of strings) or `dict`."""
    fronts: Front
    help: str
    _: KW_ONLY
    metavar: str | None = None
    flag: str = ""
    """The command-line flag, if it is not the name with hyphens."""
    flag_help: str = ""
    """The text for `--help`, if the flag needs other words than `help`."""
    default: str = ""
    """How `--help` describes the default."""
    label: str = ""
    """The label in forms, if it is not the name with spaces."""
    minimum: int | None = None
    resume_help: str = ""
    """What the option means when a run is resumed. Without this, a resume cannot change it."""
    is_local: bool = False
    """The value means something only on this machine, so a schedule does not store it."""

    @property
    def is_setting(self) -> bool:
        """Whether the value is a setting, which a team's file could also give."""
        return self.name not in REQUEST_FIELDS

    @property
    def title(self) -> str:
        """The label that forms show."""
        return self.label or self.name.replace("_", " ").capitalize()


_START = Front.RUN | Front.SCHEDULE
_COMMANDS = _START | Front.REVIEW | Front.DOCTOR
_WITH_SETUP = _COMMANDS | Front.SETUP
_FORMS = Front.WEB | Front.TUI

RUN_OPTIONS: tuple[RunOption, ...] = (
    RunOption(
        "issue",
        int,
        Front.RUN,
        "Take the goal from this issue and its comments.",
        metavar="N",
        minimum=1,
        flag_help="Take the goal from this issue and its comments. Several are run in the order of their dependencies.",
    ),
    RunOption(
        "after", str, Front.RUN, "Start from this run's branch, and target it until it merges.", metavar="RUN"
    ),
    RunOption(
        "attach",
        list,
        Front.RUN,
        "A picture, PDF, log or other file for the team. It stays out of the change.",
        metavar="PATH",
        is_local=True,
    ),
    RunOption("config", Path, _WITH_SETUP, "A team file to use instead of the repository's.", is_local=True),
    RunOption(
        "repo",
        str,
        _WITH_SETUP | Front.EVAL,
        "The repository.",
        metavar="PATH|URL",
        default="this one",
        is_local=True,
    ),
    RunOption(
        "base",
        str,
        _WITH_SETUP | Front.MCP | Front.WEB,
        "The branch or commit to start from, if not HEAD.",
        metavar="REF",
        label="Start from",
    ),
    RunOption(
        "model",
        str,
        _WITH_SETUP | Front.MCP | _FORMS,
        "The team's model, as provider/name.",
        metavar="PROVIDER/NAME",
        flag_help="The team's model, or `manual` to type its replies yourself. Several models, separated by"
        " commas, get one attempt each.",
        resume_help="Switch every agent to this model.",
    ),
    RunOption(
        "engine",
        str,
        _START | Front.DOCTOR | Front.EVAL | Front.MCP | _FORMS,
        "The program that does the work: claude-code, codex, acp:COMMAND, or orchestra for Orchestra's own loop.",
        metavar="NAME",
        flag_help="The program that does the work: claude-code, codex, acp:COMMAND, or orchestra for"
        " Orchestra's own loop. Several, separated by commas, are each tried.",
    ),
    RunOption(
        "account",
        str,
        _WITH_SETUP | Front.EVAL | Front.MCP | _FORMS,
        "The account whose key and limits to use.",
        metavar="ID",
        resume_help="Switch to this account.",
    ),
    RunOption(
        "agent",
        str,
        _COMMANDS | Front.WEB,
        "Run only this agent.",
        metavar="ID",
        resume_help="Apply the new limits to this agent or workflow only.",
    ),
    RunOption("workflow", str, _COMMANDS | Front.WEB, "Run this workflow.", metavar="ID"),
    RunOption(
        "state",
        dict,
        _COMMANDS | Front.MCP,
        "Values for the {placeholders} in instructions.",
        metavar="KEY=VALUE",
        flag="--set",
    ),
    RunOption(
        "checks",
        list,
        _COMMANDS | Front.MCP | Front.WEB,
        "Commands that must pass, instead of the detected ones.",
        metavar="CMD",
        flag="--check",
    ),
    RunOption(
        "sandbox",
        str,
        _WITH_SETUP | Front.EVAL,
        "docker, bubblewrap, or host (not isolated).",
        metavar="KIND",
    ),
    RunOption(
        "image", str, _WITH_SETUP | Front.EVAL, "The sandbox's image, or a Dockerfile's path.", metavar="NAME"
    ),
    RunOption(
        "network",
        str,
        _WITH_SETUP | Front.EVAL,
        "The sandbox's network access: none, setup, all, or extra hosts separated by commas.",
        metavar="POLICY",
    ),
    RunOption(
        "env",
        dict,
        _WITH_SETUP,
        "Environment variables for the sandbox.",
        metavar="KEY[=VALUE]",
        is_local=True,
    ),
    RunOption("include_dirty", bool, _WITH_SETUP | Front.MCP, "Include uncommitted changes.", is_local=True),
    RunOption(
        "trust",
        bool,
        _WITH_SETUP | Front.EVAL,
        "Allow repository settings that reach outside the sandbox.",
        is_local=True,
    ),
    RunOption("setup", list, _START, "Commands that install dependencies.", metavar="CMD"),
    RunOption(
        "max_steps",
        int,
        _START | Front.REVIEW | Front.EVAL | Front.MCP | Front.WEB,
        "The limit on a run's model calls.",
        metavar="N",
        default="200",
        label="Steps",
        minimum=1,
        resume_help="A new total limit on model calls.",
    ),
    RunOption(
        "max_budget",
        float,
        _START | Front.SETUP | Front.REVIEW | Front.MCP | _FORMS,
        "The most to spend, in US dollars.",
        metavar="USD",
        default="10",
        label="Budget $",
        minimum=0,
        resume_help="A new total budget, in US dollars.",
    ),
    RunOption(
        "timeout",
        float,
        _START | Front.REVIEW | Front.EVAL | Front.MCP | Front.WEB,
        "The limit on active time, in seconds.",
        metavar="T",
        flag_help="The limit on a run's active time, such as 90, 30m or 2h.",
        default="2h",
        label="Time",
        minimum=0,
        resume_help="A new total limit on active time, such as 4h.",
    ),
    RunOption(
        "max_routing_loops",
        int,
        Front.NONE,
        "The limit on rounds of delegation.",
        metavar="N",
        label="Rounds",
        resume_help="A new limit on rounds of delegation.",
    ),
    RunOption("attempts", int, _START, "Make N attempts in parallel, and keep the best.", metavar="N"),
    RunOption("no_checks", bool, _START, "Skip the checks. The result says `not verified`."),
    RunOption("must_pass", list, _START | Front.MCP, "Tests that must run and pass.", metavar="TEST"),
    RunOption(
        "auto_review",
        bool,
        _START | Front.MCP,
        "Whether a reviewer reads the change.",
        flag="--no-auto-review",
        flag_help="Skip the review of the change against the goal.",
    ),
    RunOption(
        "auto_setup",
        bool,
        _START | Front.SETUP,
        "Whether an agent works out the setup and checks where the rules cannot.",
        flag="--no-auto-setup",
        flag_help="Start no agent to work out the setup and checks.",
    ),
    RunOption(
        "approve_plan",
        bool,
        _START | _FORMS,
        "Change nothing until you approve a plan.",
        label="Approve the plan first",
    ),
    RunOption(
        "read_only",
        bool,
        _START | Front.MCP | _FORMS,
        "For questions: skip setup and checks, and keep no changes.",
    ),
    RunOption(
        "pr",
        bool,
        _START | Front.MCP | _FORMS,
        "Push the branch and open a pull request.",
        label="Pull request",
    ),
    RunOption(
        "allow_local",
        bool,
        _START,
        "Allow pushing untracked files and other people's unpushed commits.",
        is_local=True,
    ),
)


def offered_by(front: Front) -> list[RunOption]:
    """Return the options that a front offers for a new run."""
    return [option for option in RUN_OPTIONS if front in option.fronts]


def resume_options() -> list[RunOption]:
    """Return the options that may be given when a run is resumed or forked."""
    return [option for option in RUN_OPTIONS if option.resume_help]


def scheduled_fields() -> list[str]:
    """Return the `RunRequest` fields that a schedule stores: those that mean the same on any machine."""
    options = [option for option in offered_by(Front.SCHEDULE) if not (option.is_setting or option.is_local)]
    return ["goal", "settings", "models", *(option.name for option in options)]


def build_request(options: Mapping[str, Any], settings: Mapping[str, Any] | None = None) -> RunRequest:
    """Return the request for these keyword options.

    A keyword that is no field of the request is a setting, and overrides the same key in `settings`. The
    settings are validated later, together with those from files.
    """
    values = {name: value for name, value in options.items() if name in REQUEST_FIELDS}
    others = {name: value for name, value in options.items() if name not in REQUEST_FIELDS}
    for name in others.keys() - {option.name for option in RUN_OPTIONS}:
        _refuse_misspelling(name)
    values["settings"] = {**(settings or {}), **values.get("settings", {}), **others}
    for option in RUN_OPTIONS:
        if option.type is Path and not option.is_setting and values.get(option.name):
            values[option.name] = Path(values[option.name])
    return RunRequest(**values)


def _refuse_misspelling(name: str) -> None:
    """Refuse a misspelt option that is not a setting, since the settings' validation cannot suggest it."""
    from orchestra.config.schema import Team

    names = [option.name for option in RUN_OPTIONS if not option.is_setting]
    if name not in Team.model_fields and (close := get_close_matches(name, names, n=1, cutoff=0.85)):
        raise UsageError(f"There is no run option `{name}`. Did you mean `{close[0]}`?")
