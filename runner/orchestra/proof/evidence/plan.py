"""Decides which checks are worth running with coverage, and finds what is known without a run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from orchestra.proof.commands import only_lints, with_preparation
from orchestra.proof.evidence.change import read_change
from orchestra.proof.evidence.check_scope import CommandScope, steps_of
from orchestra.proof.evidence.languages import is_document, language
from orchestra.proof.evidence.measurement import Measurement
from orchestra.proof.evidence.unchecked import unchecked_paths
from orchestra.proof.paths import is_lock_file, is_test_file
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.trees import CommitTree

_TRACED = ("Python", "JavaScript", "Go")


@dataclass(frozen=True)
class MeasurementPlan:
    """What to run in order to measure one commit."""

    commit: str
    tree: CommitTree
    known: Measurement
    """What is known without a run."""
    runs: dict[str, list[CommandScope]]
    """The checks to run, with their steps. One that only prepares for a later check has none."""


def plan_measurement(
    checkpoints: CheckpointRepo, base: str, commit: str, commands: Sequence[str], not_code: Collection[str]
) -> MeasurementPlan:
    """Read the change, and choose the checks that can give coverage of it. `not_code` files need none."""
    change, tree = read_change(checkpoints, base, commit, not_code), checkpoints.files(commit)
    found = Measurement(change)
    steps = {command: list(steps_of(command, tree)) for command in commands}
    every_step = [step for scopes in steps.values() for step in scopes]
    written = [*(code.path for code in change.code if code.pieces), *change.unread]
    found.unchecked_paths = unchecked_paths(written, every_step, tree)
    found.languages_named = {step.language for step in every_step}
    kinds = {language(code.path) for code in change.code if code.watched_lines}
    if kinds - set(_TRACED) and not _may_write_reports(commands, tree):
        kinds &= set(_TRACED)
    if "Go" in kinds and any(map(is_test_file, tree.containing(("os/exec", "testscript")))):
        go_files = (code.path for code in change.code if language(code.path) == "Go")
        found.doubts = dict.fromkeys(
            go_files, "the tests start programs, which Go's coverage does not follow"
        )
    testing = [
        command
        for command in commands
        if not only_lints(command)
        and any(not step.lints and step.language in (None, *kinds) for step in steps[command])
    ]
    if not (kinds and testing):
        found.problem = "no check gives line coverage of it" if commands else "there are no checks"
        return MeasurementPlan(commit, tree, found, {})
    runs = {
        command: steps[command] if command in testing else []
        for command in with_preparation(testing, commands)
    }
    return MeasurementPlan(commit, tree, found, runs)


def _may_write_reports(commands: Sequence[str], tree: CommitTree) -> bool:
    if any(word in command.lower() for command in commands for word in ("cov", "cobertura", "tarpaulin")):
        return True
    mentions = tree.containing(("lcov", "cobertura", "gcovr"))
    return any(not (is_document(path) or is_lock_file(path)) for path in mentions)
