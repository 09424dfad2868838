"""`read_file` on pictures, PDFs and notebooks, and pictures from other tools."""

import json

import pytest

from orchestra import Attachment, ToolOutput
from orchestra.core.notes import FileStored
from orchestra.tools.reading_notebooks import parse_notebook
from tests.support import samples
from tests.support.puppet import FINISH, Puppet, use
from tests.support.repos import make_repo

NOTEBOOK = samples.notebook()


@pytest.mark.slow
async def test_pictures_pdfs_and_notebooks(tmp_path):
    def chart():
        """Draw a chart."""
        files = (Attachment("chart", samples.picture()), Attachment("bomb", samples.claiming(9000, 9000)))
        return ToolOutput("Drawn.", files=files)

    files = {
        "shot.dat": samples.picture(),
        "cut.png": samples.picture()[:60],
        "spec.pdf": samples.pdf(*(f"Rule {number}" for number in range(1, 13))),
        "sales.ipynb": NOTEBOOK,
    }
    calls = [
        use("read_file", file_path="shot.dat"),
        use("read_file", path="cut.png"),
        use("read_file", path="spec.pdf"),
        use("read_file", path="spec.pdf", pages=12),
        use("read_file", path="spec.pdf", pages="13-14"),
        use("read_file", path="sales.ipynb"),
        use("read_file", path="sales.ipynb", limit=3),
        use("edit_file", path="sales.ipynb", old='"source": "1 / 0"', new='"source": "1 / 2"'),
        use("read_file", path="sales.ipynb", raw=True),
        use("chart"),
    ]
    model = Puppet(calls, FINISH)
    run, _ = await model.run(make_repo(tmp_path / "repo", files), tools=[chart])
    request = model.requests[-1]
    shot, cut, start, end, past, cells, top, _, raw, drawn = request.messages[2:12]
    assert (shot.text, request.read(shot.media[0])[:4]) == ("[Picture, 64x48]", b"\x89PNG")
    assert cut.is_error and "damaged" in cut.text
    assert (
        "Read on with pages=11-12" in start.text and "Rule 10" in start.text and "Rule 11" not in start.text
    )
    assert "[Page 12]\nRule 12" in end.text
    assert past.is_error and "has 12 pages" in past.text
    assert "\t1 / 0\n" in cells.text and "iVBOR" not in cells.text
    assert ([media.name for media in cells.media], top.media) == (["cell 2, output 2"], ())
    assert '"source": "1 / 2"' in raw.text
    assert (len(drawn.media), "bomb cannot be shown" in drawn.text) == (1, True)
    # One picture, however it came, and two excerpts.
    assert len(FileStored.all_in(await run.events())) == 3


@pytest.mark.parametrize(
    "data",
    [NOTEBOOK.encode(), NOTEBOOK.replace("\n", "\r\n").encode("utf-8-sig"), NOTEBOOK.encode("utf-16")],
    ids=["clean", "windows", "utf-16"],
)
def test_a_notebook_reads_the_same_however_it_was_saved(data):
    assert parse_notebook(data, str).lines == [
        *("[Cell 1: markdown, id a1]", "# Café", "Sales.", "[Cell 2: code, id b2]", "1 / 0"),
        *("[Output: stdout]", "one", "two", "[Picture: cell 2, output 2]"),
        *("[Output: error]", "ZeroDivisionError: division by zero"),
    ]


@pytest.mark.parametrize(
    "value", [[], {"cells": 3}, {"cells": [{"cell_type": "code", "source": [1]}]}, {"worksheets": []}]
)
def test_other_json_is_no_notebook(value):
    assert parse_notebook(json.dumps(value).encode(), str) is None
