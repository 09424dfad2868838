"""Finds, pulls or builds the Docker image that an environment asks for. These calls block."""

import hashlib
import io
import json
import os
import re
import shlex
import tarfile
import tempfile
from collections.abc import Callable, Collection, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from orchestra.core.environment import Environment
from orchestra.core.errors import Problem, RunFailed, UsageError
from orchestra.core.files import FileTree
from orchestra.core.home import orchestra_home
from orchestra.core.locks import locked
from orchestra.core.secrets import Redactor
from orchestra.core.text import inert
from orchestra.environment.build_context import DOCKERFILE_NAME, build_context
from orchestra.environment.detect import BASE_IMAGE_VARIABLE
from orchestra.environment.languages.registry import LANGUAGES
from orchestra.environment.network import host_network, is_loopback
from orchestra_sandbox.errors import ImageMissing, SandboxError

if TYPE_CHECKING:
    from docker import APIClient

_HERE = Path(__file__).parent
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
# These official images keep their whole toolchain under /usr/local and /opt.
_MOVABLE = re.compile(r"((docker\.io/)?library/)?(node|rust|golang):[^/]+")
_MAINTAINED_BASE = "buildpack-deps:bookworm"
_IS_RETIRED_DEBIAN = '. /etc/os-release && [ "$ID" = debian ] && [ "$VERSION_ID" -lt 12 ]'
_TRUST_REMEDY = "If you trust this repository, run `orchestra trust`, or pass `--trust` for one run."


class NoImage(RunFailed):
    """The image is not on this machine and cannot be pulled."""


def prepare_image(environment: Environment, files: FileTree, progress: Callable[[str], None]) -> str:
    """Return the id of an image that has Git, Python and whatever else the environment asks for."""
    from orchestra_sandbox.backends.daemon import connect

    if environment.dockerfile and not environment.trusted:
        cause = f"Building {environment.dockerfile} would run the repository's code outside the sandbox."
        raise UsageError(Problem(cause, f"{_TRUST_REMEDY} Or name another image with `--image`."))
    try:
        with closing(connect()) as client:
            return _ImageBuilder(client.api, environment, lambda line: progress(inert(line))).prepare(files)
    except ImageMissing as error:
        raise NoImage(
            f"{error} Name an image that Docker has or can pull, with `--image NAME` or in the variable "
            f"{BASE_IMAGE_VARIABLE}; on Linux, `--sandbox bubblewrap` needs none."
        ) from error
    except SandboxError as error:
        raise RunFailed(inert(str(error))) from error


def describe_image(environment: Environment) -> str:
    """Return the name of the image that the sandboxes are really made from. It may ask the daemon."""
    image = environment.image
    if image and environment.only_if_present:
        from orchestra_sandbox.backends.daemon import connect
        from orchestra_sandbox.images import find

        with suppress(SandboxError), closing(connect()) as client:
            image = image if find(client.api, image) else None
    name = base_image_name(replace(environment, image=image))
    return f"{name} with {', '.join(environment.packages)}" if environment.packages else name


def base_image_name(environment: Environment) -> str:
    """Return the image or Dockerfile that the environment names, or else the default."""
    return environment.image or os.environ.get(BASE_IMAGE_VARIABLE) or _default_base()


def own_dockerfile() -> bytes:
    """Return Orchestra's default Dockerfile. A wheel carries a copy, and a checkout has it at the root."""
    packaged = _HERE / "Dockerfile"
    return (packaged if packaged.exists() else _HERE.parents[2] / "Dockerfile").read_bytes()


@dataclass
class _ImageBuilder:
    api: "APIClient"
    environment: Environment
    progress: Callable[[str], None]

    def prepare(self, files: FileTree) -> str:
        from orchestra_sandbox import images

        wanted = self.environment
        if wanted.image and wanted.only_if_present and not images.find(self.api, wanted.image):
            return replace(self, environment=replace(wanted, image=None)).prepare(files)
        context: dict[str, bytes] = {}
        if wanted.dockerfile:
            context = build_context(files, wanted.dockerfile, wanted.build_context or ".")
            source, arguments = wanted.dockerfile, wanted.build_args
        else:
            if not wanted.image:
                context = {"Dockerfile": own_dockerfile()}
            source = base_image_name(wanted)
            arguments = {"BASE_IMAGE": images.obtain(self.api, source, self.progress)}
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in context.items()}
        base_tag = _tag(digests, arguments, wanted.build_target)
        tag = _tag(base_tag, wanted.programs, wanted.packages, _layer_script(wanted.programs))

        def make_base() -> str:
            if wanted.dockerfile:
                return self._build(source, base_tag, context, DOCKERFILE_NAME, arguments, wanted.build_target)
            with_bundle = context | {"host-ca.pem": host_network().bundle}
            return self._build(
                f"Orchestra's image on {source}", base_tag, with_bundle, "Dockerfile", arguments
            )

        def make() -> str:
            base = self._find_or_make(base_tag, make_base) if context else arguments["BASE_IMAGE"]
            return self._add_packages(base, source, tag)

        return self._find_or_make(tag, make)

    def _find_or_make(self, tag: str, make: Callable[[], str]) -> str:
        """Return the image with this tag, making it if needed. Runs that want it at the same time share one build."""
        from orchestra_sandbox.images import find

        if found := find(self.api, tag):
            return found
        with locked(orchestra_home().image_locks / tag.replace(":", "-")):
            return find(self.api, tag) or make()

    def _add_packages(self, base: str, source: str, tag: str) -> str:
        """Return the base image, with a layer for the programs and packages that it lacks."""
        from orchestra_sandbox.backends.daemon import explained
        from orchestra_sandbox.images import describe, probe

        wanted = self.environment
        programs, packages = " ".join(["git", "python3", *wanted.programs]), " ".join(wanted.packages)
        check = f"set -- check {shlex.quote(programs)}\n{_layer_script(wanted.programs)}"
        if not packages and probe(self.api, base, check) == 0:
            with explained("name an image"):
                repository, _, digest = tag.partition(":")
                self.api.tag(base, repository, digest)
            return base
        if wanted.foreign_image and not wanted.trusted:
            cause = f"Adding packages to {source} would run that image's code outside the sandbox."
            raise UsageError(Problem(cause, _TRUST_REMEDY))
        if _MOVABLE.fullmatch(source) and probe(self.api, base, _IS_RETIRED_DEBIAN) == 0:
            return self._add_packages(self._move_toolchain(base, source), f"the toolchain of {source}", tag)
        command = shlex.join(["sh", "/tmp/orchestra/layer.sh", "install", programs, packages])
        with explained("inspect an image"):
            # Each instruction costs a commit, which takes seconds on some daemons.
            as_root = "USER root\n" if (describe(self.api, base).get("Config") or {}).get("User") else ""
        recipe = f"FROM {base}\n{as_root}COPY layer.sh host-ca.pem /tmp/orchestra/\nRUN {command}\n"
        context = {"Dockerfile": recipe.encode(), "layer.sh": _layer_script(wanted.programs).encode()}
        context["host-ca.pem"] = host_network().bundle
        return self._build(f"a layer of packages on {source}", tag, context, "Dockerfile", {})

    def _move_toolchain(self, old: str, source: str) -> str:
        """Copy an image's toolchain onto a newer Debian, since a retired one has no packages to install."""
        from orchestra_sandbox.backends.daemon import explained
        from orchestra_sandbox.images import describe, obtain

        new = obtain(self.api, os.environ.get(BASE_IMAGE_VARIABLE) or _MAINTAINED_BASE, self.progress)
        with explained("inspect an image"):
            variables = (describe(self.api, old).get("Config") or {}).get("Env") or ()
        pairs = (variable.partition("=")[::2] for variable in variables)
        settings = "".join(f" {name}={json.dumps(value)}" for name, value in pairs)
        copies = "".join(f"COPY --from=old {folder} {folder}\n" for folder in ("/usr/local", "/opt"))
        recipe = f"FROM {old} AS old\nFROM {new}\n{copies}{'ENV' + settings if settings else ''}\n"
        context = {"Dockerfile": recipe.encode()}
        return self._build(
            f"the toolchain of {source} on a newer Debian", _tag(recipe), context, "Dockerfile", {}
        )

    def _build(
        self,
        what: str,
        tag: str,
        context: Mapping[str, bytes],
        dockerfile: str,
        arguments: Mapping[str, str],
        target: str | None = None,
    ) -> str:
        from orchestra_sandbox.images import BuildFailed, build

        # Docker keeps these arguments out of the image and its history.
        proxies = {
            name: value for name, value in os.environ.items() if name.lower() in _PROXY_VARIABLES and value
        }
        addresses = [value for name, value in proxies.items() if name.lower() != "no_proxy"]
        redact = Redactor(match[1] for address in addresses if (match := re.search(r":([^:/]+)@", address)))
        self.progress(f"Building {what}")
        with tempfile.TemporaryFile() as archive:
            with tarfile.open(fileobj=archive, mode="w") as tar:
                for name, content in context.items():
                    tar.addfile(_entry(name, content), io.BytesIO(content))
            archive.seek(0)
            try:
                return build(
                    self.api,
                    archive,
                    tag,
                    lambda line: self.progress(redact(line)),
                    dockerfile=dockerfile,
                    arguments={**proxies, **arguments},
                    target=target,
                    network="host" if any(map(is_loopback, addresses)) else None,
                )
            except BuildFailed as error:
                remedy = "Fix that, or build an image yourself and name it with `--image`."
                raise RunFailed(f"Could not build {what}:\n{inert(redact(str(error)))}\n{remedy}") from None


def _default_base() -> str:
    return own_dockerfile().decode().partition("ARG BASE_IMAGE=")[2].split()[0]


def _layer_script(programs: Collection[str]) -> str:
    """Return `layer.sh`, with the system packages and installers of these programs filled in."""
    cases = "".join(
        f"{manager}:{program}) echo {shlex.quote(packages)} ;;\n"
        for language in LANGUAGES
        for program, by_manager in language.system_packages.items()
        if program in programs
        for manager, packages in sorted(by_manager.items(), key=lambda entry: entry[0] == "*")
    )
    installers = {
        program: commands
        for language in LANGUAGES
        for program, commands in language.installers.items()
        if program in programs
    }
    script = (_HERE / "layer.sh").read_text().replace("# Each language's own cases are put here.\n", cases)
    script = script.replace(
        '"" # The programs that have one are put here.', shlex.quote(" ".join(installers))
    )
    steps = "".join(f"{program}) {commands} ;;\n" for program, commands in installers.items())
    return script.replace("# Each language's own installers are put here.\n", steps)


def _tag(*ingredients: object) -> str:
    from orchestra_sandbox.images import BUILT_REPOSITORY

    return f"{BUILT_REPOSITORY}:{hashlib.sha256(ascii(ingredients).encode()).hexdigest()[:24]}"


def _entry(name: str, content: bytes) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = len(content), 0o755 if content.startswith((b"#!", b"\x7fELF")) else 0o644
    return entry
