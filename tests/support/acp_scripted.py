"""An ACP agent that does what its script says, right or wrong. It has no SDK, so it starts at once.

    python acp_scripted.py SCRIPT.json LOG.jsonl

The script maps a method to the steps that answer it, and "METHOD again" to those of its later calls. Each
message that arrives is added to the log.
"""

import json
import os
import sys
from pathlib import Path

USUAL = {
    "initialize": [{"result": {"protocolVersion": 1}}],
    "session/new": [{"result": {"sessionId": "new"}}],
    "session/prompt": [{"result": {"stopReason": "end_turn"}}],
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    if not (line := sys.stdin.readline()):
        sys.exit()
    with open(sys.argv[2], "a") as log:
        log.write(line)
    return json.loads(line)


def perform(step, request):
    session = {"sessionId": request["params"].get("sessionId", "new")}
    if "ask" in step:
        send(id="asked", method=step["ask"], params=session | step["params"])
        if step.get("wait", True):
            receive()
    elif "update" in step:
        send(method="session/update", params=session | step)
    elif "print" in step:
        print(step["print"], end="", flush=True)
    elif "shell" in step:
        os.system(step["shell"])
    elif "exit" in step:
        sys.exit(step["exit"])
    else:
        send(id=request.get("id"), **step)


def main():
    script = USUAL | json.loads(Path(sys.argv[1]).read_text())
    while request := receive():
        method = request.get("method")
        for step in script.get(method, []):
            perform(step, request)
        if f"{method} again" in script:
            script[method] = script[f"{method} again"]


if __name__ == "__main__":
    main()
