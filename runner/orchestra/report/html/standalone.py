"""`report.html`: the run page as one file that needs nothing else."""

import base64
import hashlib

from markupsafe import Markup

from orchestra.report.html.jinja import STATIC, environment
from orchestra.report.html.page import LineBudget, RunPage
from orchestra.report.html.pictures import InlineSources
from orchestra.report.stored_files import ReadPicture

STYLES = ("base.css", "run.css", "graph.css", "diff.css")
MAX_DIFF_LINES = 20_000
# Colouring is the slowest part of the page, and every run pays for it.
MAX_COLOURED_LINES = 1500


def report_html(page: RunPage, read: ReadPicture = lambda media: None) -> str:
    """Return the page with its styles and script inlined, under a content security policy that allows only those."""
    style = "".join((STATIC / name).read_text(encoding="utf-8") for name in STYLES)
    script = (STATIC / "page.js").read_text(encoding="utf-8")
    policy = (
        f"default-src 'none'; img-src data:; style-src '{_hash(style)}'; script-src '{_hash(script)}';"
        " base-uri 'none'; form-action 'none'"
    )
    budgets = {"lines": LineBudget(MAX_DIFF_LINES), "colour": LineBudget(MAX_COLOURED_LINES)}
    template = environment().get_template("run.html")
    return template.render(
        page=page,
        sources=InlineSources(read),
        style=Markup(style),
        script=Markup(script),
        policy=policy,
        **budgets,
    )


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
