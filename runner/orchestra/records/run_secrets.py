"""A run's private variables, and the secrets to remove from whatever is stored or shown of it."""

import json
import os
from pathlib import Path

from orchestra.core.home import OrchestraHome
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.spec import RunSpec
from orchestra.journal.store import Store
from orchestra.repo.committed import is_committed
from orchestra.repo.git import Git
from orchestra.tools.variables import passwords_in


def keep_env(env: dict[str, str], home: OrchestraHome, run_id: str) -> None:
    """Save the values given with --env and --env-file, in a file that only its owner can read."""
    if env:
        descriptor = os.open(_env_path(home, run_id), os.O_CREAT | os.O_WRONLY, 0o600)
        with open(descriptor, "w", encoding="utf-8") as file:
            json.dump(env, file)


def private_env(home: OrchestraHome, run_id: str) -> dict[str, str]:
    """Return the values given with --env and --env-file. They stay on this machine, outside the run's record."""
    path = _env_path(home, run_id)
    return json.loads(path.read_bytes()) if path.exists() else {}


def run_secrets(home: OrchestraHome, run_id: str) -> list[str]:
    """Return the secret values among this process's variables and the run's private ones.

    A value is secret if its variable's name says so. So is the password in an address given with --env.
    """
    given = private_env(home, run_id)
    passwords = (password for value in given.values() if "://" in value for password in passwords_in(value))
    return [*secret_values(os.environ), *secret_values(given), *passwords]


def redactor_for(home: OrchestraHome, run_id: str) -> Redactor:
    """Return a redactor for the run's secrets, which can also tell what its base commit already holds."""

    def is_in_base(text: str) -> bool:
        with Store(home) as store:
            specs = RunSpec.all_in(store.events(run_id, kinds=[RunSpec.kind]))
        bases = [(Path(spec.repository), spec.base) for spec in specs]
        return any(root.is_dir() and is_committed(Git(root), base, text) for root, base in bases)

    return Redactor(run_secrets(home, run_id), is_in_base)


def _env_path(home: OrchestraHome, run_id: str) -> Path:
    return home.run_folder(run_id) / "env.json"
