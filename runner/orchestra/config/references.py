"""Replaces each `ref` by the definition that it names."""

from orchestra.config.layers import override
from orchestra.config.library import Library, LibraryEntry
from orchestra.config.located import Findings, Location, Map, Seq
from orchestra.config.schema import is_group
from orchestra.core.errors import UsageError
from orchestra.core.text import nearest, suggest

MAX_MEMBERS = 500
MAX_NESTING = 12


class ReferenceExpander:
    """Expands the references in one team. `within` is the chain of definitions being expanded."""

    def __init__(self, library: Library, findings: Findings) -> None:
        self._library = library
        self._findings = findings
        self._members = 0
        self.servers = Map(Location(""))
        """The MCP servers that other tools' agent files brought with them."""
        self.other_tools_files: set[str] = set()

    def group(self, group: Map, within: tuple[LibraryEntry, ...] = (), depth: int = 0) -> Map:
        """Return a group with each member expanded and given an id."""
        members = group.get("agents")
        if not isinstance(members, Seq):
            return group
        expanded = Seq()
        taken = {str(member["id"]) for member in members if isinstance(member, Map) and "id" in member}
        for written, location in zip(members, members.places, strict=True):
            member = self.member(written, within, depth + 1) if isinstance(written, Map) else written
            if isinstance(member, Map) and written.get("id") is None:
                _assign_id(member, taken, location)
            expanded.put(member, location)
        result = group.without()
        result["agents"] = expanded
        return result

    def member(self, member: Map, within: tuple[LibraryEntry, ...] = (), depth: int = 0) -> Map:
        """Return a member with its own keys laid over the definition that it refers to."""
        self._members += 1
        if self._members > MAX_MEMBERS or depth > MAX_NESTING:
            cause = f"The team has over {MAX_MEMBERS} members, or is nested over {MAX_NESTING} deep."
            raise UsageError(*self._findings.problems, member.location.problem(cause, "Make it smaller."))
        result = self.group(member.without("ref"), within, depth)
        if isinstance(result.get("team"), Map):
            result["team"] = self.group(result["team"], within, depth)
        if member.get("ref") is None:
            return result
        return override(result, self._definition(member, within, depth))

    def expand(self, entry: LibraryEntry, within: tuple[LibraryEntry, ...] = (), depth: int = 0) -> Map:
        """Return a library entry's settings, expanded."""
        settings = self._library.read(entry, self._findings)
        if entry.path.lower().endswith(".md"):
            self.other_tools_files.add(entry.path)
            self.servers = override(settings.pop("mcp_servers", self.servers), self.servers)
        return self.member(settings, (*within, entry), depth)

    def _definition(self, member: Map, within: tuple[LibraryEntry, ...], depth: int) -> Map:
        id, location = str(member["ref"]), member.places["ref"]
        definition = Map(location)
        candidates = self._library.candidates(id)
        entry = next(candidates, None)
        if entry and within[-1:] == (entry,):
            # A definition that replaces another of the same id may refer to that other one.
            entry = next(candidates, entry)
        if entry in within:
            chain = " → ".join([*(link.id for link in within[within.index(entry) :]), id])
            self._findings.error(
                location, f"These refer to each other in a circle: {chain}.", "Remove one `ref`."
            )
        elif entry:
            definition = self.expand(entry, within, depth + 1)
        else:
            self._undefined(member, id, location)
        definition.put("id", id, location)
        return definition

    def _undefined(self, member: Map, id: str, location: Location) -> None:
        """Report a reference to no definition, unless the keys beside it define the agent."""
        known = self._library.ids()
        if member.keys() <= {"ref", "id"}:
            self._findings.error(location, f"No agent or workflow is called `{id}`.", suggest(id, known))
        elif "instruction" not in member and (meant := nearest(id, known)):
            self._findings.warn(
                location, f"`{id}` is defined only here, with no instruction. Is it `{meant}`?"
            )


def _assign_id(member: Map, taken: set[str], location: Location) -> None:
    """Give a member a unique id, since a group needs none and one definition may appear twice in a list."""
    base = member.get("id") or (member.get("topology") or "team" if is_group(member) else None)
    if base is not None:
        ids = (str(base) if number == 1 else f"{base}-{number}" for number in range(1, MAX_MEMBERS + 2))
        member.put("id", next(id for id in ids if id not in taken), member.places.get("id", location))
        taken.add(member["id"])
