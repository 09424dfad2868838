"""Packs the guest's code.

It is sent at each launch, so an image needs only Python and never holds a stale guest.
"""

import functools
import json
from dataclasses import asdict
from importlib.resources import files

from orchestra_sandbox.spec import Paths

_LOADER = (
    "import os,json;s=os.fdopen(os.dup(0),'rb');m=json.loads(s.readline());"
    "exec(m['sources']['boot']);boot(s,m)"
)
# Isolated from PYTHON* variables and site packages, which belong to the project.
PYTHON_ARGUMENTS = ("-I", "-S", "-X", "utf8", "-c", _LOADER)


def shipment(paths: Paths) -> bytes:
    return json.dumps({"sources": _sources(), "paths": asdict(paths)}).encode() + b"\n"


@functools.cache
def _sources() -> dict[str, str]:
    return {
        file.name.removesuffix(".py"): file.read_text(encoding="utf-8")
        for file in files("orchestra_sandbox.guest").iterdir()
        if file.name.endswith(".py")
    }
