"""`orchestra init --github`: the workflow, and what it needs from the repository's settings."""

import os
import re

from orchestra.cli.output import print_json, say
from orchestra.config.formats.write import inside, write_file
from orchestra.config.load import load_team
from orchestra.core.errors import UsageError
from orchestra.core.home import orchestra_home
from orchestra.repo.repository import Repository
from orchestra.tasks.ci.workflow import PATH, UNKNOWN_ACTION, secrets_of, workflow

_SETTING = (
    "Settings > Actions > General > Workflow permissions >"
    " Allow GitHub Actions to create and approve pull requests"
)


def write_workflow(repository: Repository, action: str | None, as_json: bool) -> None:
    if action and not re.fullmatch(r"[\w.-]+/[\w./-]+@[\w./-]+|\./[\w./-]*", action):
        raise UsageError(f"--action takes OWNER/REPO@REF or ./FOLDER, and `{action}` is neither.")
    files = repository.working_files()
    team = load_team(files, flags={}, config=None, home=orchestra_home()).team
    exists = os.path.lexists(repository.root / PATH)
    if not exists:
        branch = repository.default_branch() or "main"
        write_file(inside(repository.root, PATH), workflow(files, team, action or UNKNOWN_ACTION, branch))
    secrets = secrets_of(team)
    if as_json:
        written = {"written": [] if exists else [PATH], "existing": PATH if exists else None}
        print_json(written | {"secrets": secrets, "setting": _SETTING})
        return
    say(f"{PATH} is there already, so nothing was written." if exists else f"Wrote {PATH}.", bold=True)
    steps = [
        not (action or exists)
        and f"In it, replace {UNKNOWN_ACTION} with the repository that holds Orchestra.",
        secrets and f"Under Settings > Secrets and variables > Actions, add {', '.join(secrets)}.",
        f"Turn on {_SETTING}.",
        f"Commit it to the default branch, then give an issue the label `{team.ci.label}`.",
    ]
    for number, step in enumerate(filter(None, steps), 1):
        say(f"  {number}. {step}")
