"""A project, and a scripted team that does what an issue's title says, for tests of the watcher.

`Add NAME` writes NAME.txt, and `List NAME` adds a line to list.txt, where any two conflict. `Ask NAME` first asks a
question, and `Impossible` is given up.
"""

import json
import re

from tests.support.providers import call
from tests.support.runs import MODEL

CHECK = "import pathlib\n\nassert '<<<' not in pathlib.Path('list.txt').read_text()\n"
RESOLVE = r"sed -i -E '/^(<{7}|={7}|>{7})/d' list.txt"


def project(**settings):
    team = {"setup": [], "checks": ["python3 check.py"], "auto_review": False, "max_budget": 1, **settings}
    return {".orchestra/config.yaml": json.dumps(team), "check.py": CHECK, "list.txt": "start\n"}


def own_settings(home):
    home.create()
    home.config_file.write_text(json.dumps({"sandbox": "host", "model": MODEL, "max_concurrent_runs": 3}))


def done(title):
    return call("finish", summary=f"{title}.", title=title, outcome="done")


def team(asked):
    """Answers the last task in the conversation, by how many replies have followed it."""
    last = max(index for index, message in enumerate(asked.messages) if _steps(message.text or ""))
    taken = sum(message.role == "assistant" for message in asked.messages[last:])
    steps = _steps(asked.messages[last].text)
    return steps[min(taken, len(steps) - 1)]


def _steps(text):
    request = text.rpartition("What is asked of you now:")[2]
    if "Resolve the conflicts" in text and "Please say" not in request:
        return [call("shell", command=RESOLVE), done("Merge the base")]
    if found := re.search(r"Please say (\w+) in (\S+)", request):
        reply = call("save_artifact", name="replies.md", content=f"Reply 1: It now says {found[1]}.")
        edit = f"{RESOLVE}; grep -q {found[1]} {found[2]} || echo {found[1]} >> {found[2]}"
        return [call("shell", command=edit), reply, done("Answer the review")]
    if "CI failed" in request:
        return [call("shell", command="echo mended > ci.txt"), done("Mend the CI")]
    if found := re.match(r"(Add|List|Ask) (\w+)", text):
        verb, name = found.groups()
        write = (
            f"grep -q {name} list.txt || echo {name} >> list.txt"
            if verb == "List"
            else f"echo {name} > {name}.txt"
        )
        question = [call("ask_user", question="Which colour?")] * (verb == "Ask")
        return [*question, call("shell", command=write), done(f"{verb} {name}")]
    if text.startswith("Impossible"):
        return [call("finish", summary="That needs a time machine.", outcome="blocked")]
    return []
