"""The commands that are known to install, build, test or lint. No other command is taken from a CI file."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

Kind = Literal["install", "build", "test", "lint", "packages", "compose", "environments", "harmless"]
"""`build` makes something that tests use without making it themselves. `environments` is tox and its like,
which the rules for Python read. `harmless` can be left out with no effect on the tests."""

REACHES_OUT = re.compile(
    r"(?<![a-z])(deploy|publish|upload|(?<!-)release(?!s)|push|login|twine|codecov|coveralls|sonar|token|secret)"
    r"|[a-z]://[^/\s]*@|--scan\b",
    re.I,
)
"""Words that rule out a script or task, whatever its name."""

_NODE = r"(npm|pnpm|yarn|bun)( (-r|--recursive|-w|-s|--silent|(--filter|--prefix|--cwd|--dir|-C)[ =]\S+))*"
_SCRIPT = rf"{_NODE}( run(-script)?)?"
_LINT_NAME = r"(lint|type-?check|check[-:]?types|types|tsc|(format|fmt|prettier)[-:]check)(:(?!fix)[\w:-]+)?"
_TEST_NAME = r"(ci[:-])?(unit|tests?)([:-](ci|unit|all|run|node|once|cov|coverage))*"
_CHECKS = r"(?=.* (--check|--check-only|--dry-run|--verify-no-changes|--check-formatted)\b)"
_MAVEN = r"(mvn|\./mvnw)"
_GRADLE = r"(gradle|\./gradlew)"
_PHP = r"(php )?(composer exec (-- )?|(\./)?(vendor/)?bin/)?"
_RUBY = r"(bundle exec |(\./)?bin/)?"

# The first pattern that matches a command's first words gives its ecosystem and kind.
_TABLE: Sequence[tuple[str, Kind, str]] = (
    ("", "packages", r"apt(-get)?( -\S+)* install"),
    ("", "compose", r"docker[ -]compose up(?=.* (-d|--detach|--wait)\b)"),
    ("", "install", r"cp [\w./-]*[.-](example|sample|dist|template|testing|test|ci)(\.\w+)? \.?\w[\w./-]*$"),
    ("", "build", r"mkdir"),
    (
        "",
        "harmless",
        r"echo|printf|ls|pwd|cat|set|true|exit|which|env|printenv|date|rm|chmod|sleep|apt(-get)?",
    ),
    (
        "",
        "harmless",
        r"\S+ (--version|-version|version)$|(source|\.) \S*activate|corepack|rustup|git (config|diff)",
    ),
    (
        "python",
        "harmless",
        r"(python -m )?(coverage (?!run)\w+|venv|virtualenv|pip (list|freeze|show|check))",
    ),
    ("python", "harmless", r"uv (venv|python)|poetry (config|env|check)|pdm (use|config|info)"),
    (
        "python",
        "install",
        r"pip install|uv (sync|pip (install|sync))|(poetry|pdm|pipenv) (install|sync)|maturin develop",
    ),
    ("python", "build", r"python setup\.py build_ext (-i|--inplace)"),
    ("python", "build", r"alembic upgrade"),
    ("python", "environments", r"(python -m )?(tox|nox|hatch (run|test))"),
    ("python", "test", r"(python( -[WX] ?\S+| -b+)* -m )?(pytest|unittest|nose2|(django|django-admin) test)"),
    ("python", "test", r"python( -[WX] ?\S+)* (\S*manage\.py test|\S*run_?tests\.py)"),
    (
        "python",
        "lint",
        r"(python -m )?(flake8|pylint|mypy|pyright|pycodestyle|pydocstyle|ruff check|ty check)",
    ),
    ("python", "lint", rf"(python -m )?(black|isort|ruff format){_CHECKS}"),
    ("node", "harmless", rf"{_NODE} (install|i|add)(?=.* (-g|--global)\b)"),
    ("node", "install", rf"{_NODE} (ci|install|i|clean-install)|yarn(?=( -\S+)*$)"),
    ("node", "build", rf"{_SCRIPT} (build|compile|generate|codegen)(:(ci|lib|libs|packages|test|types))?"),
    (
        "node",
        "test",
        rf"{_SCRIPT} {_TEST_NAME}|((npx|bunx|yarn|pnpm( exec)?) )?(jest|vitest|mocha|ava)|node --test",
    ),
    ("node", "lint", rf"{_SCRIPT} {_LINT_NAME}"),
    (
        "node",
        "lint",
        rf"(npx|bunx|yarn|pnpm( exec)?) (eslint|biome (ci|check)|tsc(?=.* --noEmit)|prettier{_CHECKS})",
    ),
    ("deno", "install", r"deno (install(?=( --frozen)?$)|cache)"),
    ("deno", "test", rf"deno (test|task {_TEST_NAME})"),
    ("deno", "lint", rf"deno (lint|check|fmt{_CHECKS})"),
    ("rust", "harmless", r"cargo (build|check|fetch|doc|clean|test(?=.* --no-run))"),
    ("rust", "test", r"cargo test(?!.* (--target[ =]|-Z|--ignored))"),
    ("rust", "lint", rf"cargo (clippy|fmt{_CHECKS})"),
    ("go", "harmless", r"go (build|env|mod (download|verify|tidy))"),
    ("go", "test", r"go test(?!.* -(bench|fuzz|c)\b)"),
    ("go", "lint", r"go vet|golangci-lint run|staticcheck"),
    ("maven", "harmless", rf"{_MAVEN}(?=.* -D ?(skipTests|maven\.test\.skip)(=true)?( |$))"),
    ("maven", "test", rf"{_MAVEN}(?=.* (test|verify|package|install)( |$))"),
    ("gradle", "test", rf"{_GRADLE}(?!.* -x test)(?=.* (test|check|build)( |$))"),
    ("gradle", "lint", rf"{_GRADLE} (spotlessCheck|ktlintCheck|detekt|checkstyleMain)"),
    ("ruby", "install", r"bundle( install|$)"),
    ("ruby", "build", rf"{_RUBY}(rake|rails) (compile|db:[a-z:_]+)"),
    ("ruby", "test", rf"{_RUBY}(rspec|rake$|(rake|rails) (test|spec))"),
    ("ruby", "lint", rf"{_RUBY}(rubocop|standardrb)(?!.* -[aA]\b)"),
    ("php", "install", r"composer (install|update)"),
    (
        "php",
        "test",
        rf"{_PHP}(phpunit|simple-phpunit|pest|artisan test)|composer( run(-script)?)? ({_TEST_NAME}|phpunit)",
    ),
    (
        "php",
        "lint",
        rf"{_PHP}(phpstan|psalm|phpcs|php-cs-fixer{_CHECKS})|composer( run(-script)?)? (phpstan|psalm|lint)",
    ),
    ("dotnet", "harmless", r"dotnet (build|restore|clean)"),
    ("dotnet", "test", r"dotnet test"),
    ("dotnet", "lint", rf"dotnet format{_CHECKS}"),
    ("cmake", "build", r"cmake(?! (--install|-E|-P)\b)(?!.* install\b)|ninja$"),
    ("cmake", "test", r"ctest(?!.* -[DS]\b)"),
    ("elixir", "harmless", r"mix (compile|deps\.compile)"),
    ("elixir", "install", r"mix (deps\.get|local\.hex|local\.rebar)"),
    ("elixir", "build", r"mix ecto\.(create|migrate|setup)"),
    ("elixir", "test", r"mix test"),
    ("elixir", "lint", rf"mix (credo|format{_CHECKS})"),
    ("swift", "harmless", r"swift (build|package resolve)"),
    ("swift", "test", r"swift test"),
)
_PATTERNS = [(ecosystem, kind, re.compile(rf"(?:{pattern})(?= |$)")) for ecosystem, kind, pattern in _TABLE]
_MAX_COMMAND = 1000

# Options that only report, or that count on something that the sandbox does otherwise, by ecosystem.
_DROPPED_WITH_VALUE = {
    "python": r"--cov(-report|-config|-fail-under|-context)?|--junit-?xml|--html|--color|--python|--cache-dir",
    "go": r"-(coverprofile|covermode|coverpkg)",
    "dotnet": r"--(collect|logger|results-directory)",
    "php": r"--coverage-\w+|--log-junit",
    "rust": r"--color",
}
_DROPPED = {
    "python": r"--cov-\w+|--codecov|--user|--system|--break-system-packages|--no-cache(-dir)?",
    "node": r"--coverage",
    "go": r"-cover|-v",
    "dotnet": r"--no-build|--collect:.*|--logger:.*|[/-]p:(Collect)?Cover.*",
    "rust": r"--verbose|-v+|\+stable",
    "gradle": r"--scan|--stacktrace|--info",
}
_GOALS = {"maven": r"clean|test|verify|package|install|[\w.:-]+:[\w-]+|site", "gradle": r":?[A-Za-z][\w:]*"}
_TAKES_VALUE = r"-(D|P|pl|f|s|p|x)|--(file|projects|settings|tests|define)"
_UV_SELECTS = ("--group", "--extra", "--only-group", "--no-group", "--package")
_UV_TAKES_VALUE = (*_UV_SELECTS, "--with", "--python", "-p", "--resolution", "--env-file")
# Options before a tool's subcommand that change nothing about what it installs or runs.
_QUIET = re.compile(
    r"-[qv]+|-n|--(quiet|verbose|no-(input|interaction|ansi|colou?r|progress|cache(-dir)?)|disable-pip-version-check)|\+stable"
)
_SHIMMED = re.compile(r"(pip|setuptools|wheel|uv|poetry|pipenv|virtualenv|coveralls|codecov)([<>=~].*)?")

Words = tuple[str, ...]


@dataclass(frozen=True)
class Known:
    """A known command, in the form in which a sandbox should run it."""

    ecosystem: str
    kind: Kind
    words: Words


def recognise(words: Words) -> Known | None:
    """Return what a command does, or None if it is not one of those that may be taken."""
    text = " ".join(words)
    if len(text) > _MAX_COMMAND or not text.isprintable():
        return None
    for ecosystem, kind, pattern in _PATTERNS:
        if not pattern.match(text):
            continue
        if kind in ("harmless", "packages", "compose", "environments"):
            return Known(ecosystem, kind, words)
        if kind == "lint" and re.search(r" --(fix|write|apply|auto-?correct)", text):
            return None
        plain = _plain(ecosystem, kind, words)
        if not plain:
            return Known(ecosystem, "harmless", words)
        is_build_tool = ecosystem in _GOALS and re.search(r"deploy|publish|release:", text, re.I)
        has_login = re.search(r"://[^/\s]*@|--?(token|password|auth|api-?key)\b", text, re.I)
        return None if is_build_tool or has_login else Known(ecosystem, kind, plain)
    return None


def unwrap(words: Words) -> Iterator[Words]:
    """Yield a command without the programs that only start it, after the commands that those imply.

    Python's tools share one virtual environment in the sandbox, so `poetry run pytest` is `pytest` there.
    """
    for _ in range(10):
        match words:
            case ("sudo" | "time" | "exec", *rest):
                words = _after_options(rest, ())[1]
            case ("poetry" | "pipenv" | "pdm", "run", *rest):
                words = _after_options(rest, ())[1]
            case ("uv", "run", *rest):
                options, words = _after_options(rest, _UV_TAKES_VALUE)
                yield from _uv_installs(options)
                words = ("python", "-m", *words) if ("-m", "") in options else words
            case ("uvx", *rest) | ("pipx", "run", *rest):
                words = _after_options(rest, (*_UV_TAKES_VALUE, "--from", "--spec"))[1]
            case ("coverage", "run", *rest) | ("python", "-m", "coverage", "run", *rest):
                options, words = _after_options(rest, ("--source", "--rcfile", "--omit", "--include"))
                words = ("python", "-m", *words) if ("-m", "") in options else ("python", *words)
            case ("gotestsum", *rest):
                words = ("go", "test", *(rest[rest.index("--") + 1 :] if "--" in rest else ["./..."]))
            case ("python", "-m" | "-Im", "pip" | "uv" | "poetry" as tool, *rest):
                words = (tool, *rest)
            case ("pip" | "uv" | "poetry" | "pipenv" | "pdm" | "cargo" as tool, option, *rest) if (
                _QUIET.fullmatch(option)
            ):
                words = (tool, *rest)
            case ("pipx", "install", *rest) | ("uv", "tool", "install", *rest):
                words = ("pip", "install", *_after_options(rest, ())[1][:1])
            case (program, *rest):
                words = (*_usual_name(program), *rest)
    yield words


def _usual_name(program: str) -> Words:
    program = re.sub(r"^(\./)?\.?v?env/bin/", "", program)
    if posixpath.basename(program) == "manage.py":
        return "python", program.removeprefix("./")
    if program.endswith("/gotestsum"):
        return ("gotestsum",)
    return (re.sub(r"^(python|pip)3[\d.]*$", r"\1", "pytest" if program == "py.test" else program),)


def _after_options(words: Sequence[str], with_value: Sequence[str]) -> tuple[list[tuple[str, str]], Words]:
    options, rest = [], list(words)
    while rest and rest[0].startswith("-"):
        name, _, value = rest.pop(0).partition("=")
        options.append((name, value or (rest.pop(0) if rest and name in with_value else "")))
    return options, tuple(rest)


def _uv_installs(options: list[tuple[str, str]]) -> Iterator[Words]:
    if not {"--no-sync", "--no-project"} & dict(options).keys():
        chosen = (pair for pair in options if pair[0] in _UV_SELECTS or pair[0].startswith("--all-"))
        yield "uv", "sync", "--inexact", *(word for pair in chosen for word in pair if word)
    if extra := [value for name, value in options if name == "--with"]:
        yield "pip", "install", *extra


def _plain(ecosystem: str, kind: Kind, words: Words) -> Words:
    """Return a command without its reporting options. Empty if nothing of use is left."""
    kept: list[str] = []
    pending = list(words)
    while pending:
        word = pending.pop(0)
        name, equals, _ = word.partition("=")
        if re.fullmatch(_DROPPED_WITH_VALUE.get(ecosystem, "(?!)"), name):
            del pending[: bool(not equals and pending and not pending[0].startswith("-"))]
        elif ecosystem in _GOALS and re.fullmatch(_TAKES_VALUE, word):
            kept += [word, *pending[:1]]
            del pending[:1]
        elif (
            kind == "test" and kept and word[:1] != "-" and re.fullmatch(_GOALS.get(ecosystem, "(?!)"), word)
        ):
            # Later phases also package, sign and install, with plugins that the setup does not fetch.
            kept += [] if "test" in kept else ["test"]
        elif not re.fullmatch(_DROPPED.get(ecosystem, "(?!)"), word):
            kept.append(word)
    if kept[-1:] == ["--"]:
        kept.pop()
    return _editable(kept) if kind == "install" and "pip" in kept[:2] else tuple(kept)


def _editable(words: list[str]) -> Words:
    """Return a pip command that installs the project in place, so that tests see changes and not a copy."""
    start = 3 if words[0] == "uv" else 2
    arguments: list[str] = []
    for word in words[start:]:
        word = "." if re.fullmatch(r"(\./)?dist/\S+", word) else word
        if re.fullmatch(r"\.(/[\w./-]*)?(\[.*\])?", word) and not re.fullmatch(
            r"-[ercf]|--(editable|requirement|constraint|find-links)", "".join(arguments[-1:])
        ):
            arguments += ["-e", word]
        elif not (_SHIMMED.fullmatch(word) or word in ("-U", "--upgrade")):
            arguments.append(word)
    return (*words[:start], *arguments) if any(word[:1] != "-" for word in arguments) else ()
