"""What the team is told about the checks."""

from collections.abc import Collection, Sequence

from orchestra.core.proof import Check, Flag, Tests
from orchestra.core.text import one_line
from orchestra.proof.results import CheckRun

_NAMES_SHOWN = 10
_LOG_TAIL = 3_000
_REMEDIES = {
    "secret": "Remove it, and read such values from the environment.",
    "protected_path": "That is protected: put it back as it was.",
    "tests_weakened": "Restore those tests, and fix the code instead.",
}


def listed(names: Collection[str], total: int = 0) -> str:
    shown = [one_line(name, 200) for name in sorted(names)[:_NAMES_SHOWN]]
    rest = (total or len(names)) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")


def check_feedback(check: Check, reason: str, log: str) -> str:
    groups: dict[str, Tests] = {
        "Failing since your change": check.broken,
        "Failing before your change, and still": check.still_failing,
    }
    lines = [f"The check `{check.command}` failed: {reason}."]
    lines += [f"{title}: {listed(tests.names, tests.count)}" for title, tests in groups.items() if tests]
    if tail := log.strip()[-_LOG_TAIL:]:
        lines += ["The end of its log:", tail]
    return "\n".join(lines)


def feedback(failures: Sequence[str], flags: Sequence[Flag]) -> str:
    if not failures and not any(flag.blocks_push for flag in flags):
        return ""
    remedies = [f"{flag.detail} {_REMEDIES[flag.kind]}" for flag in flags if flag.kind in _REMEDIES]
    return "\n\n".join([*failures, *remedies])


def base_failures(runs: Sequence[CheckRun]) -> str:
    lines = [
        f"- `{run.command}`: {listed(run.failing) or f'exits with {run.exit_code}'}"
        for run in runs
        if run.verdict == "failed"
    ]
    return "\n".join(["These checks already fail, before any change:", *lines]) if lines else ""
