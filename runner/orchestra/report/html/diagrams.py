"""Draws Mermaid diagrams as SVG, offline, with the `diagrams` extra.

The renderer is native code and the text is a model's, so it runs in a child process, with no environment
and a time limit.
"""

import importlib.util
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from orchestra.core.extras import install_command

MAX_SOURCE_LENGTH = 50_000
MAX_ON_A_PAGE = 10
MAX_SECONDS = 5
_PROGRAM = """
import sys
sys.path.append(sys.argv[1])
import merman
limits = merman.ResourceOptionsBuilder().profile(merman.ResourceProfile.CONSTRAINED).build().to_options_json()
sys.stdout.buffer.write(merman.Merman().render_svg(sys.stdin.buffer.read().decode(), limits).encode())
"""
_FULL_WIDTH = re.compile(r'\A(<svg [^>]*?)width="100%"(?=[^>]*viewBox="\S+ \S+ ([\d.]+) )')


@dataclass(frozen=True)
class Diagram:
    """A diagram's SVG, or why there is none."""

    svg: str = ""
    problem: str = ""


class Diagrams:
    """Draws the diagrams of one page, up to `MAX_ON_A_PAGE`."""

    def __init__(self) -> None:
        self._drawn: dict[str, Diagram] = {}

    def draw(self, source: str) -> Diagram:
        if source not in self._drawn:
            if len(self._drawn) >= MAX_ON_A_PAGE:
                return Diagram(problem=f"Only the first {MAX_ON_A_PAGE} diagrams are drawn.")
            self._drawn[source] = _draw(source)
        return self._drawn[source]


@lru_cache(4 * MAX_ON_A_PAGE)
def _draw(source: str) -> Diagram:
    package = importlib.util.find_spec("merman")
    if not (package and package.origin):
        return Diagram(
            problem=f"To have this drawn, add the `diagrams` extra: `{install_command('diagrams')}`"
        )
    if len(source) > MAX_SOURCE_LENGTH:
        return Diagram(problem=f"This is not drawn, since it is over {MAX_SOURCE_LENGTH:,} characters.")
    try:
        svg = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _PROGRAM, str(Path(package.origin).parents[1])],
            input=source.removeprefix("\ufeff").encode(errors="replace"),
            env={},
            capture_output=True,
            timeout=MAX_SECONDS,
            check=True,
        ).stdout.decode(errors="replace")
    except (OSError, subprocess.SubprocessError):
        return Diagram(problem="This could not be drawn. It is not valid Mermaid, or it is too large.")
    # Without a width of its own, a small diagram would be stretched across the page.
    return Diagram(_FULL_WIDTH.sub(r'\1width="\2"', svg))
