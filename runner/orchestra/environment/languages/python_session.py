"""A session: one environment of tox, nox, Hatch or PDM, with its dependencies and commands."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

UNKNOWN = "\0"
"""Stands in a word for a value that only the tool itself can work out."""
TEST_NAME = re.compile(r"(unit[-_]?)?test(s|ing)?", re.I)
MAX_DEPTH = 8
"""How deeply a setting may refer to other settings."""
MAX_TEXT = 20_000
"""How long a setting may be once those are filled in."""

_LAUNCHERS = ("uv", "poetry", "pdm", "pipenv")
_RUNS_TESTS = re.compile(
    r"(pytest|py\.test|unittest|django(-admin)? test|\S*manage\.py test|(?!\S*setup\.py)\S*test[^\s/]*\.py)( |$)"
)
_REPORTS = re.compile(r"--(cov(-[\w-]+)?|no-cov[\w-]*|junit-?xml|basetemp|durations|color|verbose)(=.*)?|-v+")
_REPORTS_WITH_VALUE = re.compile(
    r"--(cov(-(report|config|context|fail-under))?|junit-?xml|basetemp|durations|color)"
)
# These set up the tool or its reports, or would replace what Orchestra sets.
_NOT_FOR_TESTS = re.compile(r"(COV|PIP_|UV_|PDM_|TOX_|VIRTUAL)\w*|PATH|HOME|PYTEST_ADDOPTS|PYTHONUNBUFFERED")


@dataclass
class PythonSession:
    """What was read of one environment. Any word in it may hold `UNKNOWN`."""

    name: str
    source: str
    """Where it is defined, such as `tox.ini, [testenv]`."""
    requirements: list[str] = field(default_factory=list)
    """Each is a requirement, `-r FILE` or `-c FILE`."""
    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    commands: list[list[str]] = field(default_factory=list)
    folder: str = "."
    """Where its commands run."""
    complete: bool = True
    """False if it installs something that could not be read."""
    own_setup: tuple[str, ...] = ()
    """Commands by which the tool itself installs it."""
    own_check: str = ""
    """The command by which the tool runs it, where `own_setup` does not install into the sandbox's Python."""

    def install(self, words: Sequence[str]) -> None:
        """Take in the arguments of a `pip install`. The project itself is always installed in place."""
        remaining = iter(words)
        for word in remaining:
            if option := re.fullmatch(r"(-[rc]|--requirement|--constraint|--group)[= ]*(.*)", word, re.S):
                value = posixpath.normpath(option[2] or next(remaining, UNKNOWN))
                if UNKNOWN in value:
                    self.complete = False
                elif option[1] == "--group":
                    self.groups.append(value)
                else:
                    self.requirements.append(f"-{option[1].lstrip('-')[0]} {value}")
            elif own := re.fullmatch(r"(?:-e ?)?\./?(?:\[([\w, .-]*)\])?", word):
                self.extras += names_in(own[1] or "")
            elif word in ("-i", "--index-url", "--extra-index-url", "-f", "--only-binary", "--no-binary"):
                next(remaining, None)
            elif UNKNOWN in word:
                self.complete = False
            elif word and not word.startswith("-"):
                self.requirements.append(word)

    def run(self, words: Sequence[str]) -> None:
        """Take in a command, which may be one that installs."""
        bare = without_launcher(words)
        if bare[:2] == ["pip", "install"] or bare[:3] == ["uv", "pip", "install"]:
            self.install(bare[bare.index("install") + 1 :])
        elif bare[1:2] in (["install"], ["sync"]) and bare[0] in _LAUNCHERS:
            text = " ".join(bare)
            for names in re.findall(r" (?:-d?G|--group|--with)[= ]?(\w[\w,.-]*)", text):
                self.groups += names_in(names)
            self.extras += re.findall(r" (?:-E|--extras?)[= ](\w[\w.-]*)", text)
        elif bare:
            self.commands.append(bare)

    def checks(self) -> tuple[str, ...]:
        """Return its test commands, as they run in the sandbox's own Python."""
        variables = "".join(
            f"{name}={shlex.quote(value)} "
            for name, value in self.variables.items()
            if re.fullmatch(r"[A-Za-z_]\w*", name, re.A)
            and not _NOT_FOR_TESTS.fullmatch(name)
            and value
            and UNKNOWN not in value
        )
        stays = self.folder == "." or UNKNOWN in self.folder
        prefix = ("" if stays else f"cd {shlex.quote(self.folder)} && ") + variables
        return tuple(
            dict.fromkeys(prefix + test for words in self.commands if (test := _test_command(words)))
        )


def names_in(text: str) -> list[str]:
    """Return the names in a list that commas or spaces separate."""
    return [name for name in re.split(r"[,\s]+", text) if name and UNKNOWN not in name]


def strings(value: object) -> list[str]:
    """Return the strings of a setting that may be one string or a list."""
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def split_command(line: str) -> list[list[str]]:
    """Return the words of each step of a command line, or nothing if it needs a shell for more than `&&`."""
    try:
        steps = [shlex.split(step) for step in line.split("&&")]
    except ValueError:
        return []
    needs_shell = any(re.match(r"[|<>;]|\d>|.*[$`]|cd$", word) for words in steps for word in words)
    return [] if needs_shell else steps


def without_launcher(command: Iterable[str]) -> list[str]:
    """Return a command from its program, module or script on, without `uv run`, `coverage run` or `python -m`."""
    words = list(command)
    while words:
        if words[1:2] == ["run"] and words[0] in (*_LAUNCHERS, "coverage"):
            words = words[2:]
        elif re.fullmatch(r"python[\d.]*", words[0]):
            words = words[1:]
        else:
            break
        while words and words[0].startswith("-"):
            if words[0] == "-c":
                return []
            takes_value = re.fullmatch(r"-[WX]|--(source|omit|include|rcfile|group|extra|with)", words[0])
            words = words[2 if takes_value else 1 :]
    return words


def _test_command(words: list[str]) -> str:
    if not _RUNS_TESTS.match(" ".join(words)):
        return ""
    program, *arguments = words
    if program in ("pytest", "py.test"):
        program, arguments = "pytest", _pytest_arguments(arguments)
    if any(UNKNOWN in word for word in [program, *arguments]):
        return ""
    start = (
        ["python", program] if program.endswith(".py") else ["python", "-m", program.removesuffix("-admin")]
    )
    return shlex.join([*start, *arguments])


def _pytest_arguments(arguments: list[str]) -> list[str]:
    """Return the arguments without those that only shape reports, or whose value is unknown."""
    kept: list[str] = []
    for before, word in zip(["", *arguments], arguments, strict=False):
        is_value = not word.startswith("-")
        if _REPORTS.fullmatch(word) or (is_value and _REPORTS_WITH_VALUE.fullmatch(before)):
            continue
        if UNKNOWN not in word:
            kept.append(word)
        elif is_value and before.startswith("-") and "=" not in before and kept[-1:] == [before]:
            kept.pop()
    return kept if "-q" in kept else ["-q", *kept]
