"""Finds a repository's documents, and indexes them for search by meaning."""

import asyncio
import posixpath
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from orchestra.core.errors import ToolError
from orchestra.core.events import Note
from orchestra.core.notes import ProgressNote
from orchestra.core.secrets import Redactor
from orchestra.core.text import clip, count, suggest
from orchestra.repo.trees import CommitTree
from orchestra.tools.embeddings import Embedder
from orchestra.tools.passages import passages
from orchestra.tools.vector_store import Hit, VectorRow, VectorStore

MAX_DOCUMENT_SIZE = 2 * 2**20
MAX_TOTAL_SIZE = 20 * 2**20
_PASSAGES_PER_SAVE = 128
_TOP = "."
_PROSE = (
    *("*.md", "*.markdown", "*.mdx", "*.rst", "*.adoc", "*.txt", "readme"),
    *("!*requirements*.txt", "!**/requirements/*.txt", "!constraints*.txt", "!cmakelists.txt"),
    *("!**/node_modules/**", "!**/vendor/**"),
)


class Documents:
    """Finds the documents in a commit, using Git on the host."""

    def __init__(self, patterns: Sequence[str], files_at: Callable[[str], CommitTree]) -> None:
        self._patterns = patterns
        self._files_at = files_at

    def find(self, commit: str, category: str = "") -> tuple[CommitTree, list[str]]:
        """Return a commit's files, and the paths of its documents in `category`. Raises `ToolError`."""
        from pathspec import GitIgnoreSpec

        files = self._files_at(commit)
        spec = GitIgnoreSpec.from_lines(self._patterns or _PROSE)
        regular = (path for path, entry in files.entries.items() if entry.mode.startswith("100"))
        paths = [path for path in regular if spec.match_file(path if self._patterns else path.lower())]
        if not paths:
            raise ToolError("This repository has no documents. Use `search` to look through its other files.")
        if not category.strip():
            return files, paths
        wanted = posixpath.normpath(category.strip().strip("/")).lower()
        if chosen := [path for path in paths if f"{_category(path).lower()}/".startswith(f"{wanted}/")]:
            return files, chosen
        raise ToolError(
            f"There is no category `{category}`. {suggest(category, sorted({*map(_category, paths)}))}"
        )

    def categories(self, commit: str) -> Counter[str]:
        """Count the documents in each folder."""
        return Counter(map(_category, self.find(commit)[1]))


class Index:
    """Embeds documents when they are first searched, and finds the passages nearest to a query."""

    def __init__(self, embedder: Embedder, store: VectorStore, redact: Redactor, note: Note) -> None:
        self._note = note
        self._embedder = embedder
        self._store = store
        self._redact = redact
        self._updating = asyncio.Lock()

    async def search(self, files: CommitTree, paths: Sequence[str], query: str, top_k: int, room: int) -> str:
        """Return the `top_k` nearest passages in `paths`, in about `room` characters."""
        sizes = await asyncio.to_thread(files.sizes, paths)
        too_large = [path for path in paths if sizes[path] > MAX_DOCUMENT_SIZE]
        blobs = {
            files.entries[path].id: path for path in reversed(paths) if 0 < sizes[path] <= MAX_DOCUMENT_SIZE
        }
        if sum(sizes[path] for path in blobs.values()) > MAX_TOTAL_SIZE:
            raise ToolError(
                f"These documents hold more than {MAX_TOTAL_SIZE // 2**20} MiB. Give a narrower `category`."
            )
        async with self._updating:
            await self._update(files, blobs)
        [vector] = await self._embedder.embed([self._redact(query)])
        # The pieces of one long line are separate rows, and are shown once.
        hits = await asyncio.to_thread(self._store.nearest, self._embedder.name, blobs, vector, 4 * top_k)
        distinct: dict[object, Hit] = {}
        for hit in hits:
            distinct.setdefault(hit[1:], hit)
        shown = [
            await asyncio.to_thread(self._show, files, blobs[hit.blob], hit, room // top_k)
            for hit in list(distinct.values())[:top_k]
        ]
        if too_large:
            shown.append(f"[Too large to search: {', '.join(too_large[:10])}]")
        return "\n\n".join(shown) or "These documents are empty."

    async def _update(self, files: CommitTree, blobs: Mapping[str, str]) -> None:
        """Embed the documents that the store lacks. Saves as it goes, so that a stopped run loses little."""
        model = self._embedder.name
        missing = sorted(blobs.keys() - await asyncio.to_thread(self._store.known, model, blobs))
        if missing:
            self._note(ProgressNote(f"Indexing {count(len(missing), 'document')} with {model}"))
        places: list[tuple[str, int, int, int]] = []
        texts: list[str] = []
        for blob in missing:
            for ordinal, passage in enumerate(
                passages(await asyncio.to_thread(self._text, files, blobs[blob]))
            ):
                places.append((blob, ordinal, passage.first_line, passage.last_line))
                texts.append(passage.text)
            if len(texts) >= _PASSAGES_PER_SAVE or blob == missing[-1]:
                vectors = await self._embedder.embed(texts)
                rows = [VectorRow(*place, vector) for place, vector in zip(places, vectors, strict=True)]
                await asyncio.to_thread(self._store.add, model, rows)
                places, texts = [], []

    def _text(self, files: CommitTree, path: str) -> str:
        data = files.read(path) or b""
        return (
            "" if b"\0" in data else self._redact(data.decode("utf-8-sig", "replace").replace("\r\n", "\n"))
        )

    def _show(self, files: CommitTree, path: str, hit: Hit, room: int) -> str:
        text = "\n".join(self._text(files, path).split("\n")[hit.first_line - 1 : hit.last_line])
        return f"{path}:{hit.first_line}-{hit.last_line} (similarity {hit.score:.2f})\n{clip(text, room)}"


def _category(path: str) -> str:
    return posixpath.dirname(path) or _TOP
