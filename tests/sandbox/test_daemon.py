import io
import json
import os
import tarfile
import uuid
from contextlib import closing

import docker
import pytest

from orchestra_sandbox import images
from orchestra_sandbox.backends.daemon import connect
from orchestra_sandbox.errors import ImageMissing, SandboxUnavailable
from tests.support.docker import base_image
from tests.support.sandboxes import output, start


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def write(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return write


def build(api):
    recipe, archive = f"FROM {base_image()}\n".encode(), io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        entry = tarfile.TarInfo("Dockerfile")
        entry.size = len(recipe)
        tar.addfile(entry, io.BytesIO(recipe))
    archive.seek(0)
    tag = f"orchestra-test-image:{uuid.uuid4().hex}"
    built = images.build(api, archive, tag, len, arguments={})
    api.remove_image(tag)
    return built


@pytest.mark.filterwarnings("ignore:docker-credential")
@pytest.mark.parametrize(
    "settings",
    [{"credsStore": "absent"}, {"credHelpers": {"r.example": "expired"}}, {"credsStore": "garbled"}],
)
def test_a_broken_credential_helper_stops_no_build(settings, daemon, install, tmp_path, monkeypatch):
    install("docker-credential-expired", "echo Log in again; exit 1")
    install("docker-credential-garbled", "echo Welcome")
    (tmp_path / "config.json").write_text(json.dumps(settings))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with closing(docker.from_env()) as plain, pytest.raises(Exception, match=r"credential|Expecting value"):
        build(plain.api)
    with closing(connect()) as client:
        assert build(client.api) == images.find(client.api, base_image())
        monkeypatch.setattr(images, "_pull", lambda *_: "denied")
        with pytest.raises(ImageMissing, match=r"denied; .*docker-credential-\w+ is missing or failed"):
            images.obtain(client.api, "r.example/private", len)


def test_a_working_helper_still_gives_its_login(daemon, install, tmp_path, monkeypatch):
    install("docker-credential-good", """echo '{"Username": "me", "Secret": "word"}'""")
    helpers = {"credsStore": "absent", "credHelpers": {"r.example": "good"}}
    (tmp_path / "config.json").write_text(json.dumps(helpers))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with closing(connect()) as client:
        assert client.api._auth_configs.get_all_credentials()["r.example"]["Password"] == "word"


@pytest.mark.slow
async def test_a_sandbox_runs_on_a_daemon_behind_ssh(daemon, install, tmp_path, monkeypatch):
    local = os.environ.get("DOCKER_HOST", "")
    remote = f'for last; do :; done; DOCKER_HOST={local} exec sh -c "$last"'
    install("ssh", f'echo "$*" > {tmp_path}/asked; {remote}')
    monkeypatch.setenv("DOCKER_HOST", "ssh://me@builder.test:2222")
    async with await start("docker") as sandbox:
        data = os.urandom(2**21)
        await sandbox.write("data", data)
        assert await sandbox.read("data") == data
        assert await output(sandbox, "echo there") == "there"
    assert (
        (tmp_path / "asked").read_text().endswith("-l me -p 2222 -- builder.test docker system dial-stdio\n")
    )


def test_a_failure_to_connect_shows_its_cause(install, tmp_path, monkeypatch):
    install("ssh", "echo 'me@refuser.test: Permission denied (publickey).' >&2; exit 255")
    for address, cause in {
        "ssh://me@refuser.test": r"at ssh://me@refuser.test .*Permission denied \(publickey\)",
        "ssh://me:word@refuser.test": "as ssh://USER@HOST:PORT",
        f"unix://{tmp_path}/none": "/none .*No such file.*start Docker",
    }.items():
        monkeypatch.setenv("DOCKER_HOST", address)
        with pytest.raises(SandboxUnavailable, match=cause):
            connect()
