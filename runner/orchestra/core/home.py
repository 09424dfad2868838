"""The folder that holds the user's settings and runs."""

import os
from pathlib import Path

import platformdirs


def orchestra_home() -> Path:
    chosen = os.environ.get("ORCHESTRA_HOME")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_state_path("orchestra")
