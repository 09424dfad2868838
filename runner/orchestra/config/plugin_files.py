"""Works out the files that installing a Claude Code plugin writes, and checks its agents and skills."""

import json
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from orchestra.config.definitions import Overlay
from orchestra.config.formats.other_tools import fields_and_body
from orchestra.config.installed_plugins import MANIFEST, PLUGINS
from orchestra.config.library import NoFiles
from orchestra.config.located import Location, decode
from orchestra.config.marketplace import PLUGIN_NAME, TELL_AUTHOR, Plugin, RepositoryCommit, shown
from orchestra.config.packs import check_definitions
from orchestra.config.plugin_layout import MAX_AGENTS, OTHER_PATHS, is_skill_file, read_layout
from orchestra.config.skills import MAX_SKILLS, read_skill
from orchestra.core.errors import Problem, UsageError
from orchestra.repo.export import is_within, require_portable

MAX_FILES = 5_000
MAX_BYTES = 50 * 2**20
_GIT_SETTINGS = (".gitignore", ".gitattributes", ".gitmodules")
# These are for whoever develops the plugin, and a run would take them as guidance.
_GUIDANCE = ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "GEMINI.md")
_VARIABLE = re.compile(r"\$(?:\{(CLAUDE_[A-Z_]+)\}|(CLAUDE_[A-Z_]+)\b)")
_INLINE_COMMAND = re.compile(r"(?:^|\s)!`[^`\n]+`|^```!", re.M)
_IGNORED_KEYS = {"hooks": "hooks", "mcpservers": "MCP servers", "mcp-servers": "MCP servers"}


@dataclass
class PluginFiles:
    """A plugin as it will be installed. Paths start from its folder."""

    contents: dict[str, bytes] = field(default_factory=dict)
    executable: set[str] = field(default_factory=set)
    agents: list[str] = field(default_factory=list)
    """Their ids."""
    skills: list[str] = field(default_factory=list)
    """Their names."""
    left_out: list[str] = field(default_factory=list)


def plugin_files(plugin: Plugin, checkout: RepositoryCommit, folder: str) -> PluginFiles:
    """Return what to install of the plugin in this folder of a commit. Raises `UsageError`."""
    if not PLUGIN_NAME.fullmatch(plugin.name):
        remedy = f"A name has up to 64 letters, digits, dots, hyphens and underscores. {TELL_AUTHOR}"
        raise UsageError(plugin.entry.location.problem(f"`{plugin.name}` cannot name a plugin.", remedy))
    return _Builder(plugin, checkout, folder).build()


class _Builder:
    def __init__(self, plugin: Plugin, checkout: RepositoryCommit, folder: str) -> None:
        self._plugin = plugin
        self._tree = checkout.tree
        self._folder = folder
        self._root = f"{PLUGINS}/{plugin.name}"
        self._layout = read_layout(plugin, checkout, folder)
        self._result = PluginFiles(left_out=self._layout.left_out)
        self._skill_folders = {posixpath.dirname(path) for path in self._layout.skills}
        self._other_skills = {
            posixpath.dirname(path) for path in self._layout.listing.files if is_skill_file(path)
        } - {""}
        self._taken: dict[str, str] = {}

    def build(self) -> PluginFiles:
        layout, result = self._layout, self._result
        self._limit(len(layout.skills), MAX_SKILLS, "skills")
        self._limit(len(layout.agents), MAX_AGENTS, "agents")
        self._copy()
        agents = {path: result.contents.pop(path) for path in layout.agents}
        # A run takes each Markdown file directly in agents/ as an agent.
        for path in [path for path in result.contents if re.fullmatch(r"agents/[^/]+\.(?i:md)", path)]:
            del result.contents[path]
        for path, data in agents.items():
            self._add_agent(path, data)
        skills = [path for path in layout.skills if self._add_skill(path)]
        if not (result.agents or result.skills):
            rest = f" It has only: {'; '.join(result.left_out)}." if result.left_out else ""
            raise UsageError(f"`{self._plugin.name}` has no agent or skill to install.{rest}")
        if any(path.startswith("bin/") for path in result.contents):
            result.left_out.append("adding bin/ to PATH")
        manifest = {
            "name": self._plugin.name,
            **{key: shown(value) for key in ("version", "license") if (value := layout.manifest.get(key))},
            "skills": [f"./{posixpath.dirname(path)}" for path in skills],
        }
        result.contents[MANIFEST] = (json.dumps(manifest, indent=2) + "\n").encode()
        result.contents[".gitignore"] = _only(result.contents).encode()
        require_portable(result.contents, self._shown)
        return result

    def _shown(self, path: str) -> str:
        return shown(posixpath.join(self._folder, path))

    def _copy(self) -> None:
        layout, result = self._layout, self._result
        for path, what in layout.listing.unreadable.items():
            is_declared = any(is_within(path, at) or is_within(at, path) for at in layout.declared)
            if self._is_wanted(path) and is_declared and what != "a submodule":
                raise UsageError(Problem(f"This is {what}.", TELL_AUTHOR, self._shown(path)))
            if self._is_wanted(path):
                result.left_out.append(f"{shown(path)}, {what}")
        wanted = {path: real for path, real in layout.listing.files.items() if self._is_wanted(path)}
        self._limit(len(wanted), MAX_FILES, "files")
        require_portable(wanted, self._shown)
        sizes = self._tree.sizes(list(wanted.values()))
        self._limit(sum(sizes[real] for real in wanted.values()), MAX_BYTES, "bytes")
        blobs = self._tree.contents(list(sizes))
        for path, real in wanted.items():
            if blobs[real].startswith(b"version https://git-lfs.") and not self._is_definition(path):
                result.left_out.append(f"{shown(path)}, which is in Git LFS")
                continue
            result.contents[path] = blobs[real]
            if self._tree.entries[real].mode == "100755":
                result.executable.add(path)

    def _limit(self, number: int, limit: int, what: str) -> None:
        if number > limit:
            cause = f"`{self._plugin.name}` has {number:,} {what}, and the limit is {limit:,}."
            raise UsageError(Problem(cause, "Copy the skills that you need into .orchestra/skills/."))

    def _is_definition(self, path: str) -> bool:
        return path in self._layout.agents or path in self._layout.skills

    def _is_wanted(self, path: str) -> bool:
        """Return whether to copy a file. Agents and skills may use any in the plugin, so most are kept."""
        parts = path.split("/")
        folders = {"/".join(parts[:length]) for length in range(1, len(parts))}
        if parts[-1].lower() in _GIT_SETTINGS:
            return False
        if self._is_definition(path) or folders & self._skill_folders:
            return True
        if parts[0] == "workflows" and path.endswith(".md"):
            # Workflow scripts are JavaScript. These are instructions that skills refer to.
            return True
        is_for_others = parts[0].startswith(".") or parts[0] in OTHER_PATHS or path in _GUIDANCE
        return not (is_for_others or folders & self._other_skills)

    def _add_agent(self, path: str, data: bytes) -> None:
        stem = posixpath.basename(path)[:-3].removesuffix(".agent")
        try:
            text = self._with_paths(decode(data, Location(path)), path)
            fields, _ = fields_and_body(text, Location(path))
            if not fields and posixpath.dirname(path) != "agents" and path not in self._layout.declared:
                # Without front matter, a file in a subfolder is something for the agents to read.
                self._result.contents[path] = data
                return
            name = str(fields.get("name") or "").strip()
            destination = f"agents/{name if PLUGIN_NAME.fullmatch(name) else stem}.md"
            texts = {f"{self._root}/{destination}": text}
            [id] = check_definitions(Overlay(NoFiles(), texts), texts) or [""]
            if not id:
                raise UsageError("Its name cannot be an id.")
        except UsageError as error:
            self._result.left_out.append(f"the agent {shown(path)} ({shown(error.problems[0].cause)})")
            return
        self._claim(id, path)
        self._report_ignored(fields, path)
        self._result.contents[destination] = text.encode()
        self._result.agents.append(id)

    def _add_skill(self, path: str) -> bool:
        installed = f"{self._root}/{path}"
        try:
            text = self._with_paths(decode(self._result.contents[path], Location(path)), path)
            fields, body = fields_and_body(text, Location(path))
            self._result.contents[path] = text.encode()
            beside = posixpath.join(posixpath.dirname(path), "agents/openai.yaml")
            for_codex = self._result.contents.get(beside, b"").decode(errors="replace")
            files = Overlay(NoFiles(), {installed: text, f"{self._root}/{beside}": for_codex})
            skill = read_skill(files, installed, self._plugin.name)
        except UsageError as error:
            self._result.left_out.append(f"the skill {shown(path)} ({shown(error.problems[0].cause)})")
            return False
        if skill is None:
            self._result.left_out.append(f"the skill {shown(path)}, which only a person may start")
            return False
        self._claim(skill.name, path)
        self._report_ignored(fields, path)
        if _INLINE_COMMAND.search(body):
            self._result.left_out.append(f"running the !`commands` in {shown(path)} as it loads")
        self._result.skills.append(shown(skill.name))
        return True

    def _claim(self, name: str, path: str) -> None:
        if (other := self._taken.setdefault(name.lower(), path)) != path:
            cause = f"This and {self._shown(other)} are both called `{shown(name)}`."
            raise UsageError(Problem(cause, TELL_AUTHOR, self._shown(path)))

    def _report_ignored(self, keys: Iterable[str], path: str) -> None:
        self._result.left_out += [
            f"the {_IGNORED_KEYS[key]} of {shown(path)}" for key in keys if key in _IGNORED_KEYS
        ]

    def _with_paths(self, text: str, path: str) -> str:
        """Replace Claude Code's variables by paths from the repository's root, where commands start."""
        values = {
            "CLAUDE_PLUGIN_ROOT": self._root,
            "CLAUDE_SKILL_DIR": posixpath.dirname(f"{self._root}/{path}"),
            "CLAUDE_PROJECT_DIR": ".",
            "CLAUDE_PLUGIN_DATA": f"{self._root}/.data",
        }
        return _VARIABLE.sub(lambda match: values.get(match[1] or match[2], match[0]), text)


def _only(paths: Iterable[str]) -> str:
    """Return a .gitignore under which Git sees exactly these files, whatever the project ignores."""
    escaped = (re.sub(r"([*?\[\] ])", r"\\\1", path) for path in sorted([*paths, ".gitignore"]))
    header = "# Commit the plugin's files, and nothing that its scripts leave behind.\n*\n!*/\n"
    return header + "".join(f"!/{path}\n" for path in escaped)
