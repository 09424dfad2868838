"""Prints a run's closing summary: the verdict, the checks, and what to do next."""

import os
import shlex
import textwrap
from collections.abc import Iterator

from orchestra.cli.output import print_json, say
from orchestra.core.effects import Verified
from orchestra.core.home import orchestra_home
from orchestra.core.status import Status
from orchestra.core.text import clip, inert, one_line
from orchestra.journal.store import Store
from orchestra.records.additions import Additions
from orchestra.report.artifacts import path_of
from orchestra.report.details import Detail, DetailItem, details_of, what_to_try
from orchestra.report.gaps import gaps_of
from orchestra.report.outputs import as_text, named_outputs
from orchestra.report.phrases import AFTER, MARKS, check_line, results_of, spent_line
from orchestra.report.result import result_of
from orchestra.report.run_state import RunState
from orchestra.report.screenshots import FOLDER, picture_files
from orchestra.report.verdict import standing_of, summary_title
from orchestra.runs.limit_remedy import remedy_for

_COLORS = {"good": "green", "bad": "red", "warn": "yellow", "busy": "cyan", "plain": None}
_ITEMS_IN_A_LIST = 10
_OUTPUT_LENGTH = 1_000


def print_outcome(
    run_state: RunState, *, as_json: bool, with_goal: bool = False, added: Additions | None = None
) -> None:
    """Print a run's summary or, with `as_json`, its result. `added` is what people have added since."""
    if as_json:
        print_json(result_of(run_state))
        return
    badge, added = standing_of(run_state), added or Additions()
    # The gap after the progress goes with the progress, so that the verdict is the first line of stdout.
    say(err=True)
    if added.unverified:
        say(added.unverified, color="yellow", bold=True)
        say(f"Before that: {badge.sentence}.")
    else:
        say(f"{badge.sentence}.", color=_COLORS[badge.tone], bold=True)
    for text in filter(None, (run_state.spec.label, run_state.reason)):
        say(text)
    for detail in (*details_of(run_state), *_checks(run_state)):
        say(f"\n{detail.title}:")
        for item in detail.first(_ITEMS_IN_A_LIST):
            say(f"  {MARKS[item.tone]} {item}", color=_COLORS[item.tone])
    if summary := inert(run_state.summary).strip():
        say(
            f"\n{summary_title(run_state)}:\n{textwrap.indent(summary, '  ')}"
            if run_state.head
            else f"\n{summary}"
        )
    for key, output in named_outputs(run_state).items():
        if output != run_state.summary:
            text = clip(inert(as_text(output)).strip(), _OUTPUT_LENGTH)
            say(f"\nOutput {one_line(inert(key), 100)}:\n{textwrap.indent(text, '  ')}")
    say()
    if with_goal:
        say(f"  {'Goal':<9}{one_line(run_state.spec.goal, 300)}")
    for label, text in (*_facts(run_state), *(("Shell", ref) for ref in added.shell_refs)):
        say(f"  {label:<9}{text}")
    _print_steps(list(next_steps(run_state, moved=bool(added.unverified))))


def _print_steps(steps: list[tuple[str, str]]) -> None:
    if steps:
        say("\nNext:")
        width = max(len(command) for command, _ in steps)
        for command, purpose in steps:
            say(f"  {command:<{width}}  # {purpose}")


def _checks(run_state: RunState) -> Iterator[Detail]:
    proof = run_state.proof
    if proof and (ran := [check for check in proof.checks if check.head]):
        items = [
            DetailItem(results_of(check, proof)[AFTER].tone, text=check_line(check, proof)) for check in ran
        ]
        yield Detail("Checks", items)


def _facts(run_state: RunState) -> Iterator[tuple[str, str]]:
    """Yield the labelled lines at the end of the summary, such as the branch and the report's path."""
    if run_state.proof and _proof_is_fetched(run_state.spec.id):
        yield "Proof", f"is another machine's. `orchestra replay {run_state.spec.id}` makes it again here."
    if run_state.branch:
        yield "Branch", run_state.branch
    yield from (("Kept", f"{kept.ref}  {kept.reason}") for kept in run_state.kept)
    if run_state.pr_url:
        yield "PR", run_state.pr_url
    yield (
        "Run",
        f"{run_state.spec.id} ({run_state.status}): {spent_line(run_state.spending.total, run_state.seconds)}",
    )
    if not run_state.status.is_live and run_state.status is not Status.INTERRUPTED:
        yield "Report", _short(f"{run_state.spec.artifacts}/report.md")
        if any(picture_files(run_state.preview)):
            yield (
                "Pictures",
                _short(f"{run_state.spec.artifacts}/{FOLDER}") + "/, with a slider in report.html",
            )
        yield from (
            ("Saved", _short(f"{run_state.spec.artifacts}/{path_of(name)}")) for name in run_state.artifacts
        )


def _proof_is_fetched(run_id: str) -> bool:
    """Return whether the run was fetched, and has not been verified on this machine since."""
    with Store(orchestra_home()) as store:
        imported = store.imported(run_id)
        return bool(imported) and not store.events(run_id, after=imported, kinds=[Verified.kind])


def next_steps(run_state: RunState, *, moved: bool = False) -> Iterator[tuple[str, str]]:
    """Yield the commands that the user may want next, each with its purpose.

    `moved` says that the branch is at a commit that no run has checked.
    """
    git = (
        "git"
        if _short(run_state.spec.repository) == "."
        else f"git -C {shlex.quote(run_state.spec.repository)}"
    )
    run = run_state.spec.id
    yield from _steps_to_continue(run_state, run)
    if failed := what_to_try(run_state):
        yield f"orchestra shell {run}", f"try the {failed} yourself, in a copy of its sandbox"
    if moved and run_state.status.is_finished and run_state.head:
        yield f"orchestra update {run}", "run the checks on the branch as it is now"
    publish = f"orchestra publish {run}" + " --merge" * moved
    if run_state.branch:
        yield (
            f"orchestra diff {run}",
            "read the change" + (", with its gaps marked" if gaps_of(run_state) else ""),
        )
    if run_state.branch and run_state.status is Status.SUCCEEDED and not run_state.pr_url:
        yield (
            f"{git} merge {run_state.branch}",
            "take it" if run_state.verified and not moved else "take it, though it is not verified",
        )
        yield publish, "or open a pull request"
    flags = {flag.kind for flag in run_state.proof.flags} if run_state.proof else set()
    if run_state.status is Status.CHECKS_FAILED and "protected_path" in flags and "secret" not in flags:
        yield f"orchestra publish {run} --allow-protected", "push it, once you have read the protected files"
    if run_state.status is Status.INCOMPLETE:
        if run_state.branch and not run_state.pr_url:
            yield publish, "open a draft pull request with what there is"
    elif run_state.status.is_finished:
        yield f'orchestra send {run} "…"', "follow up" + (", on the same branch" if run_state.branch else "")


def _steps_to_continue(run_state: RunState, run: str) -> Iterator[tuple[str, str]]:
    """Yield the commands that steer a live run, or restart one that has not finished."""
    if run_state.status.is_live:
        yield f"orchestra logs -f {run}", "follow it"
        yield f'orchestra send {run} "…"', "steer it"
        yield f"orchestra cancel {run}", "stop it, and keep its work"
    elif run_state.wants_approval:
        yield f"orchestra approve {run}", "approve the plan"
        yield f'orchestra reject {run} -m "…"', "ask for another"
    elif run_state.wants_answer:
        yield f'orchestra send {run} "…"', "answer"
    elif run_state.status is Status.INCOMPLETE:
        yield f'orchestra send {run} "…"', "say how to go on with what is left"
    elif remedy := remedy_for(run_state):
        from orchestra.records.stored_settings import team_of

        with Store(orchestra_home()) as store:
            flags = remedy.flags(team_of(store.events(run)))
        yield f"orchestra resume {run} {flags}", "continue with a higher limit"
    elif not run_state.status.is_finished:
        needs_fix = run_state.status in (Status.FAILED, Status.LIMIT_REACHED)
        yield (
            f"orchestra resume {run}",
            "continue from the last step" + (", once the cause is fixed" if needs_fix else ""),
        )


def _short(path: str) -> str:
    """Return the path relative to the current folder, if it is inside it."""
    relative = os.path.relpath(path)
    return path if relative.startswith("..") else relative
