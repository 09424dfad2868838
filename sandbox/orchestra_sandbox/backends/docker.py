"""A container with no network, mounts or privileges, whose main process is the guest."""

import asyncio
import socket
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

from docker import APIClient
from docker.errors import APIError, DockerException, ImageNotFound, NotFound
from docker.types import HostConfig, LogConfig
from docker.utils import parse_repository_tag

from orchestra_sandbox.backends.attachment import AttachedStream
from orchestra_sandbox.backends.daemon import connect, explained
from orchestra_sandbox.backends.image_user import add_user
from orchestra_sandbox.backends.machine import Machine
from orchestra_sandbox.errors import ImageMissing, SandboxUnavailable
from orchestra_sandbox.owner import OWNER_LABEL, current_owner, is_dead
from orchestra_sandbox.shipment import PYTHON_ARGUMENTS
from orchestra_sandbox.spec import ISOLATED_PATHS, USER_ID, Paths, ResourceLimits, SandboxSpec

# On an image that already has the sandbox's user and folders.
PREPARED_LABEL = "orchestra.prepared"
REMOVAL_SECONDS = 60


@dataclass
class Container:
    api: APIClient
    attachment: AttachedStream
    stream: socket.socket
    container_id: str | None
    paths: Paths = ISOLATED_PATHS

    async def stop(self) -> str:
        return await asyncio.to_thread(self._stop)

    def _stop(self) -> str:
        assert self.container_id
        with closing(self.api):
            _remove(self.api, self.container_id)
            return self.attachment.close()


async def check() -> None:
    await asyncio.to_thread(lambda: connect().close())


async def start(spec: SandboxSpec) -> Machine:
    return await asyncio.to_thread(_start, spec)


def commit(container_id: str, name: str, labels: Mapping[str, str]) -> str:
    repository, tag = parse_repository_tag(name)
    # Without its owner, a container that someone starts from the image is never taken for a stray.
    config = {"Labels": {**labels, PREPARED_LABEL: "1", OWNER_LABEL: ""}}
    with closing(connect()) as client, explained("save the sandbox as an image"):
        # A paused guest could not answer pings.
        return str(client.api.commit(container_id, repository, tag, pause=False, conf=config)["Id"])


def sweep_containers() -> list[str]:
    with closing(connect()) as client, explained("list its containers"):
        containers = client.api.containers(all=True, filters={"label": OWNER_LABEL})
        strays = [container["Id"] for container in containers if is_dead(container["Labels"][OWNER_LABEL])]
        return [stray for stray in strays if _remove(client.api, stray)]


def _start(spec: SandboxSpec) -> Container:
    if not spec.image:
        raise SandboxUnavailable("A Docker sandbox needs an image.")
    api = connect().api
    with explained(f"start a sandbox from {spec.image}"), ExitStack() as undo:
        undo.callback(api.close)
        try:
            image = api.inspect_image(spec.image)  # type: ignore[no-untyped-call]
        except ImageNotFound as error:
            raise ImageMissing(f"Docker has no image `{spec.image}`: pull or build it first.") from error
        container_id = _create(api, image["Id"], spec)
        undo.callback(_remove, api, container_id)
        if PREPARED_LABEL not in ((image.get("Config") or {}).get("Labels") or {}):
            add_user(api, container_id)
        attachment = AttachedStream(api, container_id)
        undo.callback(attachment.close)
        undo.callback(attachment.stream.close)
        api.start(container_id)
        undo.pop_all()
    return Container(api, attachment, attachment.stream, container_id)


def _create(api: APIClient, image: str, spec: SandboxSpec) -> str:
    created = api.create_container(
        image,
        entrypoint=["python3"],
        command=list(PYTHON_ARGUMENTS),
        user=f"{USER_ID}:{USER_ID}",
        working_dir="/",
        environment={"HOME": ISOLATED_PATHS.home},
        labels={**spec.labels, OWNER_LABEL: current_owner()},
        # These two make the daemon close the guest's input when its runner is gone, however it went.
        stdin_open=True,
        detach=False,
        healthcheck={"test": ["NONE"]},
        use_config_proxy=False,
        host_config=_containment(api, spec.limits, spec.beside),
    )
    return str(created["Id"])


def _containment(api: APIClient, limits: ResourceLimits, beside: str | None) -> HostConfig:
    daemon = api.info()
    # A daemon refuses a CPU limit that it cannot enforce, or one above its number of CPUs.
    cpus = min(limits.cpus, daemon["NCPU"]) if daemon.get("CpuCfsQuota", True) else 0
    return api.create_host_config(
        auto_remove=True,
        init=True,
        network_mode=f"container:{beside}" if beside else "none",
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        mem_limit=limits.memory_bytes,
        memswap_limit=limits.memory_bytes,
        nano_cpus=int(cpus * 1e9),
        pids_limit=limits.processes,
        shm_size="1g",  # Browsers crash with the default of 64 MB.
        log_config=LogConfig(type="none"),  # Any other would store the whole stream.
    )


def _remove(api: APIClient, container_id: str) -> bool:
    """Remove a container, and return whether it is gone. One that stays is swept up later."""
    with suppress(DockerException, OSError):
        with suppress(NotFound):
            try:
                api.remove_container(container_id, force=True, v=True)
            except APIError:
                # The daemon may be removing it already.
                api.wait(container_id, timeout=REMOVAL_SECONDS, condition="removed")
        return True
    return False
