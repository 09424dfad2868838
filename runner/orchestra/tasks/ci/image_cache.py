"""Saving a run's Docker images as one file, which a CI service keeps between jobs."""

import hashlib
import subprocess
from contextlib import closing
from pathlib import Path

from orchestra.core.errors import RunFailed
from orchestra.core.home import OrchestraHome
from orchestra.core.spec import RunSpec
from orchestra.core.text import one_line
from orchestra.records.run_branch import open_checkpoints
from orchestra.repo.submodules import use_listed_addresses
from orchestra.workspace.snapshots import IMAGE
from orchestra.workspace.template import SandboxTemplate
from orchestra_sandbox.backends.daemon import connect, explained
from orchestra_sandbox.images import BUILT_REPOSITORY

_IMAGES, _KEY = "images.tar", "key"


def load(folder: Path) -> None:
    """Load the images saved in `folder` into Docker, if there are any, and delete their file."""
    if (folder / _IMAGES).exists():
        try:
            _docker("load", "--quiet", "--input", str(folder / _IMAGES))
        except RunFailed:
            (folder / _KEY).unlink(missing_ok=True)
            raise
        finally:
            (folder / _IMAGES).unlink()


def is_cacheable(spec: RunSpec) -> bool:
    """Return whether the run has images that are safe to put in the cache."""
    # Setup may have written such a variable into the image, and a fork's workflow can read the cache.
    takes_host_variables = None in spec.team["env"].values()
    return spec.sandbox == "docker" and not spec.read_only and not takes_host_variables


def save(spec: RunSpec, home: OrchestraHome, folder: Path) -> str | None:
    """Save the run's images in `folder`, and return a key for them, or None if there is nothing new to save."""
    if not is_cacheable(spec):
        return None
    images = _images_of(spec, home)
    key = hashlib.sha256(repr(images).encode()).hexdigest()[:24]
    if not images or ((folder / _KEY).exists() and (folder / _KEY).read_text() == key):
        return None
    folder.mkdir(parents=True, exist_ok=True)
    _docker("save", "--output", str(folder / _IMAGES), *(tag for tag, _ in images))
    (folder / _KEY).write_text(key)
    return key


def _images_of(spec: RunSpec, home: OrchestraHome) -> list[tuple[str, str]]:
    """Return the tags and ids of the run's image and snapshot. A snapshot is found by its image's id, so both
    count.
    """
    checkpoints = open_checkpoints(spec, home)
    use_listed_addresses(checkpoints.repository, checkpoints.base)
    template = SandboxTemplate(checkpoints, spec.environment, home, lambda *_: None)
    template.prepare("docker")
    snapshot = template.snapshots.find() if template.snapshots else None
    ours = (f"{BUILT_REPOSITORY}:", f"{IMAGE}:")
    with closing(connect()) as client, explained("inspect an image"):
        ids = filter(None, [template.image, snapshot.image if snapshot else None])
        found = [client.images.get(id).attrs for id in ids]
    return sorted(
        (tag, image["Id"]) for image in found for tag in image["RepoTags"] or () if tag.startswith(ours)
    )


def _docker(*arguments: str) -> None:
    # The SDK saves one image at a time, and would store their shared layers twice.
    try:
        subprocess.run(["docker", *arguments], check=True, capture_output=True, text=True, timeout=3600)
    except (OSError, subprocess.SubprocessError) as error:
        cause = one_line(getattr(error, "stderr", None) or str(error), 300)
        raise RunFailed(f"`docker {arguments[0]}` failed: {cause}") from None
