"""The least that an agent can do: no sandbox, no journal, no SDK. It is the floor for `overhead.py`."""

import http.client
import json
import os
import subprocess
from urllib.parse import urlsplit

connection = http.client.HTTPConnection(urlsplit(os.environ["OPENAI_BASE_URL"]).netloc)
messages = [{"role": "user", "content": "Work."}]
while True:
    connection.request(
        "POST", "/v1/chat/completions", json.dumps({"tools": [], "messages": messages}).encode()
    )
    message = json.load(connection.getresponse())["choices"][0]["message"]
    [call] = message["tool_calls"]
    if call["function"]["name"] == "finish":
        break
    command = json.loads(call["function"]["arguments"])["command"]
    output = subprocess.run(["bash", "-c", command], capture_output=True, text=True).stdout
    messages += [message, {"role": "tool", "tool_call_id": call["id"], "content": output}]
