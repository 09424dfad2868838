"""The table of forge kinds. Importing this module imports no HTTP client."""

from orchestra.core.errors import UsageError
from orchestra.core.text import suggest
from orchestra.forges import gitea, github, gitlab
from orchestra.forges.kind import ForgeKind

KINDS = {
    kind.name: kind
    for kind in (
        github.KIND,
        gitlab.KIND,
        gitea.KIND,
    )
}


def kind_names() -> list[str]:
    """Return every value that the `forge.kind` setting accepts."""
    return [name for kind in KINDS.values() for name in (kind.name, *kind.aliases)]


def known_kind(name: str) -> ForgeKind:
    """Return the kind with this name or alias, in any case. Raises `UsageError` if there is none."""
    name = name.lower()
    for kind in KINDS.values():
        if name in (kind.name, *kind.aliases):
            return kind
    raise UsageError(f"There is no forge kind `{name}`. {suggest(name, kind_names())}")
