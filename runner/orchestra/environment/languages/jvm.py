"""What Maven and Gradle share: the JDK's version, and the way that Java is told of a proxy and certificates."""

import base64
import binascii
import hashlib
import struct
from collections.abc import Iterable
from contextlib import suppress

from orchestra.environment.languages.language import pinned_version
from orchestra.environment.project import Project

SOURCES = r".*\.(java|kt|scala|groovy)"
TRUST_STORE_PATH = ".orchestra/ca-bundle.jks"
_LONG_TERM = (8, 11, 17, 21, 25)
_USUAL = 17
_STORE_PASSWORD = "changeit"


def has_tests(project: Project) -> bool:
    return bool(project.matching(r"(.*/)?(\w*[Tt]ests?/.*|[^/]*Tests?)\.(java|kt|scala|groovy|clj)"))


def jdk(project: Project, levels: Iterable[str], file: str, newest: int = _LONG_TERM[-1]) -> tuple[int, str]:
    """Return the JDK to use, and why. Only versions with long-term support have images that are kept up.

    `levels` are the language levels that `file` asks for, and `newest` is the last JDK that the build tool runs on.
    """
    if pin := pinned_version(project, ".java-version", "java"):
        return _at_least(_major(pin[0])), f"{pin[1]} asks for Java {pin[0]}"
    if not (level := max(map(_major, levels), default=0)):
        return min(_USUAL, newest), file
    # Plug-ins and test libraries often need a newer JDK than the code does. 17 still compiles for 7.
    return min(
        _at_least(max(level, _USUAL) if level >= 7 else level), newest
    ), f"{file} asks for Java {level}"


def _major(version: str) -> int:
    return int(version.removeprefix("1.").partition(".")[0])


def _at_least(major: int) -> int:
    return next((version for version in _LONG_TERM if version >= major), _LONG_TERM[-1])


def network_variables(proxy_port: int | None, trust_store: str | None) -> dict[str, str]:
    """Return the variables that give Maven and Gradle a proxy and a trust store. Java ignores the usual ones.

    `JAVA_TOOL_OPTIONS` would reach every JVM, but makes each print a line that tests of its output trip over.
    """
    properties = {"javax.net.ssl.trustStore": trust_store} if trust_store else {}
    for scheme in ("http", "https") if proxy_port else ():
        properties |= {f"{scheme}.proxyHost": "127.0.0.1", f"{scheme}.proxyPort": str(proxy_port)}
    options = " ".join(f"-D{name}={value}" for name, value in properties.items())
    return {
        # From 3.9 on, Maven reads these properties only when told to.
        "MAVEN_OPTS": f"{options} -Daether.connector.http.useSystemProperties=true",
        "GRADLE_OPTS": f"{options} -Dorg.gradle.daemon=false",
    }


def trust_store(bundle: bytes) -> bytes:
    """Return the certificates of a PEM bundle as a key store in the JKS format, which every JDK reads."""
    entries: list[bytes] = []
    for body in bundle.split(b"-----")[2::4]:
        with suppress(binascii.Error):
            certificate = base64.b64decode(body)
            # A trusted certificate: its tag, alias, date, type and content.
            head = struct.pack(">I", 2) + _text(str(len(entries))) + struct.pack(">Q", 0) + _text("X.509")
            entries.append(head + struct.pack(">I", len(certificate)) + certificate)
    store = struct.pack(">III", 0xFEEDFEED, 2, len(entries)) + b"".join(entries)
    salt = _STORE_PASSWORD.encode("utf-16-be") + b"Mighty Aphrodite"
    return store + hashlib.sha1(salt + store, usedforsecurity=False).digest()


def _text(text: str) -> bytes:
    return struct.pack(">H", len(text)) + text.encode()
