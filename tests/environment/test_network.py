import http.client
import json
import ssl

import certifi
import pytest

from orchestra.core.environment import Environment
from orchestra.environment.detect import detect
from orchestra.environment.network import host_network
from tests.environment.kit import Tree, equipped
from tests.environment.mirror import BASIC, PASSWORD
from tests.support.needs import program
from tests.support.repos import write_files
from tests.support.sandboxes import output, succeeds

pytestmark = pytest.mark.usefixtures("user_home")


def ask(network, path, method="GET"):
    connection = http.client.HTTPConnection("mirror")
    [connect] = network.served.values()
    connection.sock = connect()
    connection.request(method, path)
    with connection.getresponse() as reply:
        return reply.status, reply.read().decode("latin-1"), reply.headers


@pytest.mark.parametrize(
    ("path", "text", "variable", "value"),
    [
        (".config/pip/pip.conf", "\ufeff[global]\r\nindex_url = URL\r\n", "UV_DEFAULT_INDEX", "URL"),
        (".pip/pip.conf", "[install]\nextra-index-url =\n  URL\n", "PIP_EXTRA_INDEX_URL", "URL"),
        (".config/uv/uv.toml", '[[index]]\nurl = "URL"\ndefault = true\n', "PIP_INDEX_URL", "URL"),
        (".npmrc", "; ours\nregistry = URL\n", "npm_config_registry", "URL"),
        (".config/go/env", "GOPROXY=URL,direct\n", "GOPROXY", "URL,direct"),
    ],
)
def test_a_mirror_is_found_in_the_hosts_settings(user_home, path, text, variable, value):
    url = "https://mirror.example:8443/all/"
    assert "mirror.example:8443" not in host_network().private
    write_files(user_home, {path: text.replace("URL", url)})
    network = host_network()
    assert network.variables("/home")[variable] == value.replace("URL", url)
    assert "mirror.example:8443" in network.private and not network.served


def test_the_usual_registry_counts_until_a_mirror_replaces_it(monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://mirror.example/simple")
    network = host_network()
    assert "index.crates.io:443" in network.private and "pypi.org:443" not in network.private
    assert network.limited_to({"mirror.example"}) == ({"mirror.example:443"}, {})


def test_the_current_folders_settings_are_not_read(tmp_path, monkeypatch):
    files = {".npmrc": "registry=https://mirror.example/", "uv.toml": 'index-url = "https://mirror.example/"'}
    write_files(tmp_path, files)
    monkeypatch.chdir(tmp_path)
    assert "mirror.example:443" not in host_network().private
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "mirror.example:443" in host_network().private


@pytest.mark.parametrize(
    "files",
    [
        {".pip/pip.conf": f"[global]\nindex-url = https://reader:{PASSWORD}@m.example/simple"},
        {
            ".pip/pip.conf": "[global]\nindex-url = https://m.example/simple",
            ".netrc": f"machine m.example login reader password {PASSWORD}",
        },
        {".npmrc": "@acme:registry=https://m.example/npm/\n//m.example/:_authToken=${MIRROR_LOGIN}"},
        {
            ".cargo/config.toml": '[source.crates-io]\nreplace-with = "m"\n'
            '[registries.m]\nindex = "sparse+https://m.example/index/"',
            ".cargo/credentials.toml": f'[registries.m]\ntoken = "{PASSWORD}"',
        },
    ],
)
def test_credentials_are_in_no_variable_or_file(user_home, monkeypatch, files):
    monkeypatch.setenv("MIRROR_LOGIN", PASSWORD)
    write_files(user_home, files)
    network = host_network()
    given = repr([network.variables("/home"), network.files()])
    assert network.secrets == [PASSWORD]
    assert "http://mirror-1.orchestra.internal/" in given and PASSWORD not in given


def test_broken_settings_are_passed_over(user_home, monkeypatch):
    write_files(
        user_home, {".pip/pip.conf": "no section", ".cargo/config.toml": "[", ".npmrc": "registry=http://["}
    )
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "file:///wheels https://a.example:port/")
    assert "PIP_EXTRA_INDEX_URL" not in host_network().variables("/home")


def test_only_certificates_leave_a_bundle(tmp_path, monkeypatch):
    certificate = "-----BEGIN CERTIFICATE-----\nT3VyIG93bg==\n-----END CERTIFICATE-----\n"
    (tmp_path / "ca.pem").write_text(
        f"-----BEGIN PRIVATE KEY-----\nS2V5\n-----END PRIVATE KEY-----\n{certificate}"
    )
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "ca.pem"))
    bundle = host_network().bundle.decode()
    assert certificate in bundle and "PRIVATE" not in bundle
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", certifi.where())
    assert ssl.create_default_context(cadata=host_network().bundle.decode()).get_ca_certs()


def test_the_gateway_reads_only_what_belongs_to_the_mirror(mirror, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"{mirror.with_login}/pypi/simple")
    mirror.add_wheel("gadget", "")
    mirror.pages["/admin"] = ("text/plain", b"Not for agents")
    mirror.redirects["/pypi/moved"] = f"{mirror.url}/admin"
    network, file = host_network(), "/files/gadget-1.0-py3-none-any.whl"
    for path in (
        "/admin",
        file,
        "/pypi/../admin",
        "/pypi/%2e%2e/admin",
        "/pypi/%252e%252e/admin",
        "/pypi-2/",
    ):
        assert ask(network, path)[0] == 403
    assert ask(network, "/pypi/simple/gadget/", "POST")[0] == 501
    assert mirror.requests == []
    assert f"http://mirror-1.orchestra.internal{file}" in ask(network, "/pypi/simple/gadget/")[1]
    assert ask(network, file)[0] == ask(network, file, "HEAD")[0] == 200
    assert ask(network, "/pypi/moved")[2]["Location"] == "http://mirror-1.orchestra.internal/admin"
    assert ask(network, "/admin")[:2] == (200, "Not for agents")


def test_a_wrong_password_is_explained_and_not_echoed(mirror, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", mirror.with_login.replace(PASSWORD, "expired") + "/pypi/simple")
    status, page, _ = ask(host_network(), "/pypi/simple/gadget/")
    assert status == 403 and "refused the credentials" in page and "Basic" not in page


async def test_pip_installs_from_a_mirror_whose_password_stays_outside(mirror, monkeypatch, daemon):
    mirror.add_wheel("gadget", "def main(): print('it works')", script="gadget")
    monkeypatch.setenv("PIP_INDEX_URL", f"{mirror.url}/pypi/simple")
    assert ask(host_network(), "/pypi/simple/gadget/")[0] == 403
    monkeypatch.setenv("PIP_INDEX_URL", f"{mirror.with_login}/pypi/simple")
    async with equipped("docker", Environment()) as sandbox:
        assert await output(sandbox, "pip install -q gadget && gadget") == "it works"
        seen = await output(sandbox, "env") + json.dumps(daemon.api.inspect_container(sandbox.container_id))
        assert PASSWORD not in seen
        search = 'grep -rqsF "$HOME" /scratch /tmp -e '
        assert await succeeds(sandbox, search + "'it works'")
        assert not await succeeds(sandbox, f"{search} {PASSWORD} -e '{BASIC[6:]}'")


async def test_a_node_workspace_installs_from_a_mirror_with_a_token(mirror, user_home):
    program("npm")
    mirror.add_npm_package("double", {"index.js": "module.exports = n => 2 * n"})
    login = f"{mirror.url.removeprefix('http:')}/npm/:_authToken={PASSWORD}"
    write_files(user_home, {".npmrc": f"registry={mirror.url}/npm/\n{login}\n"})
    app = {"name": "app", "dependencies": {"core": "*"}, "scripts": {"test": "node -p \"require('core')\""}}
    files = {
        "package.json": json.dumps({"workspaces": ["packages/*"]}),
        "packages/app/package.json": json.dumps(app),
        "packages/core/package.json": json.dumps(
            {"name": "core", "version": "1.0.0", "dependencies": {"double": "1"}}
        ),
        "packages/core/index.js": "module.exports = require('double')(21)",
    }
    environment = detect(Tree(files))
    async with equipped("host", environment, files) as sandbox:
        assert (await output(sandbox, " && ".join(environment.setup + environment.checks))).endswith("42")


async def test_a_missing_node_package_manager_is_fetched_once(mirror, user_home):
    program("npm")
    mirror.add_npm_package(
        "corepack", {"cli.sh": '#!/bin/sh\necho "corepack $*"\n'}, bin={"corepack": "cli.sh"}
    )
    login = f"{mirror.url.removeprefix('http:')}/npm/:_authToken={PASSWORD}"
    write_files(user_home, {".npmrc": f"registry={mirror.url}/npm/\n{login}\n"})
    files = {"package.json": json.dumps({"packageManager": "pnpm@9.1.0"}), "member/index.js": ""}
    async with equipped("host", Environment(), files) as sandbox:
        links = "".join(f"ln -s $(command -v {name}) $HOME/few; " for name in ("node", "npm", "sh", "grep"))
        script = f"mkdir $HOME/few; {links} PATH=$HOME/.orchestra/bin:$HOME/few; "
        script += "corepack enable && cd member && pnpm test"
        assert await output(sandbox, script) == "corepack pnpm test"
        assert sandbox.env["COREPACK_NPM_REGISTRY"].endswith("/npm")
    assert mirror.requests.count(("GET", "/npm/corepack/-/corepack-1.0.0.tgz")) == 1
