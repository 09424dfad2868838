"""Raises the flags that need only the diff: protected paths, secrets, stray files, binaries and size."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial

from orchestra.config.formats.agents_md import read_agents_md
from orchestra.config.located import Findings, Location
from orchestra.core.errors import UsageError
from orchestra.core.files import FileChange, FileTree
from orchestra.core.proof import TEAM_SETTINGS, Flag
from orchestra.core.secrets import Redactor
from orchestra.core.text import count, inert
from orchestra.proof.feedback import listed
from orchestra.proof.paths import is_lock_file, is_test_file
from orchestra.proof.secret_scan import find_secrets, hide_secrets
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.committed import is_committed

LARGE_FILES = 100
LARGE_LINES = 2_000
_TAUTOLOGY = re.compile(
    r"^[ \t]*(?:assert (?:True|1)\b *(?:$|[,#]|or\b)|assert .* or True\b|self\.assertTrue\(True\)"
    r"|assert!\(true\)|expect\(true\)\.toBe(?:\(true\)|Truthy))",
    re.M,
)
_SCRATCH = re.compile(
    r"\.(?:orig|rej|bak)$|(?:^|/)nohup\.out$|(?<=[^/])~$|(?:^|/)(?:\.[^/]+\.sw[a-p]|#[^/]+#|\.#[^/]+)$", re.I
)
_TEST_DATA = re.compile(
    r"(?:^|/)(?:test[-_]?data|(?:test[-_]?)?fixtures?|__fixtures__|goldens?|(?:__\w*)?snapshots(?:__)?"
    r"|(?:tests?|specs?|__tests__)/(?:.*/)?(?:data|resources|files|assets|samples|cases))/",
    re.I,
)
_PICTURE = re.compile(r"\.(?:png|jpe?g|gif|webp|avif|ico|icns|bmp|tiff?|svg)$", re.I)
_FONT = re.compile(r"\.(?:woff2?|[ot]tf|eot)$", re.I)
_MEDIA_FOLDER = re.compile(
    r"(?:^|/)(?:_?images?|imgs?|pictures|photos|icons|logos|screenshots|figures|fonts|assets|media|_?static"
    r"|public|docs?|(?:drawable|mipmap)[\w-]*|[^/]+\.xcassets)/",
    re.I,
)
_PROGRAM = re.compile(r"(?:\.(?:exe|dll|so|dylib|o|a|out|class|pyc)|(?:^|/)[^./]+)$", re.I)


def inspect_change(
    checkpoints: CheckpointRepo, base: str, commit: str, protected: Sequence[str], redactor: Redactor
) -> list[Flag]:
    """Return the flags for the change from `base` to `commit`. It calls Git, so run it in a thread."""
    old, new = checkpoints.files(base), checkpoints.files(commit)
    redactor = redactor.sparing(partial(is_committed, checkpoints.git, base))
    changes = checkpoints.changes(base, commit)
    before = {old.entries[change.path].id for change in changes if change.kind == "deleted"}
    after = {new.entries[change.path].id for change in changes if change.kind == "added"}
    moved = before & after
    edits = [
        change
        for change in changes
        if (new.entries.get(change.path) or old.entries[change.path]).id not in moved
    ]
    flags = [
        *_protected(changes, old, new, protected),
        *_secrets(edits, old, new, redactor),
        *_tautologies(edits, old, new),
        *_stray_files(edits, old),
        *_binaries(edits, old),
        *_bulk([change for change in edits if not is_lock_file(change.path)]),
    ]
    return [Flag(flag.kind, inert(hide_secrets(flag.detail, redactor))) for flag in flags]


def _text(tree: FileTree, path: str) -> str:
    return (tree.read(path) or b"").decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _protected(
    changes: Sequence[FileChange], old: FileTree, new: FileTree, patterns: Sequence[str]
) -> Iterator[Flag]:
    paths = [change.path for change in changes if any(matches(change.path, pattern) for pattern in patterns)]
    if TEAM_SETTINGS in patterns:
        # Whatever the list of changes says: the file may be a link to one that changed.
        names = {path for tree in (old, new) for path in tree.paths() if path.lower() == "agents.md"}
        if any(_team(_text(old, name)) != _team(_text(new, name)) for name in names):
            paths.append("the team settings in AGENTS.md")
    if paths:
        yield Flag("protected_path", f"The change touches {listed(paths)}.")


def matches(path: str, pattern: str) -> bool:
    """Return whether a protected pattern covers the path.

    Patterns are as in .gitignore, but match in any letter case, as some file systems do. A `*` also crosses
    folders.
    """
    pattern, parts = pattern.lower().removeprefix("./").rstrip("/"), path.lower().split("/")
    if "/" not in pattern:
        return any(fnmatchcase(part, pattern) for part in parts)
    pattern, path = pattern.lstrip("/"), path.lower()
    # A link in place of a parent folder would bring other files to the protected path.
    if pattern.startswith(f"{path}/"):
        return True
    spellings = {pattern, pattern.replace("**/", "")}
    return any(fnmatchcase(path, spelling) or fnmatchcase(path, f"{spelling}/*") for spelling in spellings)


def _team(text: str) -> object:
    findings = Findings()
    try:
        settings = read_agents_md(text, Location("AGENTS.md"), findings).settings
    except UsageError:
        return text
    return text if findings.problems else settings


def _secrets(edits: Sequence[FileChange], old: FileTree, new: FileTree, redactor: Redactor) -> Iterator[Flag]:
    found = [
        (change.path, finding)
        for change in edits
        if change.kind != "deleted"
        for finding in find_secrets(f"{_text(new, change.path)}\n{change.path}", redactor)
    ]
    if not found:
        return
    there_before = {
        finding.text
        for change in edits
        if change.kind != "added"
        for finding in find_secrets(f"{_text(old, change.path)}\n{change.path}", redactor)
    }
    places = {
        f"{path}:{secret.line} ({secret.kind})" for path, secret in found if secret.text not in there_before
    }
    if places:
        yield Flag("secret", f"The change adds a secret at {listed(places)}.")


def _tautologies(edits: Sequence[FileChange], old: FileTree, new: FileTree) -> Iterator[Flag]:
    paths = [
        change.path
        for change in edits
        if change.kind == "modified" and change.removed_lines and is_test_file(change.path)
        if len(_TAUTOLOGY.findall(_text(new, change.path))) > len(_TAUTOLOGY.findall(_text(old, change.path)))
    ]
    if paths:
        yield Flag("tests_weakened", f"An assertion can no longer fail, in {listed(paths)}.")


def _stray_files(edits: Sequence[FileChange], old: FileTree) -> Iterator[Flag]:
    added = [change.path for change in edits if change.kind == "added" and _SCRATCH.search(change.path)]
    if paths := _unlike_the_base([path for path in added if not _TEST_DATA.search(path)], old):
        yield Flag("stray_files", f"The change adds {count(len(paths), 'scratch file')}: {listed(paths)}.")


def _binaries(edits: Sequence[FileChange], old: FileTree) -> Iterator[Flag]:
    added = [
        change.path
        for change in edits
        if change.binary and change.kind == "added" and not is_lock_file(change.path)
        if not (_is_media(change.path) and _MEDIA_FOLDER.search(change.path))
    ]
    usual = {path for path in added if _is_media(path) or _is_test_data(path)}
    new_data = [path for path in usual if not _TEST_DATA.search(path)]
    if paths := [*(path for path in added if path not in usual), *_unlike_the_base(new_data, old)]:
        yield Flag("binary", f"The change adds {count(len(paths), 'binary file')}: {listed(paths)}.")


def _is_media(path: str) -> bool:
    return bool(_PICTURE.search(path) or _FONT.search(path))


def _is_test_data(path: str) -> bool:
    return bool(_TEST_DATA.search(path) or is_test_file(path)) and not _PROGRAM.search(path)


def _unlike_the_base(paths: Sequence[str], old: FileTree) -> list[str]:
    """Return the paths whose folder holds no file of the same kind on the base."""
    folders = {posixpath.dirname(path) for path in paths}
    known = (
        {_folder_and_kind(path) for path in old.paths() if posixpath.dirname(path) in folders}
        if paths
        else ()
    )
    return [path for path in paths if _folder_and_kind(path) not in known]


def _folder_and_kind(path: str) -> tuple[str, str]:
    folder, name = posixpath.split(path.lower())
    if _is_media(name):
        return folder, "picture" if _PICTURE.search(name) else "font"
    return folder, "~" if name.endswith("~") else name.rpartition(".")[2]


def _bulk(edits: Sequence[FileChange]) -> Iterator[Flag]:
    lines = sum(change.added_lines + change.removed_lines for change in edits)
    if lines > LARGE_LINES or len(edits) > LARGE_FILES:
        yield Flag("large_change", f"The change has {count(lines, 'line')} in {count(len(edits), 'file')}.")
