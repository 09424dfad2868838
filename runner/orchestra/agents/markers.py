"""Finding what is left of a merge conflict."""

import re
from collections import Counter

from orchestra.core.effects import Merged
from orchestra.repo.checkpoints import CheckpointRepo

_MARKER = re.compile(rb"^(<{7,}|>{7,}|\|{7,}|={7}(?=\s*$))(?!\S)", re.M)


def unresolved(
    history: CheckpointRepo, commit: str, merge: Merged, base: str, ours: str, theirs: str
) -> list[str]:
    """The paths of `commit` with more markers than the two sides account for, as in a test or a heading."""
    edited = (change.path for change in history.changes(merge.commit, commit))
    trees = [history.files(each) for each in (commit, base, ours, theirs)]
    left = []
    for path in dict.fromkeys([*merge.conflicts, *edited]):
        now, before, one, other = (Counter(_MARKER.findall(tree.read(path) or b"")) for tree in trees)
        # Where a file clashes with a folder, Git moves it aside under its commit's name.
        moved_aside = path.endswith((f"~{ours}", f"~{theirs}")) and path in trees[0].entries
        if moved_aside or now - (one | other | (one + other - before)):
            left.append(path)
    return left
