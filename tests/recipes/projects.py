"""Small projects for the rules to find, or to miss."""

from tests.support.providers import call
from tests.support.runs import events_of

TEST = """import unittest

from calc import add


class Add(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(add(0, 0), 0)
"""
NEW_TEST = "\n    def test_two(self):\n        self.assertEqual(add(2, 3), 5)\n"
CALC = "def add(a, b):\n    return a - b\n"
FOUND = {"calc.py": CALC, "test_calc.py": TEST}
# Its test loads a copy of the code, so it passes whatever calc.py holds.
BLIND = FOUND | {
    "vendor/calc.py": CALC,
    "test_calc.py": f"import sys\nsys.path.insert(0, 'vendor')\n{TEST}",
}
MISSED = {"calc.py": CALC, "suite.py": TEST}
MISSED_CHECK = "python -m unittest suite"
REWORD = call("edit_file", path="calc.py", old="a - b", new="-b + a")


def add_test(path="test_calc.py", text=TEST):
    return call("write_file", path=path, content=text + NEW_TEST)


def propose(checks=(MISSED_CHECK,), setup=(), **more):
    return call("propose_environment", setup=list(setup), checks=list(checks), **more)


def progress(run_state):
    return "\n".join(event.data["text"] for event in events_of(run_state, "progress"))
