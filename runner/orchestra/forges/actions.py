"""Writes a GitHub Actions step's outputs and summary. Outside a workflow, nothing is written."""

import secrets
from collections.abc import Mapping
from pathlib import Path

from orchestra.core.text import clip, encodable
from orchestra.forges.bodies import fit

# A job's outputs may total 1 MB, counted in UTF-16.
OUTPUT_LIMIT = 60_000
SUMMARY_BYTES = 1 << 20


def write_outputs(outputs: Mapping[str, str], environ: Mapping[str, str]) -> None:
    """Set the step's outputs, each cut to `OUTPUT_LIMIT` characters."""
    if path := environ.get("GITHUB_OUTPUT"):
        # A value cannot guess the marker, so it cannot end itself and set another output.
        marker = secrets.token_hex(16)
        entries = (
            f"{name}<<{marker}\n{clip(value, OUTPUT_LIMIT)}\n{marker}\n" for name, value in outputs.items()
        )
        _append(Path(path), "".join(entries))


def write_summary(markdown: str, environ: Mapping[str, str]) -> None:
    """Append sanitised Markdown to the step's summary, cut to fit, since GitHub drops one that is too large."""
    if name := environ.get("GITHUB_STEP_SUMMARY"):
        path = Path(name)
        room = SUMMARY_BYTES - (path.stat().st_size if path.exists() else 0) - 1
        if len(encodable(markdown).encode()) > room:
            markdown = fit(markdown, room // 4)  # No character takes more than four bytes.
        if len(markdown) <= room:
            _append(path, markdown + "\n")


def _append(path: Path, text: str) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(encodable(text))
