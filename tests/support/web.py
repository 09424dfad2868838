"""The web server in a thread, and what tests of its pages share."""

import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

from playwright.sync_api import expect

from orchestra import block
from orchestra.web.server import WebServer
from tests.support.runs import MODEL

PATIENCE = 60_000
expect.set_options(timeout=PATIENCE)


class Site:
    def __init__(self, address):
        parts = urlsplit(address)
        self.host, self.token = parts.netloc, parts.query.removeprefix("token=")

    def url(self, path):
        path, mark, fragment = path.partition("#")
        return f"http://{self.host}{path}{'&' if '?' in path else '?'}token={self.token}{mark}{fragment}"

    def ask(self, path, body=None, *, token=True, **headers):
        """A GET, or with a body a POST. The response has its `text`."""
        headers = ({"Authorization": f"Bearer {self.token}"} if token else {}) | headers
        connection = HTTPConnection(self.host)
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response


@contextmanager
def running_site(home, repository):
    server = WebServer(home, repository and str(repository))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield Site(server.address)
    finally:
        server.stop()
        thread.join()


def use_fake_model(home):
    """Runs that the page starts take these from the user's settings."""
    home.config_file.write_text(f"{{sandbox: host, model: {MODEL}, setup: [], auto_setup: false}}")


def finished(puppet, repository, **options):
    """Playwright keeps this thread's event loop, so runs work in another."""
    return block(puppet.run(repository, **options))[1]


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def expect_standing(page, label):
    expect(page.locator("#head .pill")).to_have_text(label)


def comment_on(page, code, text):
    page.locator("#changes .line:not(.twin)", has_text=code).click(position={"x": 8, "y": 8})
    page.keyboard.type(text)
