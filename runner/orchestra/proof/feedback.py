"""Words what the team is told about the checks."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from orchestra.core.proof import Check, Flag, Tests
from orchestra.core.text import count, one_line
from orchestra.proof.old_failures import by_cause
from orchestra.proof.results import CheckRun

_NAMES_SHOWN = 10
_LOG_TAIL = 3_000
_REMEDIES = {
    "secret": "Remove it, and read such values from the environment.",
    "redacted": "That word only hides a secret from you, and is not its value. Put back what was there (Git has"
    " it), or read the value from the environment. If you need a mask of your own, choose another word.",
    "protected_path": "That is protected: put it back as it was.",
}
_NAMES_FOR_A_CAUSE = 5
_OLD_FAILURE_RULE = (
    "An old failing test counts against you only if the goal covers it, or it runs code that you change."
    " Leave the others, and old lint findings, alone. A check that names neither has to pass."
)
NO_CHECKS_FOR_MUST_PASS = "Tests are named that must pass, but the run has no checks that could run them."


def listed(names: Collection[str], total: int = 0) -> str:
    """Return the first few names, and how many more there are. `total` counts names that were not passed."""
    shown = [one_line(name, 200) for name in sorted(names)[:_NAMES_SHOWN]]
    rest = (total or len(names)) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")


def check_feedback(check: Check, reason: str, run: CheckRun) -> str:
    """Return the message about one failed check: its reason, its failing tests and the end of its log."""
    groups: dict[str, Tests] = {
        "Failing since your change": check.broken,
        "Failing before your change and still, and part of the goal or of the code that you changed": (
            check.still_failing
        ),
        "New findings": check.new_findings,
        "Failing too, but unrelated, so leave them": check.excused,
    }
    lines = [f"The check `{check.command}` failed: {reason}."]
    lines += [f"{title}: {listed(tests.names, tests.count)}" for title, tests in groups.items() if tests]
    if check.excused:
        # The end of the log may hold only the unrelated ones.
        held = [*check.broken.names, *check.still_failing.names][:_NAMES_SHOWN]
        lines += [f"{one_line(name, 200)}: {run.error(name).text}" for name in held]
    if tail := run.log.strip()[-_LOG_TAIL:]:
        lines += ["The end of its log:", tail]
    return "\n".join(lines)


def feedback(failures: Sequence[str], flags: Sequence[Flag]) -> str:
    """Return the messages about failed checks, with a remedy for each flag that blocks the push."""
    remedies = [f"{flag.detail} {_REMEDIES[flag.kind]}" for flag in flags if flag.blocks_push]
    return "\n\n".join([*failures, *remedies])


def base_failures(runs: Iterable[CheckRun]) -> str:
    """Return the notice of what fails before any change, or "" if nothing does."""
    lines = [line for run in runs if run.verdict == "failed" for line in _base_failure(run)]
    if not lines:
        return ""
    return "\n".join(["These checks already fail, before any change:", *lines, _OLD_FAILURE_RULE])


def _base_failure(run: CheckRun) -> Iterator[str]:
    if run.findings:
        yield f"- `{run.command}`: {count(len(run.findings), 'finding')}, such as {one_line(str(run.findings[0]), 200)}"
    elif not run.failing:
        yield f"- `{run.command}`: {run.problem or f'it exits with {run.exit_code}'}"
    for cause in by_cause(run.error, run.failing, run.pass_alone):
        names = listed(cause.tests.names[:_NAMES_FOR_A_CAUSE], cause.tests.count)
        yield f"- `{run.command}`: {names}" + (f" ({cause.error})" if cause.error else "")
