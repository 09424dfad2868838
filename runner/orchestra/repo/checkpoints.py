"""A run's commits, in a bare repository that borrows the user's objects. Nothing is checked out."""

import hashlib
import io
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Literal

from orchestra.core.atomic import write_atomically
from orchestra.core.errors import RunFailed
from orchestra.core.files import FileChange
from orchestra.core.home import OrchestraHome
from orchestra.core.locks import locked
from orchestra.repo import lfs, packs
from orchestra.repo.git import NETWORK_TIMEOUT, Git, GitError, lines
from orchestra.repo.pins import pin_of
from orchestra.repo.repository import FALLBACK_EMAIL, FALLBACK_NAME, Repository
from orchestra.repo.trees import CommitTree, TreeEntry

_KINDS: dict[str, Literal["added", "modified", "deleted"]] = {"A": "added", "D": "deleted"}
_DIFF = ("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv")
# Every Git command opens every pack, so a long run would slow down unless they were joined.
_PACKS_BEFORE_JOINING = 32
_OBJECTS_WORTH_A_PACK = 100
_DISK_TROUBLE = re.compile("No space left|quota exceeded|Read-only file|Permission denied|File too large")
_write = partial(write_atomically, private=True)


class BranchUnavailable(RunFailed):
    """The branch is checked out, or holds commits that the run's commit lacks."""


@dataclass(frozen=True)
class Merge:
    commit: str
    conflicts: tuple[str, ...] = ()
    """Paths that Git could not merge. Where lines clash, the commit holds them with conflict markers."""


class CheckpointRepo:
    """The bare repository that holds one run's commits."""

    def __init__(self, repository: Repository, home: OrchestraHome, run_id: str, base: str) -> None:
        """Create the run's repository, or open the one that is there. `base` is a full commit id."""
        self.repository = repository
        self.base = base
        self.folder = home.checkpoint_repo(run_id)
        self.algorithm = "sha256" if len(base) == 64 else "sha1"
        self.git = Git(self.folder, sealed=True).with_env(
            **{f"GIT_{role}_NAME": FALLBACK_NAME for role in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{role}_EMAIL": FALLBACK_EMAIL for role in ("AUTHOR", "COMMITTER")},
        )
        # This repository has no refs, so an answer about a commit never changes.
        self._ask = lru_cache(8)(self.git.__call__)
        self._files = lru_cache(2)(partial(CommitTree, self.git))
        self._trees: dict[str, str] = {}
        self._edits: dict[str, tuple[str, dict[str, TreeEntry | None]]] = {}
        """For the commit that was last compared with another: that other one, and how they differ."""
        self._made_from: dict[str, str] = {}
        """For each commit by the user, the checkpoint that has its files."""
        self._just_landed: set[str] = set()
        self._receiving = threading.Lock()
        self._small_packs: list[str] = []
        self._tags: dict[str, str] | None = None
        is_new, pin = not (self.folder / "HEAD").exists(), pin_of(run_id)
        if is_new or repository.refs(pin).get(pin) != base:
            repository.git("update-ref", pin, base)
        if is_new:
            self._create()
        _write(self.folder / "objects/info/alternates", lines(str(repository.git_dir / "objects")))
        self._follow_shallow_boundary()
        if repository.is_partial:
            self._complete(base)

    @staticmethod
    def remove(repository: Repository | None, home: OrchestraHome, run_id: str) -> None:
        """Forget a run's checkpoints. Its branch stays. Without a repository, only our folder goes."""
        shutil.rmtree(home.checkpoint_repo(run_id), ignore_errors=True)
        if repository:
            repository.delete_ref(pin_of(run_id))

    def _create(self) -> None:
        """Write an empty bare repository, as gitrepository-layout(5) describes it. HEAD comes last."""
        for name in ("objects/pack", "refs"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        config = ["[core]", "repositoryformatversion = 1", "bare = true"]
        _write(self.folder / "config", lines(*config, "[extensions]", f"objectformat = {self.algorithm}"))
        _write(self.folder / "HEAD", lines("ref: refs/heads/main"))

    def _complete(self, commit: str) -> None:
        """Fetch what a partial clone lacks of one commit. Only the user's repository knows where from."""
        git = self.repository.git_for_remote("origin", self.repository.login)
        with open(os.devnull, "wb") as nowhere:
            revisions = lines(f"--shallow {commit}", commit)
            options = ("-q", "--revs", "--stdout", "--window=0")
            git("pack-objects", *options, stdin=revisions, stdout=nowhere, timeout=NETWORK_TIMEOUT)

    def _follow_shallow_boundary(self) -> None:
        shallow = self.repository.git_dir / "shallow"
        if shallow.exists():
            _write(self.folder / "shallow", shallow.read_bytes())
        else:
            (self.folder / "shallow").unlink(missing_ok=True)

    def receive(self, pack: bytes, tree: str, parent: str) -> str:
        """Make a checkpoint of a sandbox's pack of new trees and files. Raises `packs.BadPack`."""
        if not re.fullmatch(f"[0-9a-f]{{{len(self.base)}}}", tree):
            raise packs.BadPack("it names no tree.")
        who = f"{FALLBACK_NAME} <{FALLBACK_EMAIL}> {int(time.time())} +0000"
        commit = f"tree {tree}\nparent {parent}\nauthor {who}\ncommitter {who}\n\nCheckpoint\n".encode()
        whole = packs.with_commit(pack, commit, self.algorithm)
        with self._receiving:
            try:
                # --strict also refuses an object that refers to one which is missing, or of the wrong type.
                name = self.git("index-pack", "--stdin", "--strict", stdin=whole).text.split()[1]
            except GitError as error:
                for leftover in self.folder.glob("objects/pack/tmp_pack_*"):
                    leftover.unlink(missing_ok=True)
                if _DISK_TROUBLE.search(error.reason):
                    raise
                raise packs.BadPack(error.reason) from None
            self._small_packs.append(f"pack-{name}")
            if len(self._small_packs) >= _PACKS_BEFORE_JOINING:
                self._join_packs()
        checkpoint = hashlib.new(self.algorithm, b"commit %d\0%b" % (len(commit), commit)).hexdigest()
        self._trees[checkpoint] = tree
        return checkpoint

    def _join_packs(self) -> None:
        folder = self.folder / "objects/pack"
        names, self._small_packs = set(self._small_packs), []
        listing = lines(*(f"{name}.pack" for name in names))
        joined = self.git("pack-objects", "-q", "--stdin-packs", str(folder / "pack"), stdin=listing).text
        for name in names - {f"pack-{joined}"}:
            for suffix in ("idx", "pack", "rev"):
                (folder / f"{name}.{suffix}").unlink(missing_ok=True)

    @contextmanager
    def pack(self, wanted: Iterable[str], known: Iterable[str] = ()) -> Iterator[IO[bytes]]:
        """Yield a temporary pack file of the objects that `wanted` reaches and `known` does not."""
        boundary = [f"--shallow {self.base}"] if self.repository.is_partial else []
        with pack_of(self.git, [*boundary, *wanted, *(f"^{commit}" for commit in known)]) as file:
            yield file

    def shallow(self) -> list[str]:
        """Return the commits whose parents `pack` leaves out.

        A partial clone lacks the files of older ones.
        """
        path = self.folder / "shallow"
        cut = path.read_text().split() if path.exists() else []
        return [*cut, self.base] if self.repository.is_partial else cut

    def tags(self) -> dict[str, str]:
        """Return the tags among the base's ancestors, from which many builds take their version."""
        # Read once, so that all of a run's sandboxes have the same.
        if self._tags is None:
            relation = "--points-at" if self.repository.is_partial else "--merged"
            self._tags = self.repository.refs(f"{relation}={self.base}", "refs/tags/")
        return self._tags

    def visible_past(self) -> object:
        """Return the base's tags and shallow boundary, which its id does not fix but which a setup may use."""
        return [self.tags(), [] if self.repository.is_partial else sorted(self.shallow())]

    def large_file(self, name: str) -> Path | None:
        """Return where the host has an LFS object."""
        places = (lfs.object_path(folder, name) for folder in (self.folder, self.repository.git_dir))
        return next(filter(Path.exists, places), None)

    def keep_large_file(self, data: bytes) -> None:
        _write(lfs.object_path(self.folder, hashlib.sha256(data).hexdigest()), data)

    def has(self, commit: str) -> bool:
        return self.git("cat-file", "-e", "--", f"{commit}^{{commit}}", ok=(0, 1, 128)).status == 0

    def tree(self, commit: str) -> str:
        if commit not in self._trees:
            self._trees[commit] = self.git(
                "rev-parse", "--verify", "--end-of-options", f"{commit}^{{tree}}"
            ).text
        return self._trees[commit]

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.git("merge-base", "--is-ancestor", "--", older, newer, ok=(0, 1)).status == 0

    def files(self, commit: str) -> CommitTree:
        files = self._files(commit)
        if compared := self._edits.get(commit):
            files.derive_from(self._files(compared[0]), compared[1])
        return files

    def changes(self, old: str, new: str) -> list[FileChange]:
        """Return the files that differ between two commits. A rename is a deletion and an addition."""
        fields = self._ask(*_DIFF, "-z", "--raw", "--numstat", "--end-of-options", old, new).fields
        split = len(fields) // 3 * 2
        changes = []
        edits: dict[str, TreeEntry | None] = {}
        for raw, counts in zip(fields[:split:2], fields[split:], strict=True):
            added, removed, path = counts.split("\t", 2)
            _, mode, _, blob, status = raw.split()
            kind = _KINDS.get(status, "modified")
            edits[path] = None if kind == "deleted" else TreeEntry(mode, blob)
            if added == "-":
                changes.append(FileChange(path, kind, binary=True))
            else:
                changes.append(FileChange(path, kind, int(added), int(removed)))
        self._edits = {new: (old, edits)}
        return changes

    def patch(self, old: str, new: str, *, binary: bool = True) -> bytes:
        """Return the diff in a form for `git apply`. Without `binary`, binary files are only named."""
        return self.git(*_DIFF, "--binary" if binary else "--patch", "--end-of-options", old, new).data

    def commit(self, tree_of: str, parents: Sequence[str], message: str, *, sign: bool = True) -> str:
        """Return a commit by the user, signed if their Git settings ask for that and `sign` allows it."""
        signed = sign and self.repository.setting("commit.gpgSign", "bool") == "true"
        options = ["--gpg-sign" if signed else "--no-gpg-sign", *_parent_options(parents)]
        text = message.replace("\0", "").strip() + "\n"
        tree = self.tree(tree_of)
        commit = self.repository.commit_tree(*options, tree, message=text, objects=self.folder / "objects")
        self._trees[commit], self._made_from[commit] = tree, tree_of
        return commit

    def store(self, files: Mapping[str, bytes]) -> str:
        """Return a tree of just these files, for `commit`."""
        return self._edited_tree(None, self._stored(files))

    def keep_bytes(self, data: bytes, after: str | None = None) -> str:
        """Return a commit that holds only `data`. Its id depends on nothing else but its parent, `after`."""
        blob = self.git("hash-object", "-w", "--stdin", stdin=data).text
        tree = self.git("mktree", stdin=lines(f"100644 blob {blob}\tdata")).text
        undated = self.git.with_env(GIT_AUTHOR_DATE="@0 +0000", GIT_COMMITTER_DATE="@0 +0000")
        return undated("commit-tree", "-m", "Keep a file", *(("-p", after) if after else ()), tree).text

    def kept_bytes(self, commit: str) -> bytes:
        """Return the data in a commit that `keep_bytes` made."""
        return self.git("cat-file", "blob", "--end-of-options", f"{commit}:data").data

    def kept_series(self, last: str) -> list[bytes]:
        """Return the data in a commit that `keep_bytes` made and in all those before it, oldest first."""
        commits = self.git("rev-list", "--reverse", "--end-of-options", last).text.split()
        wanted = lines(*(f"{commit}:data" for commit in commits))
        output = io.BytesIO(self.git("cat-file", "--batch=%(objectsize)", stdin=wanted).data)
        return [output.read(int(size) + 1)[:-1] for size in iter(output.readline, b"")]

    def _stored(self, files: Mapping[str, bytes]) -> dict[str, TreeEntry]:
        blobs = {path: self.git("hash-object", "-w", "--stdin", stdin=data) for path, data in files.items()}
        return {path: TreeEntry("100644", blob.text) for path, blob in blobs.items()}

    def with_files_from(
        self, commit: str, other: str, paths: Iterable[str], written: Mapping[str, bytes] | None = None
    ) -> str:
        """Return a child of `commit` with `paths` as in `other` (deleted, where it lacks them), and `written`
        as given.
        """
        theirs = self.files(other).entries
        ours = self.files(commit).entries if written else {}
        # A file that is rewritten stays executable.
        edits = {
            path: TreeEntry("100755", entry.id) if path in ours and ours[path].mode == "100755" else entry
            for path, entry in self._stored(written or {}).items()
        }
        tree = self._edited_tree(commit, {path: theirs.get(path) for path in paths} | edits)
        return self._plain_commit(tree, [commit], f"Take files from {other}")

    def _edited_tree(self, start: str | None, edits: Mapping[str, TreeEntry | None]) -> str:
        gone = TreeEntry("0", "0" * len(self.base))
        listing = "".join(f"{(e or gone).mode} {(e or gone).id}\t{path}\0" for path, e in edits.items())
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            git = self.git.with_env(GIT_INDEX_FILE=f"{folder}/index")
            git("read-tree", self.tree(start) if start else "--empty")
            git("update-index", "-z", "--index-info", stdin=os.fsencode(listing))
            return git("write-tree").text

    def merge(self, ours: str, theirs: str) -> Merge:
        """Merge two commits, and return the result with any conflicts."""
        if self.is_ancestor(theirs, ours):
            return Merge(ours)
        if self.is_ancestor(ours, theirs):
            return Merge(theirs)
        options = ("--write-tree", "-z", "--name-only", "--no-messages")
        result = self.git("merge-tree", *options, "--", ours, theirs, ok=(0, 1, 129))
        if result.status == 129:
            raise RunFailed("Merging needs Git 2.38 or newer: upgrade Git, then resume the run.")
        tree, *conflicts = result.fields
        return Merge(self._plain_commit(tree, [ours, theirs], "Merge"), tuple(filter(None, conflicts)))

    def _plain_commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        return self.git("commit-tree", *_parent_options(parents), "-m", message, tree).text

    def copy_in(self, commit: str, source: "CheckpointRepo | None" = None) -> None:
        """Keep a commit of the user's repository, or of another run, whatever becomes of it there."""
        self._follow_shallow_boundary()
        if source:
            _copy_large_files(source.folder, self.folder)
        git = source.git if source else self.repository.git
        with pack_of(git, [commit, f"^{self.base}"]) as file, self._receiving:
            self.git("index-pack", "--stdin", "--strict", stdin=file)

    def copy_out(self, commit: str, ref: str) -> None:
        """Set a ref under refs/orchestra/ of the user's repository, whatever it held."""
        if not ref.startswith("refs/orchestra/"):
            raise ValueError(f"{ref} is not ours to overwrite")
        self.send([commit], [self.base])
        self.repository.git("update-ref", "--", ref, commit)

    def land(self, commit: str, branch: str) -> None:
        """Create or fast-forward a branch in the user's repository. Raises `BranchUnavailable`."""
        ref = f"refs/heads/{branch}"
        with locked(self.folder / "landing.lock"):
            old = self.repository.find(ref)
            if old == commit:
                return
            if self.repository.checked_out(branch):
                raise BranchUnavailable(f"`{branch}` is checked out. Switch to another branch, then resume.")
            if old and not self.is_ancestor(old, commit):
                raise BranchUnavailable(f"`{branch}` has commits that the run lacks. Rename it, then resume.")
            # The run's record is saved next and needs the checkpoint, so one pack serves both.
            wanted = {commit, self._made_from.get(commit, commit)}
            self.send(wanted, [self.base])
            self.repository.git("update-ref", "-m", "orchestra", "--", ref, commit, old or "")
            self._just_landed = wanted

    def send(self, wanted: Iterable[str], known: Iterable[str]) -> None:
        """Give the user's repository these commits. Only a ref keeps them there."""
        landed, self._just_landed = self._just_landed, set()
        if not (missing := [commit for commit in wanted if commit not in landed]):
            return
        with self.pack(missing, known) as file:
            few = int.from_bytes(os.pread(file.fileno(), 4, 8)) < _OBJECTS_WORTH_A_PACK
            self.repository.git(*(("unpack-objects", "-q") if few else ("index-pack", "--stdin")), stdin=file)
        _copy_large_files(self.folder, self.repository.git_dir)


@contextmanager
def pack_of(git: Git, revisions: Sequence[str]) -> Iterator[IO[bytes]]:
    """Yield a temporary pack file of the objects that `revisions` select."""
    with tempfile.TemporaryFile(buffering=0) as file:
        git(
            "pack-objects",
            "-q",
            "--revs",
            "--stdout",
            "--delta-base-offset",
            stdin=lines(*revisions),
            stdout=file,
        )
        file.seek(0)
        yield file


def _copy_large_files(source: Path, target: Path) -> None:
    for file in source.glob("lfs/objects/*/*/" + "[0-9a-f]" * 64):
        if not (copy := lfs.object_path(target, file.name)).exists():
            _write(copy, file.read_bytes())


def _parent_options(parents: Sequence[str]) -> list[str]:
    return [part for parent in parents for part in ("-p", parent)]
