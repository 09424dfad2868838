"""The closing summary: what happened, the proof, and what to do next."""

import os
import shlex
from collections.abc import Iterator

from orchestra.cli.output import print_json, say
from orchestra.core.home import orchestra_home
from orchestra.core.status import Status
from orchestra.journal.store import Store
from orchestra.report.artifacts import path_of
from orchestra.report.result import result_of
from orchestra.report.story import Story
from orchestra.report.wording import check_line, headline, spent_line
from orchestra.runs.stops import remedy_for


def print_outcome(story: Story, *, as_json: bool) -> None:
    if as_json:
        print_json(result_of(story))
        return
    if story.summary:
        say(f"\n{story.summary.strip()}")
    good = story.status is Status.SUCCEEDED
    color = "red" if story.status in (Status.FAILED, Status.CHECKS_FAILED) else "green" if good else "yellow"
    say(f"\n{headline(story)}.", color=color, bold=True)
    for text in filter(None, (story.spec.label, story.reason)):
        say(text)
    for label, text in _facts(story):
        say(f"  {label:<9}{text}")
    if steps := list(next_steps(story)):
        say("\nNext:")
        width = max(len(command) for command, _ in steps)
        for command, purpose in steps:
            say(f"  {command:<{width}}  # {purpose}")


def _facts(story: Story) -> Iterator[tuple[str, str]]:
    if story.proof:
        yield from (("Check", check_line(check)) for check in story.proof.checks if check.head)
        yield from (("Flag", f"{flag.kind}: {flag.detail}") for flag in story.proof.flags)
        if _proof_is_fetched(story.spec.id):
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
        yield f"orchestra diff {run}", "read the change"
    if story.branch and story.status is Status.SUCCEEDED and not story.pr_url:
        yield f"{git} merge {story.branch}", "take it"
        yield f"orchestra publish {run}", "or open a pull request"
    flags = {flag.kind for flag in story.proof.flags} if story.proof else set()
    if story.status is Status.CHECKS_FAILED and "protected_path" in flags and "secret" not in flags:
        yield f"orchestra publish {run} --allow-protected", "push it, once you have read the protected files"
    if story.status.is_finished:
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
    elif remedy := remedy_for(story):
        from orchestra.runs.recorded import team_of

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
