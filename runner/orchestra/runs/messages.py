"""The user's messages to a run: cleaning them, and posting them to a run that has stopped."""

from collections.abc import Iterable, Sequence

from orchestra.core import attachments
from orchestra.core.effects import Heard
from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.media import Media
from orchestra.core.messages import MAX_MESSAGE_LENGTH
from orchestra.core.spec import RunSpec
from orchestra.core.text import encodable
from orchestra.journal.inbox_rows import messages_in
from orchestra.journal.store import Store
from orchestra.records.run_secrets import redactor_for
from orchestra.report.run_state import RunState


def cleaned(text: str, home: OrchestraHome, run_id: str) -> str:
    """Return the text with plain line endings and no secrets. Raise `UsageError` if it is too long."""
    if len(text) > MAX_MESSAGE_LENGTH:
        raise UsageError(
            f"The message has {len(text):,} characters, and the limit is {MAX_MESSAGE_LENGTH:,}."
        )
    return redactor_for(home, run_id).with_notice(encodable(text).replace("\r\n", "\n").strip())


def store_files(
    store: Store, run_id: str, given: Iterable[attachments.Given] | attachments.Given
) -> tuple[Media, ...]:
    """Check and store a message's attachments, under names that are new to the run. Raises `UsageError`."""
    from orchestra.journal.media import keep
    from orchestra.records.run_branch import open_checkpoints

    events = store.events(run_id, kinds=[RunSpec.kind, Heard.kind])
    spec = RunSpec.of(events[0])
    sent = [
        *messages_in(store.inbox(run_id)),
        *(message for heard in Heard.all_in(events) for message in heard.messages),
    ]
    taken = [
        media.name for files in (spec.attachments, *(message.media for message in sent)) for media in files
    ]
    files = attachments.load(given, redactor_for(store.home, run_id), taken)
    checkpoints = open_checkpoints(spec, store.home)
    return tuple(keep(checkpoints, file) for file in files)


def post(store: Store, run_state: RunState, kind: str, text: str, media: Sequence[Media] = ()) -> None:
    """Put a message in the run's inbox.

    It replaces any approval, rejection or answer left by a command that died before the run could read it.
    """
    if run_state.wants_approval or run_state.wants_answer:
        for earlier in ("approve", "reject", "answer"):
            store.discard(run_state.spec.id, earlier)
    store.post(run_state.spec.id, kind, text, media=media)


def kind_for(run_state: RunState, kind: str | None) -> str | None:
    """Return the kind of message to post, or None for a plain resume. Raise `UsageError` if the run has no
    use for it.
    """
    run = run_state.spec.id
    if kind in ("approve", "reject") and not run_state.wants_approval:
        raise UsageError(
            f"Run {run} has no plan that waits for approval: its status is `{run_state.status}`."
        )
    if kind == "message" and run_state.wants_answer:
        return "answer"
    if kind is None and run_state.wants_approval:
        raise UsageError(
            f"Run {run} waits for its plan to be approved."
            f' Use `orchestra approve {run}`, or `orchestra reject {run} -m "…"`.'
        )
    if kind is None and run_state.wants_answer:
        raise UsageError(f'Run {run} waits for an answer. Give it with `orchestra send {run} "…"`.')
    if kind is None and run_state.status.is_finished:
        raise UsageError(
            f"Run {run} has finished (`{run_state.status}`), so there is nothing to resume."
            f' Give it more to do with `orchestra send {run} "…"`.'
        )
    return kind
