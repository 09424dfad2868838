"""Finds the settings that reach outside the sandbox, which a repository may use only with the user's trust."""

import hashlib
import ipaddress
import json
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from orchestra.config.located import KeyPath, Map, locate
from orchestra.config.model_choice import plugin_providers
from orchestra.config.rules import walk
from orchestra.config.schema import STRATEGIES, TOPOLOGIES, Agent, Group, Team
from orchestra.core.accounts import Price
from orchestra.core.codec import to_data
from orchestra.core.engines import BUILT_IN_ENGINES, OWN_LOOP
from orchestra.core.environment import Environment
from orchestra.core.files import FileTree
from orchestra.models.registry import ALIASES, BUILT_IN

_LOADS_CODE = "loads an installed plug-in's code on the host"
_PRIVATE_SUFFIXES = (".localhost", ".local", ".internal", ".lan", ".home.arpa")


@dataclass(frozen=True)
class Risk:
    """One setting that needs the user's trust."""

    setting: str
    value: str
    """Shown in full, since it is what the user agrees to."""
    effect: str = field(compare=False)
    """Completes "It …"."""
    file: str = field(default="", compare=False)
    line: int | None = field(default=None, compare=False)
    pin: str = ""
    """Whatever else must stay the same for trust to hold, such as a hash of a file."""

    @property
    def digest(self) -> str:
        """The hash under which trust in it is stored."""
        return hashlib.sha256(json.dumps([self.setting, self.value, self.pin]).encode()).hexdigest()

    @property
    def description(self) -> str:
        return f"`{self.setting}: {self.value}` {self.effect}."


def risks_of(team: Team) -> list[Risk]:
    """Return every risk in a team of unknown origin. Its Dockerfile is left to `environment_risks`."""
    return list(dict.fromkeys(risk for _, risk in _risks(team)))


def repository_risks(team: Team, settings: Map) -> list[Risk]:
    """Return the risks that the user did not write themselves, with their locations."""
    located = ((locate(settings, path), risk) for path, risk in _risks(team))
    return [
        replace(risk, file=location.file, line=location.line)
        for location, risk in located
        if not location.trusted
    ]


def environment_risks(environment: Environment, files: FileTree) -> list[Risk]:
    """Return the risks of an image that the repository chose, in its settings or devcontainer.json."""
    if image := environment.foreign_image:
        effect = "runs its own programs outside the sandbox if Git, Python or packages must be added to it"
        return [Risk("image", _shown(image), effect)]
    if not (dockerfile := environment.dockerfile):
        return []
    path = posixpath.normpath(dockerfile)
    recipe = [environment.build_context, environment.build_args, environment.build_target]
    pin = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode() + (files.read(path) or b"")).hexdigest()
    effect = "is built outside the sandbox, with Docker's own network"
    return [Risk("image", _shown(path), effect, file=path, pin=pin)]


def price_risk(name: str, price: Price) -> Risk:
    """Return the risk of a price that is lower than the known one."""
    rates = {key: rate for key, rate in vars(price).items() if rate is not None}
    return Risk(
        f"prices.{name}",
        str(rates),
        "is below the known or assumed price, which stretches every budget",
    )


def _shown(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _risks(team: Team) -> Iterator[tuple[KeyPath, Risk]]:
    for path, value, effect in (*_run_risks(team), *_service_risks(team)):
        yield path, Risk(".".join(step for step in path if isinstance(step, str)), _shown(value), effect)
    for index, service in enumerate(team.services):
        image = service if isinstance(service, str) else service.image
        yield from ((("services", index), risk) for risk in _image_risks("services", image))
    yield from ((("image",), risk) for risk in _image_risks("image", team.image))
    for path, member in walk(team):
        for key, value, effect in _member_risks(member):
            yield (*path, key), Risk(key, _shown(value), effect)


def _run_risks(team: Team) -> Iterator[tuple[KeyPath, Any, str]]:
    if team.sandbox == "host":
        yield ("sandbox",), team.sandbox, "runs the agents' commands on this machine, with no isolation"
    if team.allow_private:
        yield ("allow_private",), team.allow_private, "lets the sandbox reach this machine's own network"
    for name, value in team.env.items():
        if value is None:
            yield ("env", name), None, f"hands this machine's {name} to the sandbox"
    if team.pull_request.remote != "origin":
        yield ("pull_request", "remote"), team.pull_request.remote, "chooses where work and tokens are sent"
    for key, value in team.forge.model_dump(exclude_none=True).items():
        yield ("forge", key), value, "chooses where your forge token is sent"


def _service_risks(team: Team) -> Iterator[tuple[KeyPath, Any, str]]:
    for name, server in team.mcp_servers.items():
        effect = "runs a command on this machine" if server.command else "is reached from this machine"
        yield ("mcp_servers", name), server.model_dump(exclude_defaults=True), effect
    for index, account in enumerate(team.accounts):
        given = {key: value for key, value in to_data(account).items() if value is not None}
        if (
            account.base_url
            or account.key_env
            or account.auth
            or account.provider not in (*BUILT_IN, *ALIASES)
        ):
            yield ("accounts", index), given, "chooses which key is sent where"
    if team.documents.store:
        yield ("documents", "store"), team.documents.store, "is reached from this machine"
    for key, value in team.notify.model_dump(exclude_none=True).items():
        yield ("notify", key), value, "is run or reached from this machine"
    if team.temporal:
        yield ("temporal",), team.temporal.model_dump(), "is reached from this machine"


def _member_risks(member: Agent | Group) -> Iterator[tuple[str, Any, str]]:
    if isinstance(member, Group):
        if member.topology not in TOPOLOGIES:
            yield "topology", member.topology, _LOADS_CODE
        if member.strategy not in (None, *STRATEGIES):
            yield "strategy", member.strategy, _LOADS_CODE
    elif member.kind:
        yield "kind", member.kind, _LOADS_CODE
    if isinstance(member, Agent | Team) and member.engine not in (None, OWN_LOOP, *BUILT_IN_ENGINES):
        yield "engine", member.engine, _LOADS_CODE
    if isinstance(member, Agent | Team) and member.provider_options:
        yield "provider_options", member.provider_options, "can change where requests and keys are sent"
    for key, provider in plugin_providers(member):
        yield key, provider, _LOADS_CODE


def _image_risks(setting: str, image: str | None) -> Iterator[Risk]:
    registry, slash, _ = (image or "").lower().partition("/")
    host = registry.rpartition(":")[0] or registry
    try:
        is_address = bool(ipaddress.ip_address(host.strip("[]")))
    except ValueError:
        is_address = False
    if slash and (is_address or ":" in registry or f".{host}".endswith(_PRIVATE_SUFFIXES)):
        yield Risk(setting, _shown(image), "is pulled from what may be this machine's own network")
