"""Puts the recipes that a repository suggests in the order to try them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from orchestra.core.environment import Environment
from orchestra.environment.ci.adopt import linters_of, with_needs, with_setup_of, with_tests_of
from orchestra.environment.ci.needs import services_of
from orchestra.environment.ci.reading import (
    Reading,
    agent_readings,
    best_for_each,
    ci_readings,
    ecosystem_of,
    task_readings,
)
from orchestra.environment.layout import Part, find_parts, worth_setting_up
from orchestra.environment.manifests import environment_of, passed_over
from orchestra.environment.project import Project

MAX_RECIPES = 5
"""Each one that is tried costs a setup and a run of the tests."""
_SELECTS_TESTS = re.compile(
    r"(pytest|django|django-admin|manage\.py) (.* )?(-m|-k|--ignore|--deselect|--ds|--settings)"
)


def candidates(project: Project, parts: Sequence[Part], detected: Environment) -> list[Environment]:
    """Return distinct recipes, the likeliest first. `detected` is among them, with any linters that CI adds."""
    jobs = ci_readings(project, parts)
    serving = _serving(jobs, parts)
    told = [
        with_needs(with_tests_of(project, parts, chosen, installs=readings is jobs), serving)
        for readings in (jobs, task_readings(project, parts))
        if (chosen := best_for_each(readings, parts, "test"))
    ]
    equipped = with_needs(replace(detected, setup_is_detected=False), _testing(jobs, parts))
    others = [with_needs(other, serving) for other in _alternatives(project, parts)]
    if all(ecosystem_of(part) == "python" for part in worth_setting_up(parts)) and detected.checks:
        # Python's manifests and tox say more than most CI jobs do, except for which tests to leave out.
        first = [recipe for recipe in told if any(map(_SELECTS_TESTS.search, recipe.checks))]
        ordered = [*first, equipped, *others[:1], *told, *others[1:], detected]
    else:
        leads = any(reading.is_ordinary for reading in best_for_each(jobs, parts, "test").values())
        ordered = [*told[:leads], equipped, detected, *told[leads:], *others]
    ordered = [recipe for recipe in ordered if recipe.checks or recipe is detected]
    ordered.sort(key=lambda recipe: not recipe.checks)
    for_agents = [
        with_setup_of(project, parts, reading, ordered[0])
        for reading in agent_readings(project, parts)
        if reading.having("install", "packages") and ordered[0].checks
    ]
    chosen_recipes = _few([*for_agents[:1], *ordered], detected, _last_resorts(project, parts, jobs))
    return [_with_unreadable(_with_linters(recipe, jobs), project) for recipe in chosen_recipes]


def _alternatives(project: Project, parts: Sequence[Part]) -> Iterator[Environment]:
    """Yield the recipe in which every project takes its second guess, then its third, and so on."""
    chosen = worth_setting_up(parts)
    guesses = [
        part.language.alternatives(part.project) if part in chosen or not part.folder else []
        for part in parts
    ]
    for row in zip_longest(*guesses):
        yield environment_of(
            project,
            [
                replace(part, toolchain=guess or part.toolchain)
                for part, guess in zip(parts, row, strict=True)
            ],
        )


def _last_resorts(project: Project, parts: Sequence[Part], jobs: Sequence[Reading]) -> list[Environment]:
    """Return a recipe for each project alone, the best tested first, or for the subfolders of a single one.

    A root's manifest may only gather the projects below it.
    """
    tested = [part for part in parts if part.toolchain.checks]
    if len(tested) > 1:
        choices = [[part] for part in sorted(tested, key=_test_files, reverse=True)[:2]]
    else:
        split = find_parts(project, split=True)
        choices = [split] if [part.folder for part in split] != [part.folder for part in parts] else []
    return [with_needs(environment_of(project, chosen), _serving(jobs, chosen)) for chosen in choices]


def _test_files(part: Part) -> int:
    sources = part.project.matching(part.language.sources)
    return sum(bool(re.search("test|spec", path, re.I)) for path in sources)


def _testing(jobs: Sequence[Reading], parts: Sequence[Part]) -> list[Reading]:
    """Return the jobs that test these projects. Failing a known test command, a job's name has to do."""
    known = list(best_for_each(jobs, parts, "test", "environments").values())
    return known or [reading for reading in jobs if "test" in reading.job.name and reading.services][:1]


def _serving(jobs: Sequence[Reading], parts: Sequence[Part]) -> list[Reading]:
    """Return the test jobs that have services, without which no other commands would pass either."""
    return [reading for reading in _testing(jobs, parts) if services_of(reading.services)]


def _few(ordered: list[Environment], detected: Environment, last: list[Environment]) -> list[Environment]:
    """Return the first of each kind of recipe, leaving room for `detected` and the first of the `last`."""
    distinct: dict[object, Environment] = {}
    for recipe in [*ordered, *last]:
        distinct.setdefault(_key(recipe), recipe)
    distinct[_key(detected)] = detected
    kept = {_key(recipe) for recipe in [detected, *last[:1]]}
    kept.update([key for key in distinct if key not in kept][: MAX_RECIPES - len(kept)])
    return [recipe for key, recipe in distinct.items() if key in kept]


def _key(recipe: Environment) -> object:
    """Return what makes a recipe worth a try of its own."""
    checks = [
        re.sub(r"^python -m | -q\b| --locked\b|(?<=npm) run(?= test)", "", check) for check in recipe.checks
    ]
    return repr(
        [recipe.image, recipe.setup, checks, recipe.packages, recipe.services, sorted(recipe.env.items())]
    )


def _with_unreadable(recipe: Environment, project: Project) -> Environment:
    """Return a recipe whose reasons name the files that were passed over since it was made."""
    notes = [note for note in passed_over(project) if note not in recipe.reasons["setup"]]
    return replace(recipe, reasons=recipe.reasons | {"setup": "; ".join([recipe.reasons["setup"], *notes])})


def _with_linters(recipe: Environment, jobs: Sequence[Reading]) -> Environment:
    found = linters_of(jobs, recipe.linters).values()
    origins = {line: origin for linter, origin in found for line in (linter.command, *linter.setup)}
    linters = (*recipe.linters, *(linter for linter, _ in found))
    return replace(recipe, linters=linters, origins=origins | recipe.origins)
