"""Finds this machine's Chromium, for the sandboxes that have no image."""

import os
from pathlib import Path

from orchestra_sandbox.backends.bubblewrap import SYSTEM

_NAMES = ("chromium", "chromium-browser", "google-chrome-stable", "google-chrome")
_APPLICATIONS = tuple(
    f"/Applications/{name}.app/Contents/MacOS/{name}" for name in ("Chromium", "Google Chrome")
)


def find_chromium(kind: str) -> str | None:
    """Return the path of a Chromium that a sandbox of this kind can run, or None."""
    folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    for path in (*(os.path.join(folder, name) for name in _NAMES for folder in folders), *_APPLICATIONS):
        if os.access(path, os.X_OK):
            real = Path(path).resolve()
            if kind == "host":
                return path
            if real.name != "snap" and any(real.is_relative_to(folder) for folder in SYSTEM):
                return str(real)
    return None
