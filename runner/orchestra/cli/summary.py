"""The closing summary: what happened, the proof, and what to do next."""

import os
import shlex
import textwrap
from collections.abc import Iterator

from orchestra.cli.output import print_json, say
from orchestra.core.home import orchestra_home
from orchestra.core.status import Status
from orchestra.core.text import clip, inert, one_line
from orchestra.journal.store import Store
from orchestra.report.artifacts import path_of
from orchestra.report.details import Detail, Item, details_of
from orchestra.report.gaps import gaps_of
from orchestra.report.outputs import as_text, named_outputs
from orchestra.report.phrases import AFTER, MARKS, check_line, results_of, spent_line
from orchestra.report.result import result_of
from orchestra.report.run_state import Story
from orchestra.report.verdict import standing_of, summary_title
from orchestra.runs.limit_remedy import remedy_for

_COLORS = {"good": "green", "bad": "red", "warn": "yellow", "busy": "cyan", "plain": None}
_ITEMS_IN_A_LIST = 10
_OUTPUT_LENGTH = 1_000


def print_outcome(story: Story, *, as_json: bool, with_goal: bool = False) -> None:
    if as_json:
        print_json(result_of(story))
        return
    standing = standing_of(story)
    # The gap after the progress goes with the progress, so that the verdict is the first line of stdout.
    say(err=True)
    say(f"{standing.sentence}.", color=_COLORS[standing.tone], bold=True)
    for text in filter(None, (story.spec.label, story.reason)):
        say(text)
    for detail in (*details_of(story), *_checks(story)):
        say(f"\n{detail.title}:")
        for item in detail.first(_ITEMS_IN_A_LIST):
            say(f"  {MARKS[item.tone]} {item}", color=_COLORS[item.tone])
    if summary := inert(story.summary).strip():
        say(f"\n{summary_title(story)}:\n{textwrap.indent(summary, '  ')}" if story.head else f"\n{summary}")
    for key, output in named_outputs(story).items():
        if output != story.summary:
            text = clip(inert(as_text(output)).strip(), _OUTPUT_LENGTH)
            say(f"\nOutput {one_line(inert(key), 100)}:\n{textwrap.indent(text, '  ')}")
    say()
    if with_goal:
        say(f"  {'Goal':<9}{one_line(story.spec.goal, 300)}")
    for label, text in _facts(story):
        say(f"  {label:<9}{text}")
    if steps := list(next_steps(story)):
        say("\nNext:")
        width = max(len(command) for command, _ in steps)
        for command, purpose in steps:
            say(f"  {command:<{width}}  # {purpose}")


def _checks(story: Story) -> Iterator[Detail]:
    proof = story.proof
    if proof and (ran := [check for check in proof.checks if check.head]):
        items = [Item(results_of(check, proof)[AFTER].tone, text=check_line(check, proof)) for check in ran]
        yield Detail("Checks", items)


def _facts(story: Story) -> Iterator[tuple[str, str]]:
    if story.proof and _proof_is_fetched(story.spec.id):
        yield "Proof", f"is another machine's. `orchestra replay {story.spec.id}` makes it again here."
    if story.branch:
        yield "Branch", story.branch
    yield from (("Kept", f"{each.ref}  {each.reason}") for each in story.kept)
    if story.pr_url:
        yield "PR", story.pr_url
    yield "Run", f"{story.spec.id} ({story.status}): {spent_line(story.spending.total, story.seconds)}"
    if not story.status.is_live and story.status is not Status.INTERRUPTED:
        yield "Report", _short(f"{story.spec.artifacts}/report.md")
        yield from (("Saved", _short(f"{story.spec.artifacts}/{path_of(name)}")) for name in story.artifacts)


def _proof_is_fetched(run_id: str) -> bool:
    with Store(orchestra_home()) as store:
        imported = store.imported(run_id)
        return bool(imported) and not store.events(run_id, after=imported, kinds=["verified"])


def next_steps(story: Story) -> Iterator[tuple[str, str]]:
    git = "git" if _short(story.spec.repository) == "." else f"git -C {shlex.quote(story.spec.repository)}"
    run = story.spec.id
    yield from _to_go_on(story, run)
    if story.branch:
        yield (
            f"orchestra diff {run}",
            "read the change" + (", with its gaps marked" if gaps_of(story) else ""),
        )
    if story.branch and story.status is Status.SUCCEEDED and not story.pr_url:
        yield (
            f"{git} merge {story.branch}",
            "take it" if story.verified else "take it, though it is not verified",
        )
        yield f"orchestra publish {run}", "or open a pull request"
    flags = {flag.kind for flag in story.proof.flags} if story.proof else set()
    if story.status is Status.CHECKS_FAILED and "protected_path" in flags and "secret" not in flags:
        yield f"orchestra publish {run} --allow-protected", "push it, once you have read the protected files"
    if story.status is Status.INCOMPLETE:
        if story.branch and not story.pr_url:
            yield f"orchestra publish {run}", "open a draft pull request with what there is"
    elif story.status.is_finished:
        yield f'orchestra send {run} "…"', "follow up" + (", on the same branch" if story.branch else "")


def _to_go_on(story: Story, run: str) -> Iterator[tuple[str, str]]:
    if story.status.is_live:
        yield f"orchestra logs -f {run}", "follow it"
        yield f'orchestra send {run} "…"', "steer it"
        yield f"orchestra cancel {run}", "stop it, and keep its work"
    elif story.wants_approval:
        yield f"orchestra approve {run}", "have the plan carried out"
        yield f'orchestra reject {run} -m "…"', "ask for another"
    elif story.wants_answer:
        yield f'orchestra send {run} "…"', "answer"
    elif story.status is Status.INCOMPLETE:
        yield f'orchestra send {run} "…"', "say how to go on with what is left"
    elif remedy := remedy_for(story):
        from orchestra.records.stored_settings import team_of

        with Store(orchestra_home()) as store:
            flags = remedy.flags(team_of(store.events(run)))
        yield f"orchestra resume {run} {flags}", "go on, with a higher limit"
    elif not story.status.is_finished:
        mend = story.status in (Status.FAILED, Status.LIMIT_REACHED)
        yield (
            f"orchestra resume {run}",
            "go on from the last step" + (", once that is mended" if mend else ""),
        )


def _short(path: str) -> str:
    relative = os.path.relpath(path)
    return path if relative.startswith("..") else relative
