"""Shows a Jupyter notebook as its cells and their outputs."""

import base64
import binascii
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from orchestra.core.media import Attachment
from orchestra.core.text import clip, inert

_MAX_OUTPUT_LENGTH = 4_000
_PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_TEXT_TYPES = ("text/markdown", "text/plain", "text/latex", "text/html")


@dataclass
class Notebook:
    lines: list[str] = field(default_factory=list)
    pictures: dict[int, Attachment] = field(default_factory=dict)
    """By the number of the line that stands for each, counted from 1."""


def parse_notebook(data: bytes, redact: Callable[[str], str]) -> Notebook | None:
    """Return a notebook of format 4, or None if the file is not one. `redact` hides secrets in its text."""
    notebook = Notebook()
    try:
        # From bytes, `json` also takes a byte order mark, UTF-16 and UTF-32.
        cells = json.loads(data)["cells"]
        for number, cell in enumerate(cells, 1):
            for part in _cell(cell, number, redact):
                if isinstance(part, Attachment):
                    notebook.lines.append(f"[Picture: {part.name}]")
                    notebook.pictures[len(notebook.lines)] = part
                elif part:
                    notebook.lines += part.replace("\r\n", "\n").removesuffix("\n").split("\n")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return notebook if notebook.lines else None


def _cell(cell: dict[str, Any], number: int, redact: Callable[[str], str]) -> Iterator[str | Attachment]:
    identity = f", id {cell['id']}" if cell.get("id") else ""
    yield f"[Cell {number}: {cell['cell_type']}{identity}]"
    yield redact(_joined(cell.get("source")))
    for name, bundle in (cell.get("attachments") or {}).items():
        yield _picture(bundle, f"cell {number}, {inert(name)[:80]}") or ""
    for place, output in enumerate(cell.get("outputs") or (), 1):
        bundle = output.get("data") or {}
        if picture := _picture(bundle, f"cell {number}, output {place}"):
            yield picture
            continue
        yield f"[Output: {output.get('name') or output['output_type']}]"
        yield clip(redact(inert(_output_text(output, bundle))), _MAX_OUTPUT_LENGTH)


def _output_text(output: dict[str, Any], bundle: dict[str, Any]) -> str:
    if output["output_type"] == "error":
        return "\n".join(output.get("traceback") or [f"{output.get('ename')}: {output.get('evalue')}"])
    if "text" in output:
        # A progress bar redraws its line after each carriage return.
        lines = _joined(output["text"]).replace("\r\n", "\n").split("\n")
        return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
    kind = next((kind for kind in _TEXT_TYPES if kind in bundle), None)
    return _joined(bundle[kind]) if kind else f"[Not shown: {', '.join(bundle)}]"


def _picture(bundle: dict[str, Any], name: str) -> Attachment | None:
    kind = next((kind for kind in _PICTURE_TYPES if kind in bundle), None)
    try:
        return Attachment(name, base64.b64decode(_joined(bundle[kind]))) if kind else None
    except binascii.Error:
        return None


def _joined(text: str | list[str] | None) -> str:
    """Return a field that the format stores either whole or as a list of lines."""
    return text if isinstance(text, str) else "".join(text or ())
