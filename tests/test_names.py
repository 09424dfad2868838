"""Each public class in the source has a name of its own, so that a search finds one thing."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def repeated(sources):
    names = Counter(name for source in sources for name in re.findall(r"^class ([A-Z]\w*)", source, re.M))
    return [name for name, count in names.items() if count > 1]


def test_a_repeated_name_would_be_noticed():
    assert repeated(["class Job:\n    pass", "class Job(Step):\n    pass", "class Step: ..."]) == ["Job"]


def test_no_class_name_stands_twice():
    paths = [path for folder in ("runner", "sandbox") for path in (ROOT / folder).rglob("*.py")]
    assert len(paths) > 100
    assert repeated(path.read_text("utf-8") for path in paths) == []
