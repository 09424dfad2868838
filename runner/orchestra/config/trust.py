"""Records which risks the user accepts from which repository, as one empty file for each risk's hash."""

import hashlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from orchestra.config.risks import Risk
from orchestra.core.errors import Problem, UsageError
from orchestra.core.home import OrchestraHome


def untrusted(home: OrchestraHome, repository: Path, risks: Iterable[Risk]) -> list[Risk]:
    """Return the risks that have not been granted. `repository` is the Git folder, which worktrees share."""
    folder = _folder(home, repository)
    return [risk for risk in dict.fromkeys(risks) if not (folder / risk.digest).exists()]


def require(home: OrchestraHome, repository: Path, risks: Iterable[Risk]) -> None:
    """Raise `UsageError`, listing the risks, unless each was granted with its present value."""
    if refused := untrusted(home, repository, risks):
        raise UsageError(
            *(Problem(risk.description, file=risk.file, line=risk.line) for risk in refused),
            "A repository cannot do this without your trust. If you agree to it, run `orchestra trust` "
            "(with this run's --repo, --base, --config, --agent or --workflow, if any), "
            "or pass --trust for one run.",
        )


def grant(home: OrchestraHome, repository: Path, risks: Iterable[Risk]) -> None:
    """Record that the user accepts these risks from a repository."""
    folder = _folder(home, repository)
    for risk in risks:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        (folder / risk.digest).touch()


def revoke(home: OrchestraHome, repository: Path) -> None:
    """Forget everything that was granted to a repository."""
    if (folder := _folder(home, repository)).exists():
        shutil.rmtree(folder)


def _folder(home: OrchestraHome, repository: Path) -> Path:
    return home.trust / hashlib.sha256(os.fsencode(repository.resolve())).hexdigest()
