"""Gives any image the sandbox's user and folders, before it starts: inside, nobody has the right to."""

import io
import tarfile
import time

from docker import APIClient
from docker.errors import NotFound

from orchestra_sandbox.spec import GROUP_LINE, ISOLATED_PATHS, PASSWD_LINE, USER_ID

MAX_PASSWD_BYTES = 2**20


def add_user(api: APIClient, container_id: str) -> None:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for folder in (ISOLATED_PATHS.workdir, ISOLATED_PATHS.home, ISOLATED_PATHS.scratch):
            entry = _entry(folder, 0o755)
            entry.type, entry.uid, entry.gid = tarfile.DIRTYPE, USER_ID, USER_ID
            tar.addfile(entry)
        for path, line in (("/etc/passwd", PASSWD_LINE), ("/etc/group", GROUP_LINE)):
            lines = _lines(api, container_id, path)
            if not any(existing.split(b":")[2:3] == [b"%d" % USER_ID] for existing in lines):
                content = b"\n".join([*lines, line.encode()])
                entry = _entry(path, 0o644)
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
    api.put_archive(container_id, "/", archive.getvalue())


def _entry(path: str, mode: int) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(path.lstrip("/"))
    entry.mode, entry.mtime = mode, int(time.time())
    return entry


def _lines(api: APIClient, container_id: str, path: str) -> list[bytes]:
    """Return the lines of a file in the container, or none if it is missing, too large or not a file."""
    try:
        chunks, _ = api.get_archive(container_id, path)
    except NotFound:
        return []
    archive = bytearray()
    for chunk in chunks:
        archive += chunk
        if len(archive) > MAX_PASSWD_BYTES:
            return []
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        entry = tar.next()
        file = tar.extractfile(entry) if entry and entry.isfile() else None
        return file.read().splitlines() if file else []
