"""Reads the findings of linters, formatters and type checkers from a log, and tells which are new."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from orchestra.core.text import inert


@dataclass(frozen=True)
class Finding:
    """One thing that a tool objects to. A formatter's finding is a whole file, and has line 1."""

    path: str
    line: int
    rule: str
    message: str
    warning: bool = False
    """The tool fails for this only when it is asked to."""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.rule} {self.message}"


def _patterns(*sources: str) -> tuple[re.Pattern[str], ...]:
    return tuple(re.compile(f"^(?:{source})", re.M) for source in sources)


# No quoted source line can be read as a path: those are indented, or have a bar or a diff's sign.
_PATH = r"(?!\d+ +[+-] )(?P<path>[^\s:|+-][^\n\t:|]{0,500}?)"
_PLACE = rf"{_PATH}:(?P<line>\d{{1,9}})(?::\d+){{0,3}}"
_ARROW = rf"\n *--> {_PLACE}$"
_RUFF_RULE = r"(?P<rule>[A-Z]{1,6}\d{1,4}|[a-z]+(?:-[a-z0-9]+)+(?=:)):? (?:\[\*\] )?"

# Where two patterns match at one place, the first counts. A match with no `message` is a whole file.
_FINDINGS = _patterns(
    # ruff format, black, prettier, cargo fmt, gofmt -l, any formatter's diff, biome
    rf"unformatted: .*{_ARROW}",
    rf"{_PLACE}: unformatted: ",
    rf"(?:Would reformat:|would reformat|reformatted) {_PATH}$",
    rf"\[warn\] (?!Code style issues|Ignored unknown){_PATH}(?<![.\s])$",
    rf"Diff in {_PATH}(?::| at line )\d+:$",
    r"(?P<path>[\w./@][\w./@-]*\.go)$",
    rf"--- .*\n\+\+\+ {_PATH}(?::after)?(?:\t.*)?$",
    rf"{_PATH} format +━",
    # isort, and the hooks of pre-commit that mend files
    rf"ERROR: {_PATH} (?P<message>Imports are incorrectly sorted)",
    rf"Fixing {_PATH}$",
    # shellcheck
    rf"{_PLACE}: (?:error|warning|note): (?P<message>.*) \[(?P<rule>SC\d+)\]$",
    r"[ \t]*\^-*\^? (?P<rule>SC\d+)(?: \(\w+\))?: (?P<message>.*)",
    # mypy, whose --pretty wraps a message
    rf"{_PLACE}: error:(?P<message>.*?(?:\n(?!.*:\d+: )\S.*?){{0,20}}?)\s\[(?P<rule>[a-z][a-z-]+)\]$",
    rf"{_PLACE}: error: (?P<message>.*)",
    # ruff, flake8, pylint
    rf"{_PLACE}: {_RUFF_RULE}(?P<message>.*)",
    rf"{_PATH}:cell \d+:(?P<line>\d{{1,9}}):\d+: {_RUFF_RULE}(?P<message>.*)",
    rf"{_RUFF_RULE}(?P<message>.*){_ARROW}",
    # pyright, which names the rule after a message's last line
    rf" +{_PLACE} - (?P<level>error|warning): "
    r"(?P<message>.*?(?:\n[ \xa0]{3,}\S.*?)*?) \((?P<rule>report\w+)\)$",
    rf" +{_PLACE} - (?P<level>error|warning): (?P<message>.*)",
    # tsc
    rf"{_PATH}\((?P<line>\d{{1,9}}),\d+\): error (?P<rule>TS\d+): (?P<message>.*)",
    rf"{_PLACE} - error (?P<rule>TS\d+): (?P<message>.*)",
    # eslint
    r" +(?P<line>\d{1,9}):\d+ +(?P<level>error|warning) +(?P<message>\S.*?\S)(?:  +(?P<rule>[\w@/-]+))?$",
    # biome
    rf"{_PATH}(?::(?P<line>\d{{1,9}}):\d+)? (?P<rule>[a-z][\w/]+)(?: +FIXABLE)? +━+\n\n"
    r" +(?P<level>[×✖!⚠iℹ]) (?P<message>.*)",  # noqa: RUF001
    # clippy
    rf"(?P<level>error|warning): (?P<message>.*){_ARROW}",
    # deno lint
    rf"error\[(?P<rule>[a-z][\w/-]+)\]: (?P<message>.*){_ARROW}",
    # rubocop
    rf"{_PLACE}: [RCWEF]: (?:\[Correctable\] )?(?P<rule>\w+(?:/\w+)+): (?P<message>.*)",
    # golangci-lint, go vet
    rf"{_PLACE}: (?P<message>.*) \((?P<rule>\w+)\)$",
    rf"(?=[^\n:]*\.go:){_PLACE}: (?P<message>.*)",
)
# These name the file of the findings below them: eslint, shellcheck.
_HEADINGS = _patterns(
    rf"{_PATH}(?=\n +\d+:\d+ +(?:error|warning) )", rf"In {_PATH} line (?P<line>\d{{1,9}}):$"
)
# The numbers in each add up to the findings since the summary before it.
_SUMMARIES = _patterns(
    r"Found (\d{1,9}) errors?\b(?:\.\nFound (\d{1,9}) warnings?\b)?",
    r"(\d{1,9}) files? (?:would be )?reformatted",
    r"\[warn\] Code style issues found in (\d{1,9}) files",
    r"(\d{1,9}) errors?, (\d{1,9}) warnings?, \d+ (?:information|note)",
    r"✖ (\d{1,9}) problems? \(",
    r"(\d{1,9}) issues:$",
    r"Found (\d{1,9}) problems?\b",
    r"\d+ files? inspected, (\d{1,9}) offenses? detected",
)
_CARGO_SUMMARY = re.compile(r"^error: could not compile .* due to (\d{1,9}) previous error", re.M)
_INCOMPLETE = _patterns(
    # A crash, or a failure of something else in the same command.
    r"Traceback \(most recent call last\)|panic: |fatal error: |thread '.*' .*panicked|\w*Error: |FATAL ERROR",
    r"(?:.*: )?(?:\d+ +)?(?:Killed|Terminated|Aborted|Segmentation fault)(?: \(core dumped\))?$",
    r"\S*sh: .*(?:not found|No such file or directory|Permission denied)$|make.*(?:Error 1[23]\d|Stop\.)$",
    r"--- FAIL: |FAILED |FAIL\b|not ok \d|[Uu]sage: ",
    r".*: error: INTERNAL ERROR|Oops! Something went wrong|ruff failed|An (?:unexpected )?error has occurred",
    # A bad configuration, or a file that could not be read.
    r"error(?!: could not compile .* due to )(?::| TS\d+:).*(?!\n *--> )$|\[error\] |ERRO |level=error",
    r"ERROR: (?!.*Imports are incorrectly sorted)|There was a critical error|.*: openBinaryFile: ",
    r"\S.*:\d+:\d+: (?:E902|F00\d\d:) |E902 |.*\berror TS5\d{3}: |.* (?:configuration|internalError/\w+) +━",
    # Code that does not compile or parse ends the analysis.
    r"vet: |error\[E\d+\]|.* \(typecheck\)$|Found .*\(errors prevented further checking\)",
    r"\S.* error TS1(?:00\d|1[0-3]\d|16[01]|43[45]): ",
    r"\S.*: [EF]: Lint/Syntax: ",
    # A list that was cut short.
    r"Diagnostics not shown|.*: too many errors$|.*: note: \(Skipping most remaining errors",
    r"\[\.\.\. .* cut \.\.\.\]$",
)
_HOOK = re.compile(r"^.*\.(?:\([\w ]{1,40}\))?(Failed|Passed|Skipped)$", re.M)
_HOOKS_DIFF = "\nAll changes made by hooks:\n"
_WARNINGS = {"warning", "!", "⚠", "i", "ℹ"}  # noqa: RUF001
_GOLANGCI_SAME_TEXT, _GOLANGCI_PER_LINTER = 3, 50

# What moves while a finding stays: line numbers, and measures such as "(104 > 100)".
_MOVING_NUMBERS = re.compile(
    r"\b[Ll]ines? \d+(?:(?:-|:|, column | and )\d+)*|(?<=\w)(?::\d+)+\b|\(\d+(?= > \d|/\d)|(?<=length of )\d+"
)
# pylint reports these on whichever file it read last.
_PROJECT_RULES = {"R0401", "R0801"}


def read_findings(log: str, root: str) -> list[Finding] | None:
    """Return the findings in a failed check's whole log, or None if it shows no complete list of them.

    The list is never empty, since a log without findings does not explain a failure. `root` is the clone's
    path.
    """
    text = inert(log.replace("\x1b(B", ""))
    if any(pattern.search(text) for pattern in _INCOMPLETE):
        return None
    if "\n- hook id: " not in text:
        return _read(text, root)
    # Each hook of pre-commit that failed has to explain itself.
    before, *hooks = _HOOK.split(text.partition(_HOOKS_DIFF)[0])
    findings = _read(before, root) or []
    for status, output in zip(hooks[::2], hooks[1::2], strict=True):
        if status == "Failed":
            if (found := _read(output, root)) is None:
                return None
            findings += found
    return findings or None


def _read(text: str, root: str) -> list[Finding] | None:
    matches: dict[int, re.Match[str]] = {}
    for pattern in (*_SUMMARIES, *_HEADINGS, *_FINDINGS):
        for match in pattern.finditer(text):
            matches.setdefault(match.start(), match)
    findings: list[Finding] = []
    whole_files: set[Finding] = set()
    heading: dict[str, str] = {}
    unsummed = 0
    for _, match in sorted(matches.items()):
        parts = {name: value for name, value in match.groupdict().items() if value is not None}
        if match.re in _SUMMARIES:
            if sum(map(int, match.groups("0"))) > unsummed:
                return None
            unsummed = 0
        elif match.re in _HEADINGS:
            heading = parts
        elif "message" not in parts:
            unsummed += 1
            finding = Finding(_relative(parts["path"], root), 1, "format", "The file is not formatted")
            if finding not in whole_files:
                whole_files.add(finding)
                findings.append(finding)
        elif "path" in (parts := parts if "path" in parts else heading | parts):
            unsummed += 1
            findings.append(_finding(parts, root))
    return findings if findings and not _cut_short(text, findings) else None


def _finding(parts: Mapping[str, str], root: str) -> Finding:
    warning = parts.get("level") in _WARNINGS
    rule = parts.get("rule", "warning" if warning else "error")
    message = " ".join(parts["message"].split())
    return Finding(_relative(parts["path"], root), int(parts.get("line", 1)), rule, message, warning)


def _relative(path: str, root: str) -> str:
    return posixpath.normpath(path).removeprefix(f"{root.rstrip('/')}/")


def _cut_short(text: str, findings: Sequence[Finding]) -> bool:
    # Cargo counts each target's errors, and prints only once those that targets share.
    if any(int(total) > len(findings) for total in _CARGO_SUMMARY.findall(text)):
        return True
    # golangci-lint stops at its default limits, and does not say so.
    go = [
        finding
        for finding in findings
        if finding.path.endswith(".go") and finding.rule not in ("error", "format")
    ]
    texts, linters = Counter(finding.message for finding in go), Counter(finding.rule for finding in go)
    return _GOLANGCI_SAME_TEXT in texts.values() or _GOLANGCI_PER_LINTER in linters.values()


def new_findings(
    base: Sequence[Finding], head: Sequence[Finding], renamed: Mapping[str, str] = MappingProxyType({})
) -> list[Finding]:
    """Return the findings of `head` that `base` lacks, wherever in their files they are.

    `renamed` maps old paths to new. Warnings count only where there are no errors, since only then are they
    why the check failed.
    """
    old = [(_identity(finding, renamed.get(finding.path, finding.path)), finding.line) for finding in base]
    unmatched, in_place = Counter(key for key, _ in old), Counter(old)
    has_errors = any(not finding.warning for finding in head)
    # Among equal findings, those that have not moved are the old ones.
    moved = []
    for finding in head:
        key = _identity(finding, finding.path)
        if in_place[key, finding.line]:
            in_place[key, finding.line] -= 1
            unmatched[key] -= 1
        else:
            moved.append((key, finding))
    new = []
    for key, finding in moved:
        unmatched[key] -= 1
        if unmatched[key] < 0 and not (finding.warning and has_errors):
            new.append(finding)
    return new


def _identity(finding: Finding, path: str) -> tuple[str, str, str]:
    return (
        "" if finding.rule in _PROJECT_RULES else path,
        finding.rule,
        _MOVING_NUMBERS.sub("", finding.message),
    )
