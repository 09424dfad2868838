"""The state folder, `ORCHESTRA_HOME`, and where each thing is kept inside it."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs


@dataclass(frozen=True)
class OrchestraHome:
    """The folder that holds the user's settings and runs. Its layout is a stored format."""

    root: Path

    def __str__(self) -> str:
        return str(self.root)

    def create(self) -> None:
        """Make the folder, readable by its owner alone, unless it exists."""
        self.root.mkdir(parents=True, exist_ok=True, mode=0o700)

    def run_folder(self, run_id: str) -> Path:
        """Return the folder for one run's lock, log and private variables."""
        return self.root / "runs" / run_id

    def checkpoint_repo(self, run_id: str) -> Path:
        """Return the bare repository that holds one run's checkpoints."""
        return self.root / "checkpoints" / f"{run_id}.git"

    @property
    def config_file(self) -> Path:
        """The user's own settings."""
        return self.root / "config.yaml"

    @property
    def database(self) -> Path:
        """The store of runs and their events, and the ledger of costs."""
        return self.root / "orchestra.db"

    @property
    def crash_log(self) -> Path:
        """The traceback of the last unexpected error."""
        return self.root / "crash.log"

    @property
    def image_locks(self) -> Path:
        """Locks that keep two processes from building the same Docker image."""
        return self.root / "locks"

    @property
    def issue_locks(self) -> Path:
        """Locks that keep two runs from each opening a pull request for one issue."""
        return self.root / "locks" / "issues"

    @property
    def clones(self) -> Path:
        """Bare clones of the repositories that were given by address."""
        return self.root / "clones"

    @property
    def trust(self) -> Path:
        """The settings that the user has allowed, by repository."""
        return self.root / "trust"

    @property
    def snapshots(self) -> Path:
        """Locks and last-use times of the Docker images that hold a finished setup."""
        return self.root / "snapshots"

    @property
    def check_cache(self) -> Path:
        """The checks' results on base commits."""
        return self.root / "cache" / "checks"

    @property
    def engine_programs(self) -> Path:
        """Engines' Linux programs, downloaded for images that the installed ones do not suit."""
        return self.root / "cache" / "engines"

    @property
    def recipes(self) -> Path:
        """Each repository's recipe that proved itself."""
        return self.root / "recipes"

    @property
    def watch(self) -> Path:
        """What the watcher has seen of each repository. All of it can be read from the forge again."""
        return self.root / "watch"

    @property
    def task_cache(self) -> Path:
        """What lists of tasks have read from runs, from Git and from the forge."""
        return self.root / "cache" / "tasks"

    @property
    def price_cache(self) -> Path:
        """Model prices that have been looked up."""
        return self.root / "prices.json"

    @property
    def turns(self) -> Path:
        """Whose turn is next in each round-robin team."""
        return self.root / "turns"

    @property
    def evals(self) -> Path:
        """The results of suites and benchmarks."""
        return self.root / "evals"

    @property
    def mcp_sessions(self) -> Path:
        """Conversations that MCP clients hold with one model."""
        return self.root / "sessions"

    @property
    def documents_database(self) -> Path:
        """The vectors of documents' passages."""
        return self.root / "documents.db"

    @property
    def embedding_models(self) -> Path:
        """Downloaded embedding models."""
        return self.root / "embedding-models"


def orchestra_home() -> OrchestraHome:
    """Return the folder that `ORCHESTRA_HOME` names, or else the platform's usual place for state."""
    chosen = os.environ.get("ORCHESTRA_HOME")
    return OrchestraHome(
        Path(chosen).expanduser().absolute() if chosen else platformdirs.user_state_path("orchestra")
    )
