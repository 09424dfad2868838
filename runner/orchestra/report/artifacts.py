"""The folder that a run leaves behind."""

import html
import os
import re
from collections.abc import Sequence
from pathlib import Path

from orchestra.core.codec import to_json
from orchestra.core.crash import describe
from orchestra.core.events import Event
from orchestra.core.secrets import Redactor
from orchestra.report.markdown import report
from orchestra.report.result import result_of
from orchestra.report.run_state import Story


def artifacts_folder(root: Path, home: Path, run_id: str) -> Path:
    """Under `root`, unless a link there would lead the writing elsewhere, or it cannot be written."""
    runs = root.resolve() / ".orchestra" / "runs"
    nearest = next(folder for folder in (runs, *runs.parents) if os.path.lexists(folder))
    usable = nearest.resolve() == nearest and nearest.is_dir() and os.access(nearest, os.W_OK)
    return runs / run_id if usable else home / "runs" / run_id / "artifacts"


def write_artifacts(story: Story, events: Sequence[Event], patch: bytes, redact: Redactor) -> None:
    folder = Path(story.spec.artifacts)
    files = {
        ".gitignore": "*\n",
        "changes.patch": patch.decode(errors="surrogateescape"),
        "events.jsonl": "".join(f"{to_json(event)}\n" for event in events),
        "report.html": _page(story, events, patch, redact),
        **result_files(story),
    }
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        errors = "surrogateescape" if name == "changes.patch" else "replace"
        unfinished = path.with_name(f".{path.name}.part")
        unfinished.write_bytes(redact(text).encode(errors=errors))
        unfinished.replace(path)


def result_files(story: Story) -> dict[str, str]:
    logs = story.proof.logs if story.proof else {}
    return {
        "plan.md": f"{story.plan or 'The team wrote no plan.'}\n",
        "report.md": report(story),
        **{f"checks/{_file_name(name)}": text for name, text in logs.items()},
        **{path_of(name): text for name, text in story.artifacts.items()},
        "result.json": to_json(result_of(story), indent=2) + "\n",
    }


def path_of(artifact: str) -> str:
    return f"artifacts/{_file_name(artifact)}"


def _page(story: Story, events: Sequence[Event], patch: bytes, redact: Redactor) -> str:
    try:
        from orchestra.report.html.page import RunPage
        from orchestra.report.html.standalone import report_html

        return report_html(RunPage(events, story.status, patch, redact))
    except Exception as error:
        # A page that cannot be drawn must not cost a run its result.
        return (
            f"<!doctype html><p>This page could not be made: {html.escape(describe(error))}. Read report.md."
        )


def _file_name(name: str) -> str:
    """Names come from events, and events may come from another machine."""
    return re.sub(r"[^\w .+-]|^\.", "_", name).encode(errors="replace")[:200].decode(errors="ignore") or "_"
