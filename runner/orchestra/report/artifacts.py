"""Writes a run's artifacts folder: its reports, patch, events and check logs."""

import html
import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from orchestra.core.atomic import write_atomically
from orchestra.core.codec import to_json
from orchestra.core.crash import describe
from orchestra.core.events import Event
from orchestra.core.home import OrchestraHome, orchestra_home
from orchestra.core.secrets import Redactor
from orchestra.report.markdown import report
from orchestra.report.result import result_of
from orchestra.report.run_state import RunState
from orchestra.report.screenshots import FOLDER, picture_files
from orchestra.report.stored_files import ReadPicture, StoredFiles


def artifacts_folder(root: Path, home: OrchestraHome, run_id: str) -> Path:
    """Return the folder for a run's artifacts.

    It is under `root`, unless that cannot be written or a symbolic link there leads elsewhere.
    """
    runs = root.resolve() / ".orchestra" / "runs"
    nearest = next(folder for folder in (runs, *runs.parents) if os.path.lexists(folder))
    usable = nearest.resolve() == nearest and nearest.is_dir() and os.access(nearest, os.W_OK)
    return runs / run_id if usable else home.run_folder(run_id) / "artifacts"


def write_artifacts(
    run_state: RunState,
    events: Sequence[Event],
    patch: bytes,
    redact: Redactor,
    home: OrchestraHome | None = None,
) -> None:
    """Write every artifact, with secrets redacted."""
    folder = Path(run_state.spec.artifacts)
    read = lru_cache(64)(StoredFiles(run_state.spec, home or orchestra_home()).picture)
    files = {
        ".gitignore": "*\n",
        "changes.patch": patch.decode(errors="surrogateescape"),
        "events.jsonl": "".join(f"{to_json(event)}\n" for event in events),
        "report.html": _page(run_state, events, patch, redact, read),
        **result_files(run_state),
    }
    for name, text in files.items():
        errors = "surrogateescape" if name == "changes.patch" else "replace"
        write_atomically(folder / name, redact(text).encode(errors=errors))
    _write_screenshots(run_state, folder, read)


def _write_screenshots(run_state: RunState, folder: Path, read: ReadPicture) -> None:
    """Write the runner's pictures, and remove those of earlier work."""
    pictures = {folder / path: media for path, media in picture_files(run_state.preview)}
    for stale in set(folder.glob(f"{FOLDER}/[0-9][0-9]*-*.*")) - pictures.keys():
        stale.unlink()
    for path, media in pictures.items():
        if picture := read(media):
            write_atomically(path, picture.data)


def result_files(run_state: RunState) -> dict[str, str]:
    """Return the text of the artifacts that describe the result, by path. The run's record holds these too."""
    logs = run_state.proof.logs if run_state.proof else {}
    return {
        "plan.md": f"{run_state.plan or 'The team wrote no plan.'}\n",
        "report.md": report(run_state),
        **{f"checks/{_file_name(name)}": text for name, text in logs.items()},
        **{path_of(name): text for name, text in run_state.artifacts.items()},
        "result.json": to_json(result_of(run_state), indent=2) + "\n",
    }


def path_of(artifact: str) -> str:
    """Return the path, within the artifacts folder, of a document that an agent saved."""
    return f"artifacts/{_file_name(artifact)}"


def _page(
    run_state: RunState, events: Sequence[Event], patch: bytes, redact: Redactor, read: ReadPicture
) -> str:
    """Return `report.html`, or a short page that says why it could not be made."""
    try:
        # Imported late: Jinja and Pygments are slow to load, and are needed only when a run ends.
        from orchestra.report.html.page import RunPage
        from orchestra.report.html.standalone import report_html

        return report_html(RunPage(events, run_state.status, patch, redact), read)
    except Exception as error:
        # A page that cannot be drawn must not cost a run its result.
        return (
            f"<!doctype html><p>This page could not be made: {html.escape(describe(error))}. Read report.md."
        )


def _file_name(name: str) -> str:
    """Return a safe file name. Names come from events, and events may come from another machine."""
    return re.sub(r"[^\w .+-]|^\.", "_", name).encode(errors="replace")[:200].decode(errors="ignore") or "_"
