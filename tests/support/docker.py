"""The Docker image that tests run in."""

import functools
from contextlib import closing

from tests.support.needs import missing
from tests.support.tiers import require_services

BASE_IMAGE = "orchestra-test-base:bookworm"
EVERYDAY_PROGRAMS = "less file patch ps curl unzip xz make pkg-config cc c++ python3-config"
STAND_INS = f"for name in {EVERYDAY_PROGRAMS}; do ln -s /bin/false /usr/local/bin/$name; done"


def base_image():
    """The name of a Debian image with Git, Python and ripgrep."""
    require_services()
    if problem := _problem():
        missing(problem)
    return BASE_IMAGE


def browser_image(monkeypatch):
    """The base image's name, with Chromium's image set to be made from it too, as .ci/run does beforehand."""
    monkeypatch.setenv("ORCHESTRA_BASE_IMAGE", base_image())
    return BASE_IMAGE


def equipped_image():
    """The base image with stand-ins for what Orchestra's own image adds, since installing a compiler takes minutes."""
    from orchestra_sandbox.backends.daemon import connect

    name = f"{base_image()}-equipped"
    with closing(connect()) as client:
        if not client.api.images(name, quiet=True):
            container = client.containers.run(
                BASE_IMAGE, ["sh", "-ec", STAND_INS], detach=True, network_mode="none"
            )
            try:
                assert container.wait()["StatusCode"] == 0
                container.commit(*name.split(":"))
            finally:
                container.remove(force=True)
    return name


@functools.cache
def _problem():
    from orchestra_sandbox.backends.daemon import connect
    from orchestra_sandbox.errors import SandboxUnavailable

    try:
        with closing(connect()) as client:
            found = client.api.images(BASE_IMAGE, quiet=True)
    except SandboxUnavailable as error:
        return str(error)
    return None if found else f"needs the image {BASE_IMAGE}, which .ci/install/docker-base.sh makes"
