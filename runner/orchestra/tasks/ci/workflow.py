"""The workflow that `orchestra init --github` writes."""

import json
import re
from contextlib import suppress
from pathlib import Path

import yaml

from orchestra.config.model_choice import provider_of
from orchestra.config.schema import Team
from orchestra.core.files import FileTree
from orchestra.models.registry import find_provider

PATH = ".github/workflows/orchestra.yml"
# No account can have this name, so a workflow that is left as it is runs nobody's code.
UNKNOWN_ACTION = "YOUR_ORG/orchestra@main"
_ON_FAILURE = """\
  workflow_run:
    workflows: {}
    types: [completed]
    branches: ["orchestra/**"]
"""


def secrets_of(team: Team) -> list[str]:
    """Return the variables that the team's models and sandbox need. With no model named, any one key will do."""
    names = [name for name, value in team.env.items() if value is None]
    for agent in team.all_agents():
        provider = find_provider(provider_of(agent.provider, agent.model) or "anthropic")
        names += provider.key_variables[:1] if provider else ()
    return list(dict.fromkeys(names))


def workflow(files: FileTree, team: Team, action: str, default_branch: str) -> str:
    """Return the workflow file's text for this repository and team."""
    names, secrets = _ci_workflows(files), secrets_of(team)
    lines = (f"          {name}: ${{{{ secrets.{name} }}}}\n" for name in secrets)
    values = {
        "WORKFLOW_RUN\n": _ON_FAILURE.format(_as_patterns(names)) if names else "",
        "BRANCHES": _as_patterns([default_branch]),
        "LABEL": team.ci.label.replace("'", "''"),
        "ACTION": action,
        "SECRETS\n": f"        env:\n{''.join(lines)}" if secrets else "",
    }
    text = Path(__file__).with_name("workflow.yml.in").read_text(encoding="utf-8")
    return re.sub(f"@({'|'.join(values)})", lambda match: values[match[1]], text)


def _as_patterns(names: list[str]) -> str:
    """Return a YAML list that matches just these names, since GitHub reads each entry as a glob."""
    return json.dumps([re.sub(r"[\\*?+\[\]]|^!", r"\\\g<0>", name) for name in names], ensure_ascii=False)


def _ci_workflows(files: FileTree) -> list[str]:
    """Return the names of the workflows that run for a push or a pull request."""
    names = []
    for path in files.paths():
        if path.rpartition("/")[0] == ".github/workflows" and path.endswith((".yml", ".yaml")):
            with suppress(yaml.YAMLError, RecursionError, AttributeError, TypeError):
                # This loader keeps `on` a word, where the usual one makes it True.
                settings = yaml.load(files.read(path) or b"", yaml.BaseLoader)
                events = settings.get("on")
                if {"push", "pull_request"} & set([events] if isinstance(events, str) else events):
                    name = settings.get("name")
                    names.append(name if name and isinstance(name, str) else path)
    return names
