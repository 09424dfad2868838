"""Stands in for Git LFS, which images seldom have and which could reach no server from here."""

from __future__ import annotations

import os
import re
import shlex
import sys

from .operations import Call, operation

_POINTER = rb"version https://git-lfs.github.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize \d+\n"
_FILTER = rf"""
import hashlib, os, re, sys
folder, data = os.path.dirname(sys.argv[0]), sys.stdin.buffer.read()
pointer = re.fullmatch({_POINTER!r}, data)
if sys.argv[1] == "smudge":
    if pointer and os.path.exists(os.path.join(folder, pointer[1].decode())):
        data = open(os.path.join(folder, pointer[1].decode()), "rb").read()
elif data and not pointer:
    name = hashlib.sha256(data).hexdigest()
    if not os.path.exists(os.path.join(folder, name)):
        with open(os.path.join(folder, name), "wb") as file:
            file.write(data)
    details = b"oid sha256:%b\nsize %d\n" % (name.encode(), len(data))
    data = b"version https://git-lfs.github.com/spec/v1\n" + details
sys.stdout.buffer.write(data)
"""


def install(scratch: str) -> str:
    """Write the filter's script, and return the config lines that make a repository use it."""
    os.makedirs(os.path.join(scratch, "lfs"), exist_ok=True)
    script = os.path.join(scratch, "lfs", "filter.py")
    with open(script, "w") as file:
        file.write(_FILTER)
    command = shlex.join([sys.executable, "-I", "-S", script])
    return f'[filter "lfs"]\nclean = {command} clean\nsmudge = {command} smudge\n'


def pointed_at(blob: bytes) -> str | None:
    match = re.fullmatch(_POINTER, blob)
    return match[1].decode() if match else None


@operation
def missing(call: Call, names: list[str]) -> dict[str, object]:
    return {"names": [name for name in names if not os.path.exists(os.path.join(call.scratch, "lfs", name))]}
