"""A small web project whose banner covers its "Buy" button, and what an agent does about that."""

from tests.support.needs import program
from tests.support.providers import call

PORT = 8123
START = f"python3 -m http.server {PORT} --bind 127.0.0.1"
URL = f"http://localhost:{PORT}/"
PREVIEW = {"command": START, "port": PORT, "paths": ["/", "/about.html"]}
CHECK = "python3 check.py"
SHOP = {
    "index.html": """<!doctype html>
<title>Tea shop</title>
<link rel="stylesheet" href="style.css">
<h1>Tea shop</h1>
<div class="card">
  <p class="banner">Free delivery this week</p>
  <button onclick="cart.textContent = 'One tin in the cart'">Buy</button>
  <p id="cart">The cart is empty</p>
</div>
<a href="about.html">About us</a>
""",
    "about.html": "<!doctype html>\n<title>About</title>\n<h1>About us</h1>\n<p>We sell tea.</p>\n",
    "style.css": """body { font: 20px sans-serif; margin: 40px; }
.card { border: 1px solid gray; margin-bottom: 20px; padding: 20px; width: 400px; }
.banner { background: gold; margin: 0 0 12px; padding: 12px; position: absolute; }
button { font: inherit; padding: 8px 24px; }
""",
    "check.py": """import re

banner = re.search(r"\\.banner {(.*?)}", open("style.css").read())[1]
assert "absolute" not in banner, "the banner covers the button"
""",
}
OPEN = call("browser", action="open", url=URL, start=START)
BUY = call("browser", action="click", target="Buy")
FIX = call("edit_file", path="style.css", old=" position: absolute;", new="")
FINISH = call("finish", summary="The banner no longer covers the button.", title="Uncover the Buy button")


def with_chromium():
    """The sandbox in which tests use the machine's Chromium. Its ports are its own."""
    program("bwrap")
    program("chromium")
    return "bubblewrap"
