"""Uploading the runner's pictures for a pull request, each only once."""

import os
import re
from collections.abc import Callable
from pathlib import PurePosixPath

from orchestra.core.media import Media
from orchestra.core.notes import PictureUploaded
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import Forge, PullRequest
from orchestra.journal.journal import Journal
from orchestra.report.run_state import RunState
from orchestra.report.screenshot_text import PictureLinks, shown_screens
from orchestra.report.stored_files import ReadPicture

# The title names the picture's bytes, so that a run on another machine can use the same upload.
_EMBEDDED = re.compile(r'!\[\w+]\((\S+) "([0-9a-f]{12})"\)')
_PLAIN_LINK = re.compile(r"[\w:/.%~+-]+", re.A)


class ScreenshotUploads:
    """The pictures that one run's pull request shows."""

    def __init__(self, forge: Forge, journal: Journal, run_state: RunState, read: ReadPicture) -> None:
        self._forge = forge
        self._journal = journal
        self._spec = run_state.spec
        self._read = read
        self._wanted: dict[str, tuple[str, Media]] = {
            media.commit: (str(screen.path(side)), media)
            for screen in shown_screens(run_state.preview)
            for side, media in screen.pictures.items()
        }

    def links(self, pull: PullRequest | None) -> PictureLinks:
        """Return the links to the pictures that are uploaded, and say where the others are."""
        known = self._uploaded(pull) if pull else {}
        addresses = {commit: f'{link} "{commit[:12]}"' for commit, link in known.items()}
        if job := self._job():
            where = f"the `orchestra` artifact of [the job]({job}#artifacts), until that expires"
        else:
            where = f"the artifacts of run `{self._spec.id}`, on the machine that ran it"
        return PictureLinks(addresses, f"The pictures are in `screenshots/` and `report.html`, in {where}.")

    def upload(self, pull: PullRequest, warn: Callable[[str], None]) -> bool:
        """Upload the pictures that are not on the forge yet, and return whether that added any or warned."""
        known, changed = self._uploaded(pull), False
        for commit, (path, media) in self._wanted.items():
            if commit in known or not (picture := self._read(media)):
                continue
            name = f"{PurePosixPath(path).stem}-{commit[:12]}.{picture.media_type.removeprefix('image/')}"
            self._journal.fence()
            try:
                link = self._forge.upload_picture(pull.number, name, picture.data, picture.media_type)
                if not self._is_upload(link):
                    raise ForgeError("no_uploads", "The forge gave an upload an address that is not its own")
            except (ForgeError, KeyError, TypeError) as error:
                # GitHub always refuses a workflow's token, and the job's artifact has the pictures.
                is_github = self._forge.server.kind == "github"
                if is_github and self._job() and self._forge.login() == "github-actions[bot]":
                    return changed
                cause = error if isinstance(error, ForgeError) else "The forge's reply has no address."
                warn(
                    f"Could not upload the screenshots; `orchestra publish {self._spec.id}` tries again. {cause}"
                )
                return True
            self._journal.note(PictureUploaded(commit, pull.url, link))
            changed = True
        return changed

    def _uploaded(self, pull: PullRequest) -> dict[str, str]:
        """Return the links by commit, from the journal and from the body. Either may come from elsewhere."""
        found = {start: link for link, start in _EMBEDDED.findall(pull.body)}
        notes = self._journal.payloads(PictureUploaded)
        found |= {note.picture[:12]: note.link for note in notes if note.pull_request == pull.url}
        links = {commit: found.get(commit[:12], "") for commit in self._wanted if commit.isalnum()}
        return {commit: link for commit, link in links.items() if self._is_upload(link)}

    def _is_upload(self, link: str) -> bool:
        return bool(_PLAIN_LINK.fullmatch(link) and self._forge.upload_address(link))

    def _job(self) -> str | None:
        """Return the page of the Actions job that runs this, which uploads the run's artifacts."""
        job = os.environ.get("GITHUB_RUN_ID", "")
        if not (self._spec.from_ci and job.isdecimal()):
            return None
        return f"{self._forge.server.web_url}/{self._forge.repository}/actions/runs/{job}"
