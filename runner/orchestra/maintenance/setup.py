"""Works out and tries a repository's environment outside a run, for `orchestra setup` and `doctor --setup`."""

import asyncio
import os
from collections.abc import Callable, Mapping
from dataclasses import replace

from orchestra.config.run_settings import RunSettings
from orchestra.core.home import OrchestraHome
from orchestra.core.notes import ProgressNote
from orchestra.core.payload import Payload
from orchestra.core.secrets import Redactor, secret_values
from orchestra.environment.services import require_backend
from orchestra.journal.store import new_id
from orchestra.recipes.choose import RecipeChooser
from orchestra.recipes.trial import Trial
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.repository import Repository
from orchestra.runs.resources import host_variables, open_trials


async def try_environment(
    repository: Repository,
    base: str,
    settings: RunSettings,
    sandbox: str,
    variables: Mapping[str, str],
    home: OrchestraHome,
    say: Callable[[str], None],
) -> Trial:
    """Return the trial of the first recipe that proves itself, or else of the best. No model is called.

    Checks that the user set are only run. A recipe that proves itself is kept for later runs.
    """
    team, environment, name = settings.loaded.team, settings.environment, f"setup-{new_id()}"
    require_backend(environment.services, sandbox)
    variables = {**host_variables(team), **variables}
    redact = Redactor([*secret_values(os.environ), *secret_values(environment.env | variables)])

    def note(payload: Payload) -> None:
        if isinstance(payload, ProgressNote):
            say(payload.text)

    try:
        checkpoints = await asyncio.to_thread(CheckpointRepo, repository, home, name, base)
        trials = replace(
            open_trials(checkpoints, sandbox, team, variables, redact, note, home), use_cache=False
        )
        if environment.stage == "final":
            return await trials.run(environment)
        return await RecipeChooser(trials, team, environment).choose(afresh=True)
    finally:
        CheckpointRepo.remove(repository, home, name)
