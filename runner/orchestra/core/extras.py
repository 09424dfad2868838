"""How to add one of Orchestra's optional extras to this installation."""

import re
import shlex
import sys
from pathlib import Path


def install_command(extra: str) -> str:
    """Return a shell command that installs the extra's packages beside Orchestra.

    It names those packages and not Orchestra, which no index has and whose source may be gone.
    """
    from importlib.metadata import distribution

    installed, prefix = distribution("orchestra-run"), Path(sys.prefix)
    if (prefix / "pipx_metadata.json").exists():
        installer = ["pipx", "inject", prefix.name]
    elif (installed.read_text("INSTALLER") or "").strip() == "uv":
        # An environment that uv made has no pip.
        installer = ["uv", "pip", "install", "--python", sys.executable]
    else:
        installer = [sys.executable, "-m", "pip", "install"]
    clause = re.compile(rf"""(;| and) extra == ["']{re.escape(extra)}["']$""")
    packages = [
        clause.sub("", requirement) for requirement in installed.requires or () if clause.search(requirement)
    ]
    return shlex.join([*installer, *packages])
