"""Giving a run's request the pictures and files of a thread."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from orchestra.config.run_request import RunRequest
from orchestra.core.media import Attachment
from orchestra.forges.attachments import fetch_files
from orchestra.forges.forge import Forge


def with_files(
    request: RunRequest, forge: Forge, texts: Iterable[str], *, confidential: bool = False
) -> RunRequest:
    """Return the request with the uploads in `texts` attached, the team's note on them, and any warnings."""
    given: object = request.attach
    own = [given] if isinstance(given, str | Path | Attachment) else request.attach
    files = fetch_files(forge, texts, confidential=confidential, beside=len(own))
    return replace(
        request,
        goal=files.in_goal(request.goal or ""),
        attach=(*own, *files.attachments),
        warnings=(*request.warnings, *files.warnings),
    )
