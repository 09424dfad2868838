"""Reads a shell script as a list of simple commands, leaving out whatever only running it could settle."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from orchestra.environment.ci.job import MAX_TEXT, UNKNOWN, WORKSPACE, DeclaredStep, is_known

_SUBSTITUTION = r"\$\((?:[^()]|\([^()]{0,500}+\)){0,2000}+\)|`[^`]{0,2000}+`"
_PIECE = rf"""'[^']*+'|"(?:[^"\\]|\\.)*+"|\\.|{_SUBSTITUTION}|\$\{{[^}}\n]{{0,200}}+\}}|[^\s;&|()<>'"\\]"""
_TOKEN = re.compile(rf"#[^\n]*|&&|\|\||\d?>&\d|[\d&]?>>?|<+|[;&|()\n]|(?:{_PIECE})++|\S", re.S)
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*|[\d@*#?$!])|\{(\w+|@)(?::?-([^}$]*))?\}|[{(].*)|`.*", re.S)
_REDIRECTION = re.compile(r"[\d&]?>>?|<+")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S | re.A)
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-? *['"]?(\w+)['"]?""")
_SEPARATORS = {";", "\n", "&&", "||", "|", "&", "(", ")"}
_OPENERS = {"if", "for", "while", "until", "case", "{"}
_CLOSERS = {"fi", "done", "esac", "}"}
# A script that is called with no arguments, in a shell where nobody has set these.
_UNSET = dict.fromkeys(("@", "*", "1", "PYTHONPATH"), "")


class Glob(str):
    """A word with a wildcard that the shell is to expand."""


@dataclass(frozen=True)
class ParsedCommand:
    """A program and its arguments. A part of a word that cannot be known is `UNKNOWN` or `SECRET`."""

    words: tuple[str, ...]
    folder: str = ""
    """From the repository's root, for which it is empty."""
    env: Mapping[str, str] = field(default_factory=dict)
    """The variables that the step, the script or the command itself sets."""

    @property
    def text(self) -> str:
        return " ".join(word if isinstance(word, Glob) else shlex.quote(word) for word in self.words)

    @property
    def is_known(self) -> bool:
        """Whether it is all known, and runs within the repository."""
        outside = self.folder.startswith(("/", "~")) or self.folder.partition("/")[0] == ".."
        return is_known(self.folder + "".join(self.words)) and not outside


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Return text with `$NAME`, `${NAME}` and `${NAME:-default}` filled in."""

    def value(match: re.Match[str]) -> str:
        found = variables.get(match[1] or match[2])
        return found or match[3] if match[3] is not None else UNKNOWN if found is None else found

    if len(text) > MAX_TEXT or text.count("$") > 50:
        return UNKNOWN
    filled = _VARIABLE.sub(value, text)
    return filled if len(filled) <= MAX_TEXT else UNKNOWN


def read_script(step: DeclaredStep, variables: dict[str, str], paths: Collection[str]) -> list[ParsedCommand]:
    """Return the commands of a script, in order. What it writes to `$GITHUB_ENV` is added to `variables`.

    A loop, a function, or a branch whose condition cannot be known gives a command that is `UNKNOWN`.
    """
    if len(step.script) > MAX_TEXT:
        return [ParsedCommand((UNKNOWN,))]
    return list(_Script(step, variables, paths).commands())


def _statements(script: str) -> Iterator[tuple[str, list[str], str]]:
    """Yield the words of each statement as they are typed, between the operators before and after it."""
    lines, end = [], ""
    for line in script.replace("\r\n", "\n").replace("\\\n", "").split("\n"):
        if end:
            end = "" if line.strip() == end else end
        else:
            lines.append(line)
            end = match[1] if (match := _HERE_DOCUMENT.search(line)) else ""
    before, words = "\n", list[str]()
    for token in [*_TOKEN.findall("\n".join(lines)), "\n"]:
        if token in _SEPARATORS:
            if words or token in "()":
                yield before, words, token
                before, words = token, []
        elif not token.startswith("#"):
            words.append(token)


class _Script:
    def __init__(self, step: DeclaredStep, variables: dict[str, str], paths: Collection[str]) -> None:
        self._step = step
        self._lasting = variables
        self._paths = paths
        self._exported = dict(step.env)
        self._local: dict[str, str] = {}
        self._folder = _moved("", step.folder)
        self._earlier_folders: list[str] = []
        self._blocks: list[str] = []
        """For each open block, whether its branch is `taken`, `waiting` for its turn, `over` or `unknown`.

        The group after a `||` is a `fallback`, which only a failure would run.
        """

    def commands(self) -> Iterator[ParsedCommand]:
        is_skipped = False
        for before, words, after in _statements(self._step.script):
            words = self._enter_blocks(words, after)
            is_skipped &= before == "&&"
            if before == "||" and after == "(":
                self._blocks.append("fallback")
            if "unknown" in self._blocks:
                yield ParsedCommand((UNKNOWN,))
            elif any(state != "taken" for state in self._blocks) or is_skipped:
                pass
            elif words[:1] in (["["], ["[["], ["test"]):
                is_skipped = self._holds(words) is not True
            elif words and before not in ("|", "||"):
                yield from self._statement(words, after)
            elif words and before == "|" and words[0] != "tee":
                yield ParsedCommand((UNKNOWN,))
            if after == "(":
                self._earlier_folders.append(self._folder)
            elif after == ")" and self._earlier_folders:
                self._folder = self._earlier_folders.pop()
                del self._blocks[len(self._blocks) - (self._blocks[-1:] == ["fallback"]) :]

    def _enter_blocks(self, words: list[str], after: str) -> list[str]:
        """Follow the keywords that start a statement, and return the rest of it."""
        if words[:1] == ["function"]:
            words = words[2:]
        while words and words[0] in ("then", "do", "else", "{") and len(self._blocks) < 50:
            keyword, *words = words
            if keyword == "{":
                self._blocks.append("unknown")
            elif keyword == "else":
                self._next_branch(True)
        keyword = words[0] if words else ""
        if keyword in _OPENERS:
            self._blocks.append("waiting")
        if keyword in _OPENERS or keyword == "elif":
            is_simple = keyword in ("if", "elif") and after in ";\n"
            self._next_branch(self._holds(words[1:]) if is_simple else None)
        elif keyword in _CLOSERS:
            del self._blocks[-1:]
        elif after != "(":
            return words
        return []

    def _next_branch(self, holds: bool | None) -> None:
        if self._blocks[-1:] == ["waiting"]:
            self._blocks[-1] = {True: "taken", False: "waiting", None: "unknown"}[holds]
        elif self._blocks[-1:] == ["taken"]:
            self._blocks[-1] = "over"

    def _holds(self, typed: list[str]) -> bool | None:
        words = [word for each in typed for word in self._words(each)]
        match [word for word in words[1:] if word not in ("]", "]]")]:
            case _ if not is_known("".join(words)) or words[:1] not in (["["], ["[["], ["test"]):
                return None
            case ["-f" | "-e", path]:
                return _moved(self._folder, path) in self._paths
            case ["-n" | "-z" as flag, text]:
                return bool(text) == (flag == "-n")
            case [left, "=" | "==" | "!=" as symbol, right] if "*" not in right:
                return (left == right) == (symbol != "!=")
        return None

    def _statement(self, typed: list[str], after: str) -> Iterator[ParsedCommand]:
        typed = [word for word in typed if not re.fullmatch(r"\d?>&\d", word)]
        end = next((index for index, word in enumerate(typed) if _REDIRECTION.fullmatch(word)), len(typed))
        typed, redirection = typed[:end], "".join(typed[end:])
        is_export = typed[:1] == ["export"]
        typed = typed[1:] if is_export or typed[:1] == ["env"] else typed
        own = {}
        while typed and (match := _ASSIGNMENT.fullmatch(typed[0])):
            value, typed = "".join(self._words(match[2], split=False)), typed[1:]
            own[match[1]] = value.strip(":") if match[1] == "PYTHONPATH" else value
        words = [word for each in typed for word in self._words(each)]
        if is_export or not words:
            (self._exported if is_export else self._local).update(own)
        elif "GITHUB_ENV" in redirection:
            if words[0] == "echo" and (match := _ASSIGNMENT.fullmatch(" ".join(words[1:]))):
                self._lasting[match[1]] = match[2]
        elif words[0] in ("cd", "pushd"):
            self._earlier_folders += [self._folder] if words[0] == "pushd" else []
            self._folder = _moved(self._folder, words[1] if words[1:] and words[1] != "-" else UNKNOWN)
        elif words[0] == "popd":
            self._folder = self._earlier_folders.pop() if self._earlier_folders else UNKNOWN
        elif after == "&" or "<" in redirection:
            yield ParsedCommand((UNKNOWN,))
        else:
            root = posixpath.relpath("/", f"/{self._folder}")
            words = [word.replace(WORKSPACE, root) if WORKSPACE in word else word for word in words]
            yield ParsedCommand(tuple(words), self._folder, self._exported | own)

    def _words(self, typed: str, *, split: bool = True) -> list[str]:
        """Return the words that one typed word becomes, once its quotes are removed and its variables filled in."""
        here = posixpath.join(WORKSPACE, self._folder).rstrip("/")
        places = {"PWD": here, "GITHUB_WORKSPACE": WORKSPACE, "CI_PROJECT_DIR": WORKSPACE}
        variables = _UNSET | self._lasting | self._exported | self._local | places
        typed = re.sub(r"\$\(pwd\)|`pwd`", "${PWD}", typed)
        typed = re.sub(r"^(?:\$\(|`)which ([\w-]+)[)`]$", r"\1", typed)
        if typed in ('"$@"', '"${@}"'):
            return []
        words, has_quotes = [""], False
        for piece in re.findall(r"""'[^']*+'|"(?:[^"\\]|\\.)*+"|\\.|[^'"\\]++|.""", typed, re.S):
            if piece[0] not in "'\"\\":
                first, *rest = re.split(r"\s+" if split else r"\Z.", expand(piece, variables))
                words[-1:] = [words[-1] + first, *rest]
                continue
            has_quotes = True
            if len(piece) == 1:
                words[-1] += UNKNOWN
            elif piece[0] == '"':
                parts = re.split(r"""\\(["$`\\])""", piece[1:-1])
                words[-1] += "".join(
                    part if n % 2 else expand(part, variables) for n, part in enumerate(parts)
                )
            else:
                words[-1] += piece[1:-1] if piece[0] == "'" else piece[1]
        if has_quotes:
            return words
        return [
            Glob(word) if re.fullmatch(r"[\w./-]*\*[\w./*-]*", word[:200]) and len(word) <= 200 else word
            for word in words
            if word
        ]


def _moved(folder: str, path: str) -> str:
    start = path.replace(WORKSPACE, ".", 1) if path.startswith(WORKSPACE) else posixpath.join(folder, path)
    moved = posixpath.normpath(start) if is_known(start) and len(start) < 500 else UNKNOWN
    return "" if moved == "." else moved
