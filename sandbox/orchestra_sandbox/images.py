"""Finding, pulling and building images. Everything here blocks."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, Any

from docker import APIClient
from docker.errors import APIError, ImageNotFound
from docker.types import LogConfig

from orchestra_sandbox.backends.daemon import explained
from orchestra_sandbox.backends.logins import failed_helpers
from orchestra_sandbox.errors import ImageMissing, SandboxUnavailable
from orchestra_sandbox.owner import OWNER_LABEL, current_owner
from orchestra_sandbox.spec import USER_ID

Progress = Callable[[str], None]

BUILT_REPOSITORY = "orchestra-env"
PROBE_SECONDS = 120
_LOG_LINES = 30
_REPORT_SECONDS = 2


class BuildFailed(SandboxUnavailable):
    """An image could not be built. The text is the end of the build's log."""


def describe(api: APIClient, name: str) -> dict[str, Any]:
    inspect: Callable[[str], dict[str, Any]] = api.inspect_image
    return inspect(name)


def find(api: APIClient, name: str) -> str | None:
    """Return the id of an image, or None if the daemon lacks it."""
    with explained(f"look for the image {name}"), suppress(ImageNotFound):
        return str(describe(api, name)["Id"])
    return None


def obtain(api: APIClient, name: str, progress: Progress) -> str:
    """Return the id of an image, pulling it only if the daemon lacks it."""
    if found := find(api, name):
        return found
    progress(f"Pulling {name}")
    with explained(f"pull {name}"):
        try:
            cause = _pull(api, name, progress)
        except APIError as error:
            cause = str(error.explanation)
    if found := find(api, name):
        return found
    if helpers := failed_helpers(api):
        cause += f"; it had no login, as {', '.join(helpers)} is missing or failed"
    raise ImageMissing(f"Docker has no image `{name}`, and could not pull it ({cause}).")


def _pull(api: APIClient, name: str, progress: Progress) -> str:
    """Pull an image, and return the daemon's error message, if there is one."""
    layers: dict[str, tuple[int, int]] = {}
    next_report = 0.0
    for event in api.pull(name, stream=True, decode=True):
        if "error" in event:
            return str(event["error"])
        sizes = event.get("progressDetail") or {}
        if event.get("status") == "Downloading" and sizes.get("total"):
            layers[event["id"]] = (sizes.get("current", 0), sizes["total"])
            if time.monotonic() >= next_report:
                next_report = time.monotonic() + _REPORT_SECONDS
                done, total = (sum(counts) // 10**6 for counts in zip(*layers.values(), strict=True))
                progress(f"Pulling {name}: {done} of {total} MB")
    return ""


def build(
    api: APIClient,
    context: IO[bytes],
    tag: str,
    progress: Progress,
    *,
    dockerfile: str = "Dockerfile",
    arguments: Mapping[str, str],
    target: str | None = None,
    network: str | None = None,
) -> str:
    """Build from a tar archive, and return the image's id."""
    log: deque[str] = deque(maxlen=_LOG_LINES)
    next_report = 0.0
    with explained("build an image"):
        try:
            for event in api.build(
                fileobj=context,
                custom_context=True,
                dockerfile=dockerfile,
                tag=tag,
                buildargs=dict(arguments),
                target=target,
                network_mode=network,
                rm=True,
                forcerm=True,
                decode=True,
            ):
                text = event.get("stream") or event.get("error") or event.get("status") or ""
                lines = [line[:300] for line in text.splitlines() if line.strip()]
                log.extend(lines)
                if lines and (lines[0].startswith("Step ") or time.monotonic() >= next_report):
                    next_report = time.monotonic() + _REPORT_SECONDS
                    progress(lines[0])
                if "error" in event:
                    raise BuildFailed("\n".join(log))
        except APIError as error:
            raise BuildFailed(str(error.explanation)) from error
        return str(describe(api, tag)["Id"])


def probe(api: APIClient, image: str, script: str) -> int:
    """Return the exit status of a shell script, run as contained as a sandbox's commands are."""
    with explained("run /bin/sh in the image"):
        containment = api.create_host_config(
            network_mode="none",
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            mem_limit="512m",
            pids_limit=64,
            log_config=LogConfig(type="none"),
        )
        container = api.create_container(
            image,
            entrypoint=["/bin/sh", "-c"],
            command=[script],
            user=f"{USER_ID}:{USER_ID}",
            working_dir="/",
            labels={OWNER_LABEL: current_owner()},
            healthcheck={"test": ["NONE"]},
            use_config_proxy=False,
            host_config=containment,
        )["Id"]
        try:
            api.start(container)
            return int(api.wait(container, timeout=PROBE_SECONDS)["StatusCode"])
        finally:
            api.remove_container(container, force=True, v=True)
