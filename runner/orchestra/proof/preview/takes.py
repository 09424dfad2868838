"""Plays a plan on the base and on a change, each in a fresh sandbox, and compares the pictures."""

import asyncio
import re
import time
from dataclasses import dataclass, field

from orchestra.core.browsing import AppDidNotStart, Browser, BrowserStep
from orchestra.core.errors import RunFailed, ToolError
from orchestra.core.preview import ScreenComparison
from orchestra.core.workspace import Workspace, Workspaces
from orchestra.journal.media import MediaStore
from orchestra.proof.preview.difference import difference
from orchestra.proof.preview.plan import Plan, name_of

_WORKSPACE = "preview"
# Other hosts' errors may come from the sandbox's proxy.
_OWN_ADDRESS = r"http://(?:localhost|127\.0\.0\.1)[:/]"
# An app gives the other 4xx statuses on purpose.
_FAILED_REQUEST = re.compile(rf"Request failed with (404|5)\d*: (\w+ {_OWN_ADDRESS}[^?#]*)")
_NO_ANSWER = re.compile(f"Could not open {_OWN_ADDRESS}")


@dataclass(frozen=True)
class Shot:
    """The picture after one step, or why there is none."""

    picture: bytes | None = field(default=None, repr=False)
    problem: str = ""
    failures: tuple[str, ...] = ()
    """How the app itself failed: it did not start, did not answer, or answered with 404 or a server error."""


async def compare(
    plan: Plan, workspaces: Workspaces, media: MediaStore, base: str, commit: str
) -> tuple[ScreenComparison, ...]:
    """Return the screens before and after. Raises `ToolError` if there is no picture at all.

    The takes follow one another, since host sandboxes share their ports. The base's second take comes last, so
    that whatever drifted between the first two has drifted there too.
    """
    sandboxes = [workspaces.open(_WORKSPACE, files, for_checks=True) for files in (base, commit, base)]
    # Only the playing has to wait its turn. A start that fails is reported by its take.
    starting = asyncio.gather(*(workspace.start() for workspace in sandboxes), return_exceptions=True)
    moment = time.time() // 60 * 60
    try:
        before = await _take(plan, sandboxes[0], moment)
        after = await _take(plan, sandboxes[1], moment)
        pairs = list(zip(before, after, strict=True))
        differs = any(old.picture and (new.picture or new.failures) and old != new for old, new in pairs)
        again = await _take(plan, sandboxes[2], moment) if differs else before
    finally:
        starting.cancel()
        await asyncio.gather(
            starting, *(workspace.close() for workspace in sandboxes), return_exceptions=True
        )
    if not any(shot.picture for shot in (*before, *after)):
        raise ToolError(after[0].problem)
    comparisons = []
    for index, (step, (old, new)) in enumerate(zip(plan.steps, pairs, strict=True)):
        # A walk-through often comes back to a screen.
        if plan.whole_pages or (old, new) not in pairs[:index]:
            comparisons.append(
                await asyncio.to_thread(_compared, name_of(step), old, new, again[index], media)
            )
    return tuple(comparisons)


async def _take(plan: Plan, workspace: Workspace, moment: float) -> list[Shot]:
    try:
        async with workspace.browser(_WORKSPACE) as browser:
            await browser.reset(moment=moment)
            await browser.serve(plan.app)
            shots: list[Shot] = []
            for step in plan.steps:
                if shots and not shots[-1].picture and step.action != "open":
                    shots.append(Shot(problem="An earlier step has no picture."))
                else:
                    shots.append(await _shot(browser, step, plan.whole_pages))
            return shots
    except (ToolError, RunFailed) as error:
        problem = f"The app did not start. {error}"
        failures = (problem,) if isinstance(error, AppDidNotStart) else ()
        return [Shot(problem=problem, failures=failures)] * len(plan.steps)
    finally:
        await workspace.close()


async def _shot(browser: Browser, step: BrowserStep, whole_page: bool) -> Shot:
    try:
        await browser.take(step)
        screen = await browser.look(whole_page=whole_page)
    except ToolError as error:
        return Shot(problem=str(error), failures=(str(error),) if _NO_ANSWER.match(str(error)) else ())
    failures = tuple(sorted(filter(_FAILED_REQUEST.match, screen.remarks)))
    return Shot(screen.picture, "" if screen.picture else "The page shows a secret.", failures)


def _compared(name: str, old: Shot, new: Shot, again: Shot, media: MediaStore) -> ScreenComparison:
    found = difference(old.picture, new.picture, again.picture) if old.picture and new.picture else None
    pictures = {"before": old.picture, "after": new.picture, "difference": found.picture if found else None}
    before, after, marked = (
        media.put(f"{side}.png", data) if data else None for side, data in pictures.items()
    )
    if old.problem == new.problem:
        problem = old.problem
    else:
        sides = (("On the base", old.problem), ("On the change", new.problem))
        problem = " ".join(f"{side}: {text}" for side, text in sides if text)
    share = found.share if found else 0.0
    return ScreenComparison(name, before, after, marked, share, problem, _breakage(new, old, again))


def _breakage(new: Shot, *on_base: Shot) -> str:
    """Return the gravest failure that none of the base's takes has, or ""."""

    def kind(failure: str) -> object:
        return found.groups() if (found := _FAILED_REQUEST.match(failure)) else failure

    if not all(shot.picture for shot in on_base):
        return ""
    known = {kind(failure) for shot in on_base for failure in shot.failures}
    return max((failure for failure in new.failures if kind(failure) not in known), default="")
