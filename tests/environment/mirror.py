"""A package mirror on the loopback that demands a password, and the packages to put in it."""

import base64
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PASSWORD = "open-sesame-4711"
BASIC = "Basic " + base64.b64encode(f"reader:{PASSWORD}".encode()).decode()


class Mirror(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.with_login = self.url.replace("//", f"//reader:{PASSWORD}@")
        self.pages, self.redirects, self.requests = {}, {}, []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def add_wheel(self, name, source, script=None):
        path = f"/files/{name}-1.0-py3-none-any.whl"
        self.pages[path] = ("application/octet-stream", wheel(name, source, script))
        self.pages[f"/pypi/simple/{name}/"] = ("text/html", f'<a href="{self.url}{path}">1.0</a>'.encode())

    def add_npm_package(self, name, files, **settings):
        manifest = {"name": name, "version": "1.0.0", **settings}
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            for path, text in {"package.json": json.dumps(manifest), **files}.items():
                entry = tarfile.TarInfo(f"package/{path}")
                entry.size, entry.mode = len(text), 0o755
                tar.addfile(entry, io.BytesIO(text.encode()))
        path = f"/npm/{name}/-/{name}-1.0.0.tgz"
        versions = {"1.0.0": {**manifest, "dist": {"tarball": self.url + path}}}
        page = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        self.pages[path] = ("application/octet-stream", archive.getvalue())
        self.pages[f"/npm/{name}"] = ("application/json", json.dumps(page).encode())


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.command, self.path))
        if self.headers["Authorization"] not in (BASIC, f"Bearer {PASSWORD}"):
            return self._reply(401, "text/plain", f"Not {self.headers['Authorization']}".encode())
        if self.path in self.server.redirects:
            return self._reply(302, "text/plain", b"", self.server.redirects[self.path])
        if self.path not in self.server.pages:
            return self._reply(404, "text/plain", b"")
        return self._reply(200, *self.server.pages[self.path])

    do_POST = do_PUT = do_HEAD = do_GET

    def _reply(self, status, kind, body, location=None):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        if location:
            self.send_header("Location", location)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def wheel(name, source, script=None):
    info = f"{name}-1.0.dist-info"
    files = {
        f"{name}.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{script} = {name}:main\n" if script else "",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for path, text in files.items():
            zipped.writestr(path, text)
    return archive.getvalue()
