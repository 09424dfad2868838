"""Which of the team's files a change lacks, from the journal, so that a resume forgets none."""

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache

from orchestra.core.files import FileChange
from orchestra.core.proof import Flag, Proof
from orchestra.core.workspace import Workspace
from orchestra.journal.journal import Journal
from orchestra.proof.paths import is_lock_file
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.workspace.left_out import CAUSES, NOTE, describe

_FILE_TOOLS = ("write_file", "edit_file")


def left_out_of(main: Workspace, journal: Journal, history: CheckpointRepo) -> str:
    """The detail of the flag `left_out` for the main workspace's last checkpoint, or nothing. Blocks."""
    commit, held = main.head, main.left_out()

    def is_merged(workspace: str) -> bool:
        last = journal.last_checkpoint(workspace)
        return workspace == main.name or last is None or history.is_ancestor(last, commit)

    notes = journal.of_kind(NOTE)
    merged = set(filter(is_merged, {note.data["workspace"] for note in notes}))
    latest = {path: note for note in notes if note.data["workspace"] in merged for path in note.data["files"]}

    @cache
    def names_changed_after(seq: int, workspace: str) -> set[str]:
        later = (each.checkpoint for each in journal.events[seq:] if each.workspace == workspace)
        changes = history.changes(next(filter(None, later), commit), commit)
        return {posixpath.basename(each.path) for each in changes if each.kind != "deleted"}

    # A file that went with its sandbox counts until the team writes one of its name again.
    lost = {
        path: note.data["files"][path]
        for path, note in latest.items()
        if note.data["files"][path] in CAUSES and path not in held
        if posixpath.basename(path) not in names_changed_after(note.seq, note.data["workspace"])
    }
    return describe({**lost, **held}, lost) if lost or held else ""


def flagged(proof: Proof, left_out: str) -> Proof:
    """The proof with this detail as its flag `left_out`, or without that flag."""
    others = tuple(flag for flag in proof.flags if flag.kind != "left_out")
    return replace(proof, flags=(*others, Flag("left_out", left_out)) if left_out else others)


def by_products_among(changes: Sequence[FileChange], created: Collection[str], journal: Journal) -> list[str]:
    """The added files that the checks create too, except lock files and those that a file tool wrote."""
    paths = [each.path for each in changes if each.kind == "added" and each.path in created]
    written = [
        f"/{call['arguments'].get('path')}"
        for event in (journal.of_kind("model") if paths else ())
        for call in event.data["reply"]["calls"]
        if call["name"] in _FILE_TOOLS
    ]
    return [
        path
        for path in paths
        if not is_lock_file(path) and not any(each.endswith(f"/{path}") for each in written)
    ]
