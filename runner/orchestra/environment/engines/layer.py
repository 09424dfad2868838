"""Copies an engine's program into a layer on top of a Docker image. These calls block."""

import hashlib
import json
import shlex
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

from docker import APIClient

from orchestra.core.errors import RunFailed
from orchestra.core.home import OrchestraHome
from orchestra.core.locks import locked
from orchestra.core.text import inert
from orchestra.environment.engines.installed import LAYER_REPOSITORY, Installed, program_folder, program_path
from orchestra.environment.engines.wheels import WHEEL_MACHINES, linux_folder
from orchestra_sandbox.backends.daemon import connect, explained
from orchestra_sandbox.errors import SandboxError
from orchestra_sandbox.images import describe, find, probe
from orchestra_sandbox.owner import OWNER_LABEL, current_owner

_NO_GLIBC = 200
# Its exit status is glibc's minor version.
_GLIBC_PROBE = f"""
version=$(getconf GNU_LIBC_VERSION || python3 -I -c 'import os; print(os.confstr("CS_GNU_LIBC_VERSION"))')
case $version in "glibc 2."*) version=${{version#glibc 2.}} && exit "${{version%%[!0-9]*}}" ;; esac
exit {_NO_GLIBC}
"""
_OTHER_IMAGE = "Name another image with `--image`, such as one based on Debian 12, or choose another engine."


def layer_tag(parent: str, *contents: object) -> str:
    """Return the name of the layer that adds these contents to the image with the id `parent`."""
    digest = hashlib.sha256(json.dumps([parent, *contents], sort_keys=True).encode()).hexdigest()
    return f"{LAYER_REPOSITORY}:{digest[:24]}"


def find_layer(tag: str) -> str | None:
    """Return the id of the layer with this name, if it has been built."""
    with _docker() as api:
        return find(api, tag)


def require_runnable(installed: Installed, image: str, name: str, home: OrchestraHome) -> None:
    """Raise `RunFailed` if the image's architecture or C library cannot run the program."""
    title, glibc, tag = installed.engine.title, installed.program.glibc, _program_tag(installed, image)
    passed = home.snapshots / f"{tag.partition(':')[2]}.runs"
    if passed.exists():
        return
    with _docker() as api:
        if (architecture := _architecture(api, image)) not in WHEEL_MACHINES:
            raise RunFailed(
                f"{title} runs on {' and '.join(WHEEL_MACHINES)}, and the image {name} is for {architecture}."
                f" {_OTHER_IMAGE}"
            )
        if glibc and not find(api, tag):
            minor = probe(api, image, _GLIBC_PROBE)
            if minor == _NO_GLIBC or (2, minor) < glibc:
                has = "none (Alpine has musl instead)" if minor == _NO_GLIBC else f"2.{minor}"
                raise RunFailed(
                    f"{title} needs glibc {glibc[0]}.{glibc[1]} or later, and the image {name} has {has}."
                    f" {_OTHER_IMAGE}"
                )
    passed.parent.mkdir(parents=True, exist_ok=True)
    passed.touch()


def with_program(
    installed: Installed,
    parent: str,
    labels: Mapping[str, str],
    home: OrchestraHome,
    progress: Callable[[str], None],
) -> str:
    """Return the id of the image `parent` with the program in it, building that if need be."""
    tag = _program_tag(installed, parent)
    with _docker() as api:
        if found := find(api, tag):
            return found
        with locked(home.image_locks / tag.replace(":", "-")):
            if found := find(api, tag):
                return found
            folder = linux_folder(installed, _architecture(api, parent), home, progress)
            progress(f"Adding {installed.engine.title} to the image, for this run and the next")
            with explained(f"add {installed.engine.title} to the image"):
                image = _commit_with(api, parent, folder, program_folder(installed.engine, "docker"), labels)
                _require_start(api, image, installed)
                api.tag(image, LAYER_REPOSITORY, tag.partition(":")[2])
            return image


def _program_tag(installed: Installed, parent: str) -> str:
    return layer_tag(parent, installed.engine.name, installed.program.distribution, installed.version)


def _commit_with(api: APIClient, parent: str, folder: Path, target: str, labels: Mapping[str, str]) -> str:
    """Copy a folder into a container that never starts, and commit that. A build would copy it three times."""
    container = api.create_container(
        parent, ["true"], labels={OWNER_LABEL: current_owner()}, use_config_proxy=False
    )["Id"]
    try:
        with _archive(folder, target) as archive:
            api.put_archive(container, "/", archive)
        return str(api.commit(container, conf={"Labels": {**labels, OWNER_LABEL: ""}})["Id"])
    finally:
        api.remove_container(container, force=True, v=True)


@contextmanager
def _archive(folder: Path, target: str) -> Iterator[IO[bytes]]:
    def owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if "__pycache__" in entry.name:
            return None
        entry.mode = 0o755 if entry.mode & 0o100 else 0o644
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w", dereference=True) as tar:
            tar.add(folder, target.lstrip("/"), filter=owned_by_root)
        file.seek(0)
        yield file


def _require_start(api: APIClient, image: str, installed: Installed) -> None:
    command = f"{shlex.quote(program_path(installed.engine, 'docker'))} --version"
    if status := probe(api, image, f"HOME=/tmp {command}"):
        api.remove_image(image, noprune=True)
        raise RunFailed(
            f"{installed.engine.title} does not start in this image: `{command}` exited with {status}."
            f" {_OTHER_IMAGE}"
        )


def _architecture(api: APIClient, image: str) -> str:
    with explained("inspect an image"):
        return str(describe(api, image)["Architecture"])


@contextmanager
def _docker() -> Iterator[APIClient]:
    try:
        with closing(connect()) as client:
            yield client.api
    except SandboxError as error:
        raise RunFailed(inert(str(error))) from error
