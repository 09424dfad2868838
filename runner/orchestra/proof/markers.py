"""Finds where an agent has written the redaction marker in place of the value that it hid."""

import json
from collections.abc import Sequence

from orchestra.core.effects import Heard, ModelCalled
from orchestra.core.events import Event
from orchestra.core.secrets import NOTICE, REDACTED, Redactor
from orchestra.core.spec import RunSpec
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.committed import is_committed


def files_with_new_markers(checkpoints: CheckpointRepo, base: str, commit: str) -> list[str]:
    """Return the files that have more markers than before, on lines that were not just moved there.

    It calls Git, so run it in a thread.
    """
    marker, changes = REDACTED.encode(), checkpoints.changes(base, commit)

    def marked_lines(revision: str, path: str) -> list[bytes]:
        data = checkpoints.files(revision).read(path) or b""
        return [line.strip() for line in data.splitlines() if marker in line] if marker in data else []

    holders = [
        change.path for change in changes if change.kind != "deleted" and marked_lines(commit, change.path)
    ]
    if not holders:
        return []
    before = {change.path: marked_lines(base, change.path) for change in changes}
    known = {line for lines in before.values() for line in lines}

    def is_new(path: str) -> bool:
        lines = marked_lines(commit, path)
        has_more = b"".join(lines).count(marker) > b"".join(before[path]).count(marker)
        return has_more and not known.issuperset(lines)

    return sorted(filter(is_new, holders))


def has_hidden_something(redactor: Redactor, events: Sequence[Event], checkpoints: CheckpointRepo) -> bool:
    """Return whether the run has redacted anything. If not, a marker in the change is the team's own word.

    It calls Git, so run it in a thread.
    """
    if redactor.has_hidden:
        return True
    # An earlier process may have done the hiding.
    texts = [(event, text) for event in events if REDACTED in (text := json.dumps(event.data))]
    if any(NOTICE in text for _, text in texts):
        return True
    # A marker that a person or a model wrote before any tool showed one is their own word.
    shown_first = bool(texts) and not isinstance(texts[0][0].payload, RunSpec | Heard | ModelCalled)
    return shown_first and not is_committed(checkpoints.git, checkpoints.base, REDACTED)
