"""Notes what a test looks for outside the project, in the runs that confirm a failure of the base.

A test often hides the error, and fails later with one that says nothing of the network or of a missing program.
"""

# mypy: ignore-errors

import json
import os
import shutil
import sys

NOTES = os.path.join(os.path.dirname(os.path.abspath(__file__)), "lacks.jsonl")
LOCAL = ("localhost", "127.", "::1", "0.0.0.0")
WATCHED = []


def is_remote(host, port=None):
    proxy = os.environ.get("HTTPS_PROXY", "").rstrip("/")
    if not isinstance(host, str) or host in ("", "::", os.uname().nodename):
        return False
    return not host.startswith(LOCAL) or proxy.endswith(f":{port}")


def watch(test):
    """Attribute to `test` the first program or host that is not found from now on."""
    is_first, WATCHED[:] = not WATCHED, [test]
    if is_first:
        install()


def note(lack, name=""):
    if test := WATCHED[0]:
        WATCHED[0] = None
        with open(NOTES, "a") as file:
            file.write(json.dumps([test, lack, name]) + "\n")


def install():
    plain_which = shutil.which

    def which(program, *arguments, **options):
        found = plain_which(program, *arguments, **options)
        if not found and os.path.basename(os.fsdecode(program)) == program:
            note("program", program)
        return found

    def audit(event, arguments):
        address = ()
        if event in ("socket.getaddrinfo", "socket.gethostbyname"):
            address = arguments[:2]
        elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
            address = arguments[1][:2]
        if (address and is_remote(*address)) or (event == "open" and arguments[0] == "/etc/resolv.conf"):
            note("network")

    shutil.which = which
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(audit)
