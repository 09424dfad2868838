"""Tries each mutant against the tests that run its line, until the time for mutants is up."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from orchestra.core.proof import Gap
from orchestra.core.text import count, inert
from orchestra.proof.evidence import mutants
from orchestra.proof.evidence.code import ChangedCode, Mutant
from orchestra.proof.evidence.trace import Trace
from orchestra.proof.evidence.tracer import Tracer, without_linters
from orchestra.proof.run_checks import run_check
from orchestra.proof.secret_scan import hide_secrets

SHARE = 0.25
"""Mutants get this much of the time that the measured run took."""
MIN_SECONDS = 5.0
MAX_MUTANTS = 30
_ENDLESS = 3
"""A mutant whose tests take this many times as long as the whole measured run has made a loop endless."""


@dataclass(frozen=True)
class MutationRun:
    """One mutant, and the tests to try it against."""

    code: ChangedCode
    mutant: Mutant
    tests: dict[str, list[str]]
    """By command."""


async def try_mutants(tracer: Tracer, traces: Sequence[Trace], timeout: float) -> tuple[list[Gap], str]:
    """Return a gap for each mutant that survives, and a sentence on those that were not tried."""
    trials, left = _plan(tracer.change.code, traces)
    whole_run = sum(trace.run.seconds for trace in traces)
    seconds = min(timeout, max(MIN_SECONDS, SHARE * whole_run))
    deadline, quickest = time.monotonic() + seconds, 0.0
    gaps: dict[tuple[str, int], Gap] = {}
    for number, trial in enumerate(trials, 1):
        place, start = (trial.code.path, trial.mutant.piece.first), time.monotonic()
        if place in gaps:
            continue
        if number > MAX_MUTANTS:
            left[f"at most {MAX_MUTANTS} are tried"] += 1
            continue
        if start + quickest >= deadline:
            left[f"their {seconds:.0f} seconds ran out"] += 1
            continue
        endless = start + 1 + _ENDLESS * whole_run
        survives = await _survives(tracer, trial, number, min(deadline, endless))
        quickest = min(quickest or seconds, time.monotonic() - start)
        if survives:
            why = f"The tests still pass with {trial.mutant.description}."
            gaps[place] = Gap(
                trial.code.path, trial.mutant.start[0], inert(hide_secrets(why, tracer.redactor))
            )
        elif survives is None and time.monotonic() < endless:
            late = time.monotonic() >= deadline
            left[f"their {seconds:.0f} seconds ran out" if late else "their tests did not run"] += 1
    sentences = [f"{count(number, 'small fault')} not tried: {why}." for why, number in left.items()]
    return list(gaps.values()), " ".join(sentences)


def _plan(changed: Sequence[ChangedCode], traces: Sequence[Trace]) -> tuple[list[MutationRun], Counter[str]]:
    """Return the mutants to try, and a count of the others by reason.

    One mutant of each statement comes before a second of any, and those with few tests come first.
    """
    ranked, left, per_piece = [], Counter[str](), Counter[tuple[str, int]]()
    outcomes = {trace.run.command: (trace.run.passing, trace.run.failing) for trace in traces}
    for code in changed:
        for mutant in code.mutants:
            tests, obstacle = {}, ""
            for trace in traces:
                passing, failing = outcomes[trace.run.command]
                contexts = trace.python.contexts(code.path, mutant.piece.marker_lines)
                running = trace.python.tests_in(contexts)
                if code.path in trace.python.copies and contexts:
                    obstacle = "the tests run an installed copy"
                elif not failing.isdisjoint(running):
                    obstacle = "failing tests run their lines"
                elif any(test not in trace.run.tests and not test.startswith("setUp") for test in running):
                    obstacle = "their tests cannot be run by name"
                elif "" in contexts and not mutant.piece.on_def_line:
                    obstacle = "their lines run outside any test"
                elif chosen := [test for test in running if test in passing]:
                    tests[trace.run.command] = chosen
            if obstacle:
                left[obstacle] += 1
            elif tests:
                per_piece[code.path, mutant.piece.first] += 1
                rank = per_piece[code.path, mutant.piece.first], sum(map(len, tests.values()))
                ranked.append((rank, MutationRun(code, mutant, tests)))
    return [trial for _, trial in sorted(ranked, key=lambda pair: pair[0])], left


async def _survives(tracer: Tracer, trial: MutationRun, number: int, deadline: float) -> bool | None:
    """Return whether the tests still pass with the mutant, or None if they came to no result."""
    workspace, code = tracer.workspace, trial.code
    variables = {"ORCHESTRA_TRACE": tracer.variables["ORCHESTRA_TRACE"], "ORCHESTRA_MUTANT": "1"}
    # Python reuses compiled code for a file of the same size and second, so each version gets its own size.
    data = mutants.apply(trial.mutant, code.data)
    await workspace.write(code.path, data.ljust(len(code.data) + 1000 * number, b"\n"))
    result: bool | None = True
    for command, tests in trial.tests.items():
        room = max(deadline - time.monotonic(), 0.1)
        run = await run_check(
            workspace, without_linters(command), room, tracer.redactor, only=tests, env=variables
        )
        if not run.having("failed", "outdated").isdisjoint(tests):
            result = False
            break
        if not run.passing.issuperset(tests):
            result = False if run.having("unloadable") else None
    await workspace.write(code.path, code.data)
    return result
