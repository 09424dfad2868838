"""Checks that a record holds no secret, in any event or checkpoint, before it is sent. These functions block."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import unquote

from orchestra.config.user_settings import user_settings
from orchestra.core import pdf
from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.home import OrchestraHome
from orchestra.core.media import MAX_FILE_BYTES, BadMedia, Media
from orchestra.core.notes import RunStarted
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.spec import RunSpec
from orchestra.core.text import inert, one_line
from orchestra.journal.store import Store
from orchestra.proof.secret_scan import KNOWN, find_secrets, hide_secrets
from orchestra.records.format import header_of
from orchestra.records.run_secrets import run_secrets
from orchestra.records.stored_settings import SETTING_KINDS, team_of
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.committed import is_committed
from orchestra.repo.git import Git, lines
from orchestra.repo.repository import Repository

_MOST_SHOWN = 5
# Prose, and settings that only name a secret or a piece of state.
_NOT_VALUES = ("goal", "instruction", "role", "key_env", "output_key", "output_schema")
_REFERENCE = re.compile(r"\$\{\w+")
_LOGIN = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_PAIR = re.compile(r"(?<![\w-])([\w-]+)=([^\s&;]+)")


class HoldsSecret(UsageError):
    """The record holds a secret, so nothing was sent."""


def refuse_secrets(
    repository: Repository,
    run_id: str,
    home: OrchestraHome,
    commit: str,
    shared: Sequence[str],
    sent: str | None,
) -> None:
    """Raise `HoldsSecret` if the unsent part of the record in `commit` holds a secret.

    The other side already has the commits `shared` and the earlier record `sent`. A value in the files of
    `shared`, such as a test's key, is therefore not a leak.
    """
    with Store(home) as store:
        events = store.events(run_id, kinds=SETTING_KINDS)
        unsent = store.events(run_id, after=header_of(repository, sent).events if sent else 0)
    scan = _Scan(repository.git, shared, _known_secrets(events, run_id, home), _literal_secrets(events))
    found = list(islice(scan.places(unsent, [commit, f"^{sent}"] if sent else [commit]), _MOST_SHOWN))
    if found:
        raise HoldsSecret(
            *found,
            f"The record of run {run_id} stays on this machine: anyone who could fetch it could read the secret."
            " No option overrides this. Keep secrets out of settings: name a variable under `env` with no"
            " value, or use --env.",
        )


def refuse_secrets_in_files(
    checkpoints: CheckpointRepo, run_id: str, files: Sequence[Media], home: OrchestraHome
) -> None:
    """Raise `HoldsSecret` if a file that is about to be pushed for a message holds a secret."""
    with Store(home) as store:
        events = store.events(run_id, kinds=SETTING_KINDS)
    scan = _Scan(
        checkpoints.git, [checkpoints.base], _known_secrets(events, run_id, home), _literal_secrets(events)
    )
    for media in files:
        if kind := scan.secret_in(_stored_text(checkpoints.kept_bytes(media.commit))):
            raise HoldsSecret(f"{media.name} holds {kind}, so it was not sent. Take the secret out.")


def _stored_text(data: bytes) -> str:
    """Return a stored file's bytes as text, along with a PDF's own text, which is compressed."""
    with suppress(BadMedia):
        if pdf.is_pdf(data):
            return f"{data.decode(errors='replace')}\n{pdf.text_of(data, MAX_FILE_BYTES)}"
    return data.decode(errors="replace")


class _Scan:
    def __init__(self, git: Git, shared: Sequence[str], known: list[str], literals: list[str]) -> None:
        self._git = git
        self._shared = shared
        self._public: dict[str, bool] = {}
        self._redactor = Redactor(
            [*known, *(value for value in literals if not self._is_public(value))],
            lambda text: any(is_committed(git, commit, text) for commit in shared),
        )

    def places(self, events: Sequence[Event], revisions: list[str]) -> Iterator[str]:
        """Yield a sentence for each place that holds a secret.

        Events are searched as decoded text too, since JSON's escapes can hide a value.
        """
        leaking = False
        for event in events:
            if kind := self.secret_in("\n".join(_strings(event.data))):
                leaking, about = True, "the run's goal and settings" if event.seq == 1 else event.kind
                yield f"Event {event.seq} ({about}) holds {kind}."
        for name, path, data in () if leaking else self._objects(revisions):
            is_stored = path == "data"
            if kind := self.secret_in(_stored_text(data) if is_stored else data.decode(errors="replace")):
                path = "An attachment or a file named `data`" if is_stored else path
                where = one_line(inert(hide_secrets(path, self._redactor)), 200) or "A message or a name"
                yield f"{where} (Git object {name[:12]}) holds {kind}, in the record or one of its checkpoints."

    def secret_in(self, text: str) -> str | None:
        findings = find_secrets(text, self._redactor)
        return next(
            (found.kind for found in findings if found.kind == KNOWN or not self._is_public(found.text)), None
        )

    def _is_public(self, text: str) -> bool:
        # The last line of a private key's match is the key's own, however its line breaks were escaped.
        line = text.replace("\\n", "\n").strip().rpartition("\n")[2].strip()
        if line not in self._public:
            search = ("grep", "-q", "-F", "-f", "-", *self._shared, "--")
            self._public[line] = (
                bool(line and self._shared) and not self._git(*search, stdin=lines(line), ok=(0, 1)).status
            )
        return self._public[line]

    def _objects(self, revisions: list[str]) -> Iterator[tuple[str, str, bytes]]:
        wanted = lines(*revisions, *(f"^{commit}" for commit in self._shared))
        listing = self._git("rev-list", "--objects", "--stdin", stdin=wanted).data
        with tempfile.TemporaryFile() as file:
            self._git("cat-file", "--batch=%(objectname) %(objectsize) %(rest)", stdin=listing, stdout=file)
            file.seek(0)
            while header := file.readline():
                name, size, path = os.fsdecode(header[:-1]).split(" ", 2)
                yield name, path, file.read(int(size) + 1)


def _known_secrets(events: Sequence[Event], run_id: str, home: OrchestraHome) -> list[str]:
    accounts = (*team_of(events).accounts, *user_settings(home).accounts)
    keys = [os.environ.get(account.key_env, "") for account in accounts if account.key_env]
    return [*run_secrets(home, run_id), *keys]


def _literal_secrets(events: Sequence[Event]) -> list[str]:
    """Return the secrets that were typed into the settings: under a secret's name, as a credential, or in a URL."""
    settings = [RunSpec.of(events[0]).team, *(started.settings for started in RunStarted.all_in(events))]
    return list(dict.fromkeys(_credentials(settings)))


def _credentials(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _credentials(item, key) if key not in _NOT_VALUES else ()
    elif isinstance(value, list):
        # In a command's arguments, `--token` names the next one.
        for before, item in zip([name, *value], value, strict=False):
            yield from _credentials(item, before if str(before).startswith("--") else "")
    elif isinstance(value, str) and not _REFERENCE.search(value):
        if secret_values({name.replace("-", "_"): value}) or name.lower() in ("authorization", "cookie"):
            yield value
        for password in _LOGIN.findall(value):
            yield from (password, unquote(password))
        yield from secret_values({key.replace("-", "_"): item for key, item in _PAIR.findall(value)})


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _strings(item)
