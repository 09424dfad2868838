"""A tiny agent with one shell tool, which speaks Messages. It runs in the sandbox, and saves its conversation."""

import http.client
import json
import os
import subprocess
import sys

address, key, model, folder = sys.argv[1:]
SAVED = f"{folder}/messages.jsonl"
TOOL = {"name": "Bash", "description": "Run a command.", "input_schema": {"type": "object"}}
with open(f"{folder}/system.txt") as file:
    system = file.read()
with open(SAVED, "a+") as file:
    file.seek(0)
    messages = [json.loads(line) for line in file]


def add(role, content):
    messages.append({"role": role, "content": content})
    with open(SAVED, "a") as file:
        file.write(json.dumps(messages[-1]) + "\n")


def calls():
    return [block for last in messages[-1:] for block in last["content"] if block["type"] == "tool_use"]


def result(call, text):
    return {"type": "tool_result", "tool_use_id": call["id"], "content": text or "(nothing)"}


def ask(**request):
    connection = http.client.HTTPConnection(address)
    body = json.dumps({"model": model, "max_tokens": 1000, **request})
    connection.request("POST", "/v1/messages", body, {"x-api-key": key, "anthropic-version": "2023-06-01"})
    response = connection.getresponse()
    return json.load(response) if response.status == 200 else sys.exit(response.read().decode())


def run(command):
    if command == "summarise":
        return ask(messages=[{"role": "user", "content": "Summarise."}])["content"][0]["text"]
    env = os.environ | {"PROGRAM": str(os.getpid()), "SANDBOX": str(os.getppid()), "GATEWAY": address}
    return subprocess.run(command, shell=True, env=env, capture_output=True, text=True).stdout


add("user", [*(result(call, "Interrupted.") for call in calls()), {"type": "text", "text": sys.stdin.read()}])
while True:
    reply = ask(system=system, tools=[TOOL], messages=messages)
    if reply["stop_reason"] == "max_tokens":
        sys.exit("The reply was cut off.")
    add("assistant", reply["content"])
    if not calls():
        break
    add("user", [result(call, run(call["input"]["command"])) for call in calls()])
