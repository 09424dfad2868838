"""Notices a goal that names a file on this machine, which agents cannot open."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from orchestra.core.attachments import plain_name
from orchestra.core.media import Attachment
from orchestra.core.spec import BACKGROUND
from orchestra.core.text import inert

_START = r"(?:~|\.\.|file://)?/"
# In quotes, or bare with a backslash before each space: the forms that a file dragged into a terminal takes.
_PATH = re.compile(rf"""(["'`])({_START}[^\n"'`]{{1,400}})\1|(?<![^\s(<=@])({_START}(?:\\ |\S){{1,400}})""")
_SYSTEM_FOLDERS = ("/bin/", "/dev/", "/etc/", "/lib/", "/opt/", "/proc/", "/sbin/", "/sys/", "/usr/")
_MOST_TRIED = 200
_MOST_SHOWN = 3


def attach_hint(goal: str, root: Path, attached: Sequence[Attachment]) -> str:
    """Return advice to attach the files outside the repository that the goal names, or "" if it names none."""
    names, paths = {file.name for file in attached}, []
    for _, quoted, bare in _PATH.findall(goal.partition(BACKGROUND)[0])[:_MOST_TRIED]:
        given = quoted or bare.replace("\\ ", " ").rstrip(".,;:!?)>")
        if given.startswith("file://"):
            given = unquote(given.removeprefix("file://"))
        path = os.path.expanduser(given)
        if path.startswith(_SYSTEM_FOLDERS) or plain_name(path) in names or not os.path.isfile(path):
            continue
        if not Path(path).resolve().is_relative_to(root) and "/site-packages/" not in path:
            paths.append(path)
    flags = " ".join(f"--attach {shlex.quote(path)}" for path in list(dict.fromkeys(paths))[:_MOST_SHOWN])
    return flags and inert(f"The goal names a file on this machine, which agents cannot open. Pass {flags}")
