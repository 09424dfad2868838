import os
import uuid
from contextlib import closing, suppress

import pytest

from tests.environment.mirror import Mirror
from tests.support.docker import base_image


@pytest.fixture(autouse=True)
def usual_base(monkeypatch):
    monkeypatch.delenv("ORCHESTRA_BASE_IMAGE", raising=False)


@pytest.fixture
def user_home(tmp_path, monkeypatch):
    """A home folder with no package manager's settings in it, and none in the variables."""
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "UV_", "NPM_CONFIG_", "CARGO_", "GO", "XDG_CONFIG", "NETRC")):
            monkeypatch.delenv(name)
    folder = tmp_path / "user"
    folder.mkdir()
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup"))
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.fixture
def mirror():
    with Mirror() as server:
        yield server
        server.shutdown()


@pytest.fixture
def daemon():
    from orchestra_sandbox.backends.daemon import connect

    base_image()
    with closing(connect()) as client:
        yield client


@pytest.fixture
def make_image(daemon):
    """Builds an image on the test base. It goes afterwards, and so does whatever was made from it."""
    from docker.errors import APIError

    mark = uuid.uuid4().hex

    def make(script="true", name="orchestra-test-image", changes=""):
        container = daemon.containers.run(
            base_image(), ["sh", "-ec", script], detach=True, network_mode="none"
        )
        try:
            assert container.wait()["StatusCode"] == 0, container.logs()
            container.commit(name, mark, changes=f"LABEL orchestra.test={mark}\n{changes}")
        finally:
            container.remove(force=True)
        return f"{name}:{mark}"

    yield make
    for image in daemon.api.images(filters={"label": f"orchestra.test={mark}"}):
        for tag in image["RepoTags"] or ():
            with suppress(APIError):
                daemon.api.remove_image(tag)
