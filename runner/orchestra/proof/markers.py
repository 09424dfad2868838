"""Finds where an agent has written the redaction marker in place of the value that it hid."""

import json
from collections.abc import Sequence

from orchestra.core.events import Event
from orchestra.core.secrets import NOTICE, REDACTED, Redactor
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.committed import is_committed


def files_with_new_markers(history: CheckpointRepo, base: str, commit: str) -> list[str]:
    """The files that have more markers than before, on lines that were not just moved there. Blocks."""
    marker, changes = REDACTED.encode(), history.changes(base, commit)

    def marked_lines(revision: str, path: str) -> list[bytes]:
        data = history.files(revision).read(path) or b""
        return [line.strip() for line in data.splitlines() if marker in line] if marker in data else []

    holders = [each.path for each in changes if each.kind != "deleted" and marked_lines(commit, each.path)]
    if not holders:
        return []
    before = {each.path: marked_lines(base, each.path) for each in changes}
    known = {line for lines in before.values() for line in lines}

    def is_new(path: str) -> bool:
        lines = marked_lines(commit, path)
        has_more = b"".join(lines).count(marker) > b"".join(before[path]).count(marker)
        return has_more and not known.issuperset(lines)

    return sorted(filter(is_new, holders))


def has_hidden_something(redactor: Redactor, events: Sequence[Event], history: CheckpointRepo) -> bool:
    """Whether the run's markers can be ours. Where nothing was hidden, the word is the team's own. Blocks."""
    if redactor.has_hidden:
        return True
    # An earlier process may have done the hiding.
    texts = [(each.kind, text) for each in events if REDACTED in (text := json.dumps(each.data))]
    if any(NOTICE in text for _, text in texts):
        return True
    shown_first = bool(texts) and texts[0][0] not in ("run_created", "heard", "model")
    return shown_first and not is_committed(history.git, history.base, REDACTED)
