"""Reads the settings that come from the user alone, never from a repository or a run's record."""

from collections.abc import Mapping
from typing import Any

from orchestra.config.layers import as_layer, flag_settings, read_bytes, read_document
from orchestra.config.located import Findings, Location, Map
from orchestra.config.schema import USER_ONLY, Team
from orchestra.config.validation import validate
from orchestra.core.home import OrchestraHome

_READ = (*USER_ONLY, "accounts", "prices")


def user_settings(home: OrchestraHome, *more: str) -> Team:
    """Read the user's personal settings, accounts, prices and the keys in `more`.

    All else has its default.
    """
    path, findings = home.config_file, Findings()
    if not path.exists():
        return Team()
    settings = read_document(read_bytes(path), Location(str(path), trusted=True), findings).settings
    if settings is None:
        return Team()
    layer = as_layer(settings, findings)
    unread = (key for key in layer if key not in (*_READ, *more) or layer[key] is None)
    return _valid(layer.without(*unread), findings)


def from_flags(flags: Mapping[str, Any]) -> Team:
    """Validate flags as settings, with the same errors as on `orchestra run`."""
    return _valid(flag_settings(flags), Findings())


def _valid(settings: Map, findings: Findings) -> Team:
    team, _ = validate(settings, findings)
    findings.raise_problems()
    return team
