"""Writing the task that the reviewer is given."""

from collections.abc import Iterator, Sequence

from orchestra.agents.prompt_files import prompt
from orchestra.core.diffs import split_by_file
from orchestra.core.proof import Check, Proof, Tests
from orchestra.core.text import clip, count, one_line
from orchestra.proof.review.feedback import bullets
from orchestra.proof.verdict import Work

MAX_DIFF = 60_000
"""Characters."""
_LEAST_PER_FILE = 300


def brief(goal: str, messages: Sequence[str], work: Work, diff: str, room: int) -> str:
    """Return the reviewer's task: the goal, the user's messages, the proof and the diff.

    `room` is the number of characters that the model's context window can spare for each long part.
    """
    sections = [f"# The goal\n\n{clip(goal, room)}"]
    if messages:
        sections.append(prompt("review_messages", messages=clip("\n\n".join(messages), room // 2)))
    if work.proof:
        sections.append(
            f"# What the checks showed\n\n{clip(chr(10).join(_proof_lines(work.proof)), room // 2)}"
        )
    reason = clip(work.test_changes, 4000)
    if work.weakenings:
        points = bullets([flag.detail for flag in work.weakenings])
        sections.append(prompt("review_weakened", points=points, reason=reason))
    elif reason:
        sections.append(f"# The team's reason for changing tests\n\n{reason}")
    if not work.is_outcome_stated:
        sections.append(prompt("review_no_outcome", message=clip(work.summary, 4000)))
    sections.append(f"# The change\n\n{shortened(diff, min(MAX_DIFF, room)) or 'No file differs.'}")
    return "\n\n".join(sections)


def shortened(diff: str, limit: int) -> str:
    """Cut a diff to about `limit` characters, longest files first, so that one generated file cannot hide the
    rest.
    """
    if len(diff) <= limit:
        return diff
    files = [patch.header + patch.hunks for patch in split_by_file(diff)]
    shown = files[: max(1, limit // _LEAST_PER_FILE)]
    left, share = limit, limit
    for index, length in enumerate(sorted(map(len, shown))):
        share = left // (len(shown) - index)
        if length > share:
            break
        left -= length
    note = (
        f"[The diff has {len(diff):,} characters, and is cut to about {limit:,}. Read the files for the rest."
    )
    if unseen := len(files) - len(shown):
        note += f" It leaves out the last {count(unseen, 'file')}."
    return "".join([f"{note}]\n", *(clip(section, share) for section in shown)])


def _proof_lines(proof: Proof) -> Iterator[str]:
    if proof.passed is None:
        yield "The run has no checks, so nothing has been run."
    for check in proof.checks:
        yield from _check_lines(check)
    evidence = proof.evidence
    yield f"Evidence for the changed lines: {evidence.level}. {evidence.not_tried}".strip()
    if evidence.tests:
        yield f"Tests that fail without the change and pass with it: {', '.join(evidence.tests)}"
    if evidence.gaps:
        yield "Changed lines that the tests do not pin down:"
        yield bullets([f"{gap.path}:{gap.line}: {gap.why}" for gap in evidence.gaps])
    yield from (f"Flag {flag.kind}: {flag.detail}" for flag in proof.flags if not flag.is_weakening)


def _check_lines(check: Check) -> Iterator[str]:
    yield f"`{check.command}`: {check.base or 'not run'} before the change, {check.head or 'not run'} after it."
    if check.fixed:
        yield f"- Now passing: {_names(check.fixed)}"
    if check.corrected:
        yield f"- Passed before, and now expect something else: {_names(check.corrected)}"
    for failure in check.old_failures:
        yield f"- Failed before and still fail ({one_line(failure.error, 300)}): {_names(failure.tests)}"
    if check.excused and not check.old_failures:
        yield f"- Failed before and still fail: {_names(check.excused)}"
    if check.old_findings:
        yield f"- It still reports {count(check.old_findings, 'finding')} from before."


def _names(tests: Tests) -> str:
    more = tests.count - len(tests.names)
    return ", ".join(tests.names) + (f" and {more:,} more" if more > 0 else "")
