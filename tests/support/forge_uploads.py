"""How the fake forges keep uploads. `web_requests` holds every request that is not to the API."""

import email.parser
import email.policy
import mimetypes
import re
import uuid
from urllib.parse import quote, unquote

from tests.support.forge_server import Reply, route

SIGN_IN = Reply(200, b"<!doctype html><h1>Sign in</h1>", {"Content-Type": "text/html; charset=utf-8"})


def type_of(name):
    return {"Content-Type": mimetypes.guess_type(name)[0] or "application/octet-stream"}


class GitHubUploads:
    """In a private repository, only a classic token reads an upload's own address. Others need a signed one."""

    def attach(self, number, name, data, private=None):
        """Return the address that the editor would put in the text."""
        is_media = type_of(name)["Content-Type"].startswith(("image/", "video/"))
        path = f"assets/{uuid.uuid4()}" if is_media else f"files/{next(self.ids)}/{quote(name)}"
        self.uploads[f"/user-attachments/{path}"] = (
            name,
            data,
            self.repo["private"] if private is None else private,
        )
        return f"{self.url}/user-attachments/{path}"

    def serve_web(self, request):
        if request.path == f"/{self.repository}":
            return Reply(404 if self.repo["private"] else 200)
        name, data, private = self.uploads.get(request.path, (None, None, True))
        token = request.headers.get("Authorization", "").partition(" ")[2]
        if name is None or (private and not (token in self.tokens and token.startswith(("ghp_", "gho_")))):
            return Reply(404, b"Not Found")
        return self.redirect_to_storage(data, type_of(name))

    @route("POST", "/api/v3/markdown")
    def render_markdown(self, request):
        fields = request.json
        assert set(fields) <= {"text", "mode", "context"}
        address = re.fullmatch(r"!\[.*]\((.*)\)", fields["text"])[1]
        upload = self.uploads.get(address.removeprefix(self.url))
        if upload and (fields.get("mode"), fields.get("context")) == ("gfm", self.repository):
            signed = self.redirect_to_storage(upload[1], type_of(upload[0]), f"1-{address[-36:]}.png")
            address = signed.headers["Location"]
        html = f'<p><a href="{address}"><img src="{address}" alt=""></a></p>'
        return Reply(200, html.encode(), {"Content-Type": "text/html"})

    @route("POST", "/api/uploads/user-attachments/assets")
    def upload_asset(self, request):
        query = request.query
        if request.user.endswith("[bot]") or query.get("repository_id") != str(self.repo["id"]):
            raise Reply(404, {"message": "Not Found"})
        media_type = type_of(query["name"])["Content-Type"]
        if query["content_type"] != media_type or not media_type.startswith(("image/", "video/")):
            raise Reply(422, {"message": "Validation Failed"})
        return {"url": self.attach(None, query["name"], request.body)}


class GitLabUploads:
    """Web addresses take no token: they show a picture to anyone, and ask others to sign in."""

    has_download_api = True
    """False before 17.4."""

    def attach(self, number, name, data):
        """Return the address that the editor would put in the text."""
        path = f"/uploads/{uuid.uuid4().hex}/{name.replace(' ', '_')}"
        self.uploads[path] = name, data, True
        return path

    def serve_web(self, request):
        if request.path == "/users/sign_in":
            return SIGN_IN
        name, data, _ = self.uploads.get(
            unquote(request.path).removeprefix(f"/{self.repository}"), ("", b"", 0)
        )
        if type_of(name)["Content-Type"].startswith("image/"):
            return Reply(200, data, type_of(name))
        return Reply(302, headers={"Location": "/users/sign_in"})

    @route("GET", r"PROJECT(/uploads/\w{32}/[^/]+)")
    def get_upload(self, request, path):
        if not self.has_download_api or path not in self.uploads:
            raise Reply(404, {"error": "404 Not Found"})
        name, data, _ = self.uploads[path]
        return self.redirect_to_storage(data, type_of(name))

    @route("POST", "PROJECT/uploads")
    def create_upload(self, request):
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        form = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(head + request.body)
        files = [
            part
            for part in form.iter_parts()
            if part.get_param("name", header="content-disposition") == "file"
        ]
        if not files:
            raise Reply(400, {"error": "file is missing"})
        url = self.attach(None, files[0].get_filename(), files[0].get_payload(decode=True))
        return {
            "id": next(self.ids),
            "url": url,
            "full_path": f"/-/project/1{url}",
            "markdown": f"![]({url})",
        }
