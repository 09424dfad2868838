from types import SimpleNamespace

import pytest

from orchestra.forges.actions import SUMMARY_BYTES, write_outputs, write_summary
from orchestra.forges.pulls import find_template


def test_an_output_cannot_set_another(tmp_path):
    path = tmp_path / "output"
    path.write_text("earlier=1\n")
    write_outputs({"summary": "a\nEOF\nstatus=succeeded"}, {"GITHUB_OUTPUT": str(path)})
    earlier, opening, *value, closing = path.read_text().splitlines()
    assert (earlier, opening, value) == ("earlier=1", f"summary<<{closing}", ["a", "EOF", "status=succeeded"])
    assert closing not in value


def test_the_summary_stays_within_its_limit(tmp_path):
    path = tmp_path / "summary"
    for text in ("# Start", "✓ a line\n" * 200_000):
        write_summary(text, {"GITHUB_STEP_SUMMARY": str(path)})
    assert path.read_text().startswith("# Start\n✓ a line") and path.stat().st_size <= SUMMARY_BYTES


@pytest.mark.parametrize(
    ("path", "found"),
    [
        (".github/PULL_REQUEST_TEMPLATE.md", True),
        ("docs/pull_request_template.txt", True),
        (".gitlab/merge_request_templates/Default.md", True),
        (".github/PULL_REQUEST_TEMPLATE/release.md", False),
        ("vendor/x/.github/pull_request_template.md", False),
    ],
)
def test_finds_the_default_template(path, found):
    files = {"README.md": b"x", path: b"\xef\xbb\xbf## Why\r\n"}
    tree = SimpleNamespace(paths=lambda: list(files), read=files.get)
    assert find_template(tree) == ("## Why\n" if found else None)
