"""Turns the measured run into the evidence for a change, and tells which tests run it."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

from orchestra.core.proof import MAX_NAMES, Evidence, EvidenceLevel, Flag, Gap
from orchestra.core.text import count, inert
from orchestra.proof.evidence.change import Change
from orchestra.proof.evidence.code import ChangedCode, Piece
from orchestra.proof.evidence.languages import language
from orchestra.proof.evidence.trace import Trace, doubt_about
from orchestra.proof.results import CheckRun
from orchestra.proof.sources import family

MAX_GAPS = 50
_MAX_LISTED = 3


@dataclass(frozen=True)
class _File:
    code: ChangedCode
    ran: dict[Piece, bool | None]
    """None for a line that a report does not list."""
    doubt: str

    @property
    def missed(self) -> list[Piece]:
        return [piece for piece, ran in self.ran.items() if ran is False and not piece.optional]

    @property
    def is_unknown(self) -> bool:
        return bool(self.doubt) and not all(ran or piece.optional for piece, ran in self.ran.items())


@dataclass
class Measurement:
    """The changed code, and all that the measured run showed about it."""

    change: Change
    traces: list[Trace] = field(default_factory=list)
    problem: str = ""
    """Why nothing was measured, as a clause."""
    doubts: dict[str, str] = field(default_factory=dict)
    """By path: reasons to distrust a file's coverage that were known before the run."""
    unchecked_paths: list[str] = field(default_factory=list)
    languages_named: set[str | None] = field(default_factory=set)
    """Those of the runners and linters that the checks name."""
    survivors: list[Gap] = field(default_factory=list)
    mutants_left: str = ""

    def runs_changed_line(self, test: str) -> bool | None:
        """Return whether a test, or its setup, runs a changed line of a function. None if not known."""
        if self.change.is_empty:
            return False
        own = [trace for trace in self.traces if test in trace.python.tests]
        contexts = set[str]().union(*(trace.python.tests[test] for trace in own))
        if not contexts.isdisjoint(self._changed_contexts):
            return True
        if self._has_untraced_lines:
            return None
        if not self._python_files:
            return False
        if own:
            doubted = {context for trace in own for context in trace.python.doubts}
            stale = any(self._is_stale(code.path) for code in self._python_files)
            return None if stale or "" in doubted or contexts & doubted else False
        return None

    def evidence(self, fixed: Collection[str], head: Sequence[CheckRun] = ()) -> Evidence:
        """Return how well the tests cover the change, with the gaps.

        `fixed` are the tests that fail without the change and pass with it. `head` are the plain runs of the
        checks.
        """
        tests = tuple(sorted(fixed)[:MAX_NAMES])
        if self.change.is_empty:
            return Evidence("no_code", tests)
        differs = self._differs_from(fixed, head)
        files = [_File(file.code, file.ran, file.doubt or differs) for file in self._files]
        if not differs and not self._changes_what_imports_see:
            # A test may read the source, look for a name or mock the feature, and never run the change.
            fixed = [test for test in fixed if self.runs_changed_line(test) is not False]
            tests = tuple(sorted(fixed)[:MAX_NAMES])
        level = self._level(files, bool(fixed))
        if level == "untested" and fixed:
            # Something made that test pass, so more ran than was seen.
            return Evidence(
                "unknown", tests, (), "No changed line was seen to run, although a test was fixed."
            )
        gaps = [gap for file in files if not file.doubt for gap in _never_run(file)]
        gaps = sorted([*gaps, *(() if differs else self.survivors)], key=lambda gap: (gap.path, gap.line))
        if level == "proven" and gaps:
            level = "partial"
        notes = [*self._not_measured(files, level), self.mutants_left]
        if len(gaps) > MAX_GAPS:
            notes.append(f"{count(len(gaps) - MAX_GAPS, 'more gap')} not listed.")
        return Evidence(level, tests, tuple(gaps[:MAX_GAPS]), inert(" ".join(filter(None, notes))))

    def unchecked(self, head: Sequence[CheckRun], fixed: Collection[str] = ()) -> Flag | None:
        """Return a flag for changed code that no check exercises. A fixed test shows that one does."""
        test_files = {test.partition("::")[0] for run in head for test in run.tests if "::" in test}
        # A runner's plugin may collect tests in a language that its name does not suggest.
        tested = {language(file) for file in test_files} - self.languages_named
        seen = {path for trace in self.traces for path in trace.python.lines}
        seen |= {
            path for trace in self.traces for path, lines in trace.reported.items() if any(lines.values())
        }
        paths = [path for path in self.unchecked_paths if path not in seen and language(path) not in tested]
        if fixed or not paths or not any(run.ran for run in head):
            return None
        return Flag("unchecked", inert(f"No check exercises {_listed(paths)}."))

    @cached_property
    def is_sure_of_python(self) -> bool:
        return not any(file.doubt for file in self._files if file.code in self._python_files)

    @cached_property
    def _files(self) -> list[_File]:
        files = []
        for code in self.change.code:
            doubt = self.problem or self.doubts.get(code.path) or doubt_about(code.path, self.traces)
            not_taken = self._branches_not_taken(code)
            pieces = (
                replace(piece, optional=True) if piece.branch in not_taken else piece for piece in code.pieces
            )
            files.append(_File(code, {piece: self._ran(code, piece) for piece in pieces}, doubt))
        return files

    def _branches_not_taken(self, code: ChangedCode) -> set[range]:
        """Return the changed branches that are for another platform or version, going by what ran."""
        return {
            lines
            for lines in {piece.branch for piece in code.pieces if piece.branch}
            if not self._ran(code, Piece(lines[0], lines[-1], frozenset(lines), on_import=True))
        }

    @cached_property
    def _python_files(self) -> list[ChangedCode]:
        return [code for code in self.change.code if language(code.path) == "Python" and code.called_lines]

    @cached_property
    def _changed_contexts(self) -> set[str]:
        pairs = ((trace, code) for trace in self.traces for code in self._python_files)
        return set[str]().union(
            *(trace.python.contexts(code.path, code.called_lines) for trace, code in pairs)
        )

    @cached_property
    def _has_untraced_lines(self) -> bool:
        """Whether something changed of which it is not known which tests use it."""
        others = [file for file in self._files if language(file.code.path) != "Python"]
        return bool(self.change.unread or self.change.other) or any(
            file.doubt or file.code.deletes or any(ran is not False for ran in file.ran.values())
            for file in others
        )

    def _is_stale(self, path: str) -> bool:
        traces = [trace.python for trace in self.traces]
        return any(path in trace.stale for trace in traces) and not any(path in t.lines for t in traces)

    def _ran(self, code: ChangedCode, piece: Piece) -> bool | None:
        for trace in self.traces:
            contexts = trace.python.contexts(code.path, piece.marker_lines)
            if contexts - {""} or (contexts and not (piece.on_def_line and trace.python.tests)):
                return True
        reports = [trace.reported[code.path] for trace in self.traces if code.path in trace.reported]
        listed = [lines[line] for lines in reports for line in piece.marker_lines if line in lines]
        if listed or not reports:
            return any(listed)
        # Reports list only the first line of a statement.
        above = (
            next((lines[n] for n in range(piece.first, piece.first - 20, -1) if n in lines), False)
            for lines in reports
        )
        return True if not piece.on_import and any(above) else None

    def _differs_from(self, fixed: Collection[str], head: Sequence[CheckRun]) -> str:
        # A case's name may hold the time or a random value, so each test's passing cases are counted.
        measured = {trace.run.command: Counter(map(family, trace.run.passing)) for trace in self.traces}
        lost = any(
            Counter(map(family, run.passing)) - measured[run.command]
            for run in head
            if run.command in measured
        )
        if lost or any(not trace.run.failing.isdisjoint(fixed) for trace in self.traces):
            return "some tests that pass did not pass in the measured run"
        return ""

    def _level(self, files: Sequence[_File], fixed: bool) -> EvidenceLevel:
        if (
            self.change.unread
            or any(file.is_unknown for file in files)
            or not ((files and self.traces) or self._only_deletes)
        ):
            return "unknown"
        pieces = [(piece, ran) for file in files for piece, ran in file.ran.items()]
        if not pieces:
            return "proven" if fixed else "covered"
        missed = [piece for file in files for piece in file.missed]
        # Imports and definitions run whether or not anything uses them.
        significant = [(piece, ran) for piece, ran in pieces if piece.alters_value or not piece.on_import]
        if all(piece.on_import for piece in missed):
            significant = pieces
        if any(ran for _, ran in significant):
            return "proven" if fixed else "covered"
        unsure = any(ran is None and piece.alters_value for piece, ran in pieces)
        return "untested" if missed and not unsure else "unknown"

    @property
    def _changes_what_imports_see(self) -> bool:
        """Whether a test can show the change without calling it: a new constant, say, but not a new function."""
        return not self._python_files or any(
            code.deletes or any(piece.on_import and not _is_def(code, piece) for piece in code.pieces)
            for code in self.change.code
        )

    @property
    def _only_deletes(self) -> bool:
        return bool(self.change.code) and not any(code.pieces for code in self.change.code)

    def _not_measured(self, files: Sequence[_File], level: EvidenceLevel) -> Iterator[str]:
        reasons = self.change.unread | {file.code.path: file.doubt for file in files if file.is_unknown}
        if level == "unknown" and not reasons:
            reasons = dict.fromkeys((file.code.path for file in files), "no changed line can be traced here")
        reasons |= dict.fromkeys(self.change.other, "it is not code that can be traced")
        for reason, paths in groupby(sorted(reasons, key=reasons.__getitem__), reasons.__getitem__):
            yield f"Not measured in {_listed(list(paths))}: {reason}."


def _is_def(code: ChangedCode, piece: Piece) -> bool:
    line = code.data.split(b"\n")[piece.first - 1].lstrip()
    return not piece.alters_value and line.startswith((b"def ", b"async def "))


def _never_run(file: _File) -> Iterator[Gap]:
    """Yield one gap for each stretch of changed statements that no test runs."""
    stretches: list[list[Piece]] = []
    lines, missed, open_stretch = file.code.data.split(b"\n"), set(file.missed), False
    for piece, ran in file.ran.items():
        if piece in missed:
            between = lines[stretches[-1][-1].last : piece.first - 1] if open_stretch else []
            if not open_stretch or sum(bool(line.strip()) for line in between) > 10:
                stretches.append([])
            stretches[-1].append(piece)
        open_stretch = piece in missed or (open_stretch and not ran)
    for stretch in stretches:
        first, last = stretch[0].first, max(piece.last for piece in stretch)
        what = "this line" if first == last else f"the changed lines from here to line {last}"
        yield Gap(file.code.path, first, f"No test runs {what}.")


def _listed(paths: Sequence[str]) -> str:
    more = f" and {count(len(paths) - _MAX_LISTED, 'more file')}" if len(paths) > _MAX_LISTED else ""
    return ", ".join(f"`{path}`" for path in paths[:_MAX_LISTED]) + more
