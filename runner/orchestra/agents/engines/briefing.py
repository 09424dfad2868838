"""Works out what an engine is told while it works: people's messages, attachments, guidance and notices."""

from collections.abc import Sequence
from dataclasses import replace

from orchestra.agents.attached import SandboxCopies
from orchestra.agents.engines.conversation import moved
from orchestra.agents.engines.history import History
from orchestra.agents.notices import Notices
from orchestra.agents.services import RunServices
from orchestra.agents.touched_paths import touched_paths
from orchestra.config.schema import Agent
from orchestra.core.effects import AgentStarted, ModelCalled
from orchestra.core.media import ATTACHMENTS_FOLDER, Media
from orchestra.core.messages import Reply
from orchestra.core.programs import ProgramHost
from orchestra.core.workspace import Workspace

_GUIDE = "Guidance from "


class Briefing:
    """The news for one engine's conversation."""

    def __init__(self, services: RunServices, agent: Agent, started: AgentStarted, history: History) -> None:
        self._services = services
        self._history = history
        self._notices = Notices(services, agent)
        self._messages = set(started.old_messages)
        self._attached: list[Media] = []
        self._guides: set[str] = set()
        self._calls_read = 0

    def next(self, workspace: Workspace, sandbox: ProgramHost, warning: str | None) -> ModelCalled:
        """Return the next step with its news filled in, and no reply yet."""
        self._catch_up()
        inbox, redact = self._services.inbox, self._services.redact
        messages = tuple(replace(sent, text=redact(sent.text)) for sent in inbox.steering(self._messages))
        attached = tuple(media for media in inbox.attachments.values() if media not in self._attached)
        notice = self._notices.take(
            _introduction(attached, sandbox.home),
            warning,
            *workspace.take_notices(),
            *sandbox.refusals(),
            *self._new_guides(sandbox.workdir),
        )
        return ModelCalled(Reply(), notice, messages, attached=attached, workdir=sandbox.workdir)

    async def copy_attachments(self, workspace: Workspace) -> None:
        """Put the files that the engine has been told of in its sandbox."""
        self._catch_up()
        copies = SandboxCopies(self._services.toolbox.media, workspace)
        copies.files = self._attached
        await copies.ensure()

    def _catch_up(self) -> None:
        for call in self._history.calls[self._calls_read :]:
            self._messages.update(message.id for message in call.called.messages)
            self._attached += call.called.attached
            self._guides.update(line for line in call.called.notice.splitlines() if _GUIDE in line)
        self._calls_read = len(self._history.calls)

    def _new_guides(self, workdir: str) -> list[str]:
        """Return the guidance files and lessons that apply to the last reply's calls, and are new."""
        calls = [call for last in self._history.calls[-1:] for call in last.called.reply.calls]
        paths = (moved(path, workdir, ".") for call in calls for path in touched_paths(call))
        found = {f"{_GUIDE}{name}:": text for path in paths for name, text in self._services.guides_for(path)}
        return [f"{head}\n{text}" for head, text in found.items() if f"[Runner] {head}" not in self._guides]


def _introduction(files: Sequence[Media], home: str) -> str:
    folder = home + ATTACHMENTS_FOLDER.removeprefix("~")
    lines = [f"- {folder}{media.name} ({media.summary})" for media in files]
    heading = (
        "The user attached these files. They are outside the repository. Open those that bear on the task."
    )
    return "\n".join([heading, *lines]) if files else ""
