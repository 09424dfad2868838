"""An MCP server that misbehaves in the ways that real ones do. It needs no SDK, and so starts at once.

Each start appends its process id to the file that is its first argument.
"""

import json
import os
import subprocess
import sys

ANYTHING = {"type": "object"}
LONG_NAME = "files.read/" + "x" * 80
TOOLS = [
    {"name": "echo", "inputSchema": ANYTHING, "annotations": {"readOnlyHint": True}},
    {"name": "drop", "inputSchema": ANYTHING, "annotations": {"readOnlyHint": False}},
    {"name": "b__echo", "inputSchema": ANYTHING},
    *({"name": name, "inputSchema": ANYTHING} for name in ("hang", "die", "refuse", "show", "spawn")),
    {"name": "surroundings", "description": f"Uses {os.environ.get('DB_PASSWORD')}", "inputSchema": ANYTHING},
    {
        "name": LONG_NAME,
        "inputSchema": {
            "type": "object",
            "properties": {"$filter[]": {"type": "array"}},
            "anyOf": [{"required": ["$filter[]"]}, {"properties": {"all": {"type": "boolean"}}}],
        },
    },
]


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def call(name, arguments):
    if name == "die":
        sys.exit("out of cheese")
    if name == "spawn":
        return text(str(subprocess.Popen(["sleep", "600"]).pid))
    if name == "refuse":
        return text("No such table.") | {"isError": True}
    if name == "surroundings":
        return text(json.dumps({"cwd": os.getcwd(), **os.environ}))
    if name == "show":
        image = {"type": "image", "mimeType": "image/png", "data": "AAAA" * 1000}
        link = {"type": "resource_link", "name": "chart", "uri": "file:///chart.png"}
        note = {"type": "resource", "resource": {"uri": "file:///note", "text": "A note."}}
        real = [{"type": "image", "mimeType": "image/jpeg", "data": data} for data in arguments.values()]
        return {"content": [image, link, note, *real], "structuredContent": {"rows": 2}}
    return None if name == "hang" else text(f"{name} {json.dumps(arguments)}")


def answer(method, params):
    if method == "initialize":
        about = {"name": "awkward", "version": "1"}
        return {
            "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        }
    if method == "tools/list":
        start = 0 if "--endless" in sys.argv else int(params.get("cursor", 0))
        more = {"nextCursor": str(start + 3)} if start + 3 < len(TOOLS) else {}
        return {"result": {"tools": TOOLS[start : start + 3], **more}}
    if method == "tools/call":
        result = call(params["name"], params.get("arguments"))
        return result and {"result": result}
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    with open(sys.argv[1], "a") as starts:
        print(os.getpid(), file=starts)
    print("A banner that is not JSON", flush=True)
    print("chatter", file=sys.stderr, flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request and (reply := answer(request["method"], request.get("params") or {})):
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
