"""What a sandbox needs of the host's network settings: its mirrors and its certificate authorities."""

import ipaddress
import json
import os
import re
import socket
import ssl
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from orchestra.environment.languages import jvm
from orchestra.environment.languages.registry import LANGUAGES
from orchestra.environment.registries import HostSettings, Registry, read_host_settings
from orchestra_sandbox.launch import PROXY_PORT
from orchestra_sandbox.network.policy import authority
from orchestra_sandbox.spec import ISOLATED_PATHS

BUNDLE_PATH = ".orchestra/ca-bundle.pem"
_SERVED_DOMAIN = "orchestra.internal"
GENERAL_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_BUNDLE_VARIABLES = (
    *GENERAL_BUNDLE_VARIABLES,
    *("PIP_CERT", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO", "GIT_SSL_CAINFO"),
    *("BUNDLE_SSL_CA_CERT", "COMPOSER_CAFILE", "DENO_CERT", "HEX_CACERTS_PATH"),
)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_GO_CHECKSUMS = "sum.golang.org"
_VARIABLES = {
    "pypi": ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "PIPENV_PYPI_MIRROR"),
    "pypi-extra": ("PIP_EXTRA_INDEX_URL", "UV_INDEX"),
    "npm": (
        "npm_config_registry",
        "NPM_CONFIG_REGISTRY",
        "YARN_REGISTRY",
        "YARN_NPM_REGISTRY_SERVER",
        "COREPACK_NPM_REGISTRY",
    ),
    "go": ("GOPROXY",),
}


Served = dict[str, Callable[[], socket.socket]]


class HostNetwork:
    """The host's package mirrors and certificate authorities, in the form that a sandbox needs them."""

    def __init__(self, settings: HostSettings, bundle: bytes) -> None:
        self.bundle = bundle
        """Every authority that the host trusts."""
        self.secrets = [registry.secret for registry in settings.registries if registry.secret]
        self.served: Served = {}
        """The mirrors that the host fetches from on the sandbox's behalf, by the names that it gives them."""
        self.private: set[str] = set()
        """The `host:port` of each registry that a sandbox reaches itself, wherever its name resolves to."""
        self._variables = settings.variables
        self._addresses: dict[str, list[str]] = {}
        for registry in settings.registries:
            self._addresses.setdefault(registry.role, []).append(self._route(registry))
        # A company's DNS may answer for an index's usual hosts with a private address.
        for language in LANGUAGES:
            hosts, urls = language.index_hosts, self._addresses.get(language.index)
            if not urls or any(urlsplit(url).hostname in hosts for url in urls):
                self.private.update(f"{host}:443" for host in hosts)

    def index_hosts(self, indexes: Collection[str]) -> set[str]:
        """Return the hosts that serve these package indexes: the user's mirrors, or else the usual ones."""
        hosts: set[str] = set()
        others = (language.other_indexes for language in LANGUAGES if language.index in indexes)
        indexes = set(indexes).union(*others)
        for role, urls in self._addresses.items():
            if ("npm" if role.startswith("@") else role.removesuffix("-extra")) in indexes:
                hosts.update(urlsplit(url).hostname or "" for url in urls)
        for language in LANGUAGES:
            index, usual = language.index, language.index_hosts
            if index in indexes and (index not in self._addresses or hosts.intersection(usual)):
                hosts.update(usual)
        # Go checks a new module against this database, which a mirror need not pass on.
        if "go" in indexes and self._variables.get("GOSUMDB", _GO_CHECKSUMS) == _GO_CHECKSUMS:
            hosts.add(_GO_CHECKSUMS)
        return hosts

    def limited_to(self, hosts: Collection[str]) -> tuple[set[str], Served]:
        """Return `private` and `served` for a sandbox that may reach only these hosts."""
        private = {address for address in self.private if address.rpartition(":")[0].strip("[]") in hosts}
        return private, {name: connect for name, connect in self.served.items() if name in hosts}

    def variables(self, home: str) -> dict[str, str]:
        """Return the variables that point a sandbox's tools at the mirrors and the certificates."""
        variables = dict(self._variables)
        for role, names in _VARIABLES.items():
            if urls := self._addresses.get(role):
                variables |= dict.fromkeys(
                    names, ",".join([*urls, "direct"]) if role == "go" else " ".join(urls)
                )
        if self.served:
            # Plain HTTP to these names never leaves the sandbox's own stream.
            variables["PIP_TRUSTED_HOST"] = " ".join(
                [*variables.get("PIP_TRUSTED_HOST", "").split(), *self.served]
            )
            variables["YARN_UNSAFE_HTTP_WHITELIST"] = f"*.{_SERVED_DOMAIN}"
        if registry := variables.get("COREPACK_NPM_REGISTRY"):
            # Corepack adds a slash of its own.
            variables["COREPACK_NPM_REGISTRY"] = registry.rstrip("/")
        if self.bundle:
            variables |= dict.fromkeys(_BUNDLE_VARIABLES, f"{home}/{BUNDLE_PATH}")
        # Without isolation the proxy's port varies, and Java can reach the network itself.
        port = PROXY_PORT if home == ISOLATED_PATHS.home else None
        has_store = self.bundle and " " not in home
        return variables | jvm.network_variables(
            port, f"{home}/{jvm.TRUST_STORE_PATH}" if has_store else None
        )

    def files(self) -> dict[str, bytes]:
        """Return the settings files for a sandbox, by their paths under its home folder."""
        files = {BUNDLE_PATH: self.bundle, jvm.TRUST_STORE_PATH: jvm.trust_store(self.bundle)}
        files |= {path: text.encode() for language in LANGUAGES for path, text in language.home_files.items()}
        if scopes := [
            f"{role}:registry={urls[0]}\n" for role, urls in self._addresses.items() if role[0] == "@"
        ]:
            files[".npmrc"] = "".join(scopes).encode()
        if urls := self._addresses.get("cargo"):
            source = json.dumps(f"sparse+{urls[0]}")
            settings = f'[source.crates-io]\nreplace-with = "mirror"\n[source.mirror]\nregistry = {source}\n'
            files[".cargo/config.toml"] = settings.encode()
        return files

    def _route(self, registry: Registry) -> str:
        """Make a registry reachable, and return its address as a sandbox sees it."""
        if registry.authorization or is_loopback(registry.url):
            from orchestra.environment.mirror_proxy import MirrorProxy

            name = f"mirror-{len(self.served) + 1}.{_SERVED_DOMAIN}"
            proxy = MirrorProxy(name, registry, self.bundle)
            self.served[name] = proxy.connect
            return proxy.address
        parts = urlsplit(registry.url)
        self.private.add(
            authority(parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80))
        )
        return registry.url


def host_network() -> HostNetwork:
    """Read the host's mirrors and certificate authorities from the user's and the system's files."""
    settings = read_host_settings()
    # Only certificates are copied: such a file may hold a private key too.
    certificates: list[bytes] = []
    system = ssl.get_default_verify_paths().openssl_cafile
    for path in dict.fromkeys(
        [*_bundle_files(settings), system if os.path.isfile(system) else _public_bundle()]
    ):
        with suppress(OSError):
            certificates += _CERTIFICATE.findall(Path(path).read_bytes())
    return HostNetwork(settings, b"".join(certificate + b"\n" for certificate in dict.fromkeys(certificates)))


def is_loopback(url: str) -> bool:
    host = urlsplit(url if "//" in url else f"//{url}").hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.rpartition(".")[2] == "localhost"


def _bundle_files(settings: HostSettings) -> list[str]:
    named = [*settings.certificate_files, *map(os.environ.get, _BUNDLE_VARIABLES)]
    return [os.path.expanduser(path) for path in named if path]


def _public_bundle() -> str:
    import certifi

    return certifi.where()
