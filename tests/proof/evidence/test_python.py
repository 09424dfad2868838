"""Evidence for Python, through real runners."""

import asyncio
import io
import os
import tarfile

import pytest

from orchestra.core.environment import Environment
from orchestra.proof.evidence import mutation_run, python_tracer
from orchestra.proof.results import CheckRun
from orchestra.workspace.pool import SandboxWorkspaces
from tests.support.docker import base_image
from tests.support.evidence import gaps, measure_in, measured
from tests.support.proof import KNOWN_SECRET, PYTEST, Project
from tests.support.sandboxes import until

pytestmark = pytest.mark.slow

OLD = "def add(a, b):\n    return a - b\n\n\ndef mul(a, b):\n    return a * b\n"
NEW = OLD.replace("a - b", "a + b")
TESTS = """import calc
def test_add():
    assert calc.add(2, 3) == 5
def test_mul():
    assert calc.mul(2, 3) == 6
"""
FILES = {"calc.py": OLD, "test_calc.py": TESTS}
ADD, MUL = "test_calc.py::test_add", "test_calc.py::test_mul"
UNITTEST = "python -m unittest"
CASE = "import calc, unittest\nclass A(unittest.TestCase):\n    def test_a(self): calc.f([1])\n"
UNUSED = "\n\ndef sub(a, b):\n    difference = a - b\n    return difference\n"


@pytest.fixture
def no_mutants(monkeypatch):
    monkeypatch.setattr(mutation_run, "MAX_MUTANTS", 0)


@pytest.fixture
def time_for_mutants(monkeypatch):
    monkeypatch.setattr(mutation_run, "MIN_SECONDS", 100)


@pytest.mark.quick
async def test_a_fix_that_its_test_pins_is_proven(tmp_path, time_for_mutants):
    found = await measured(tmp_path, FILES, {"calc.py": NEW}, "ruff check .", f"mypy . && {PYTEST}")
    evidence = found.evidence([ADD])
    assert (evidence.level, evidence.tests, evidence.gaps, evidence.not_tried) == ("proven", (ADD,), (), "")
    assert [found.runs_changed_line(test) for test in (ADD, MUL, "other")] == [True, False, None]
    assert found.evidence([]).level == "covered"
    [trace] = found.traces
    assert "source file" not in trace.run.log


async def test_lines_that_never_run_and_mutants_that_survive_are_gaps(tmp_path, time_for_mutants):
    code = NEW.replace("    return a + b", "    if a > 100:\n        raise ValueError(a)\n    return a + b")
    evidence = (await measured(tmp_path, FILES, {"calc.py": code + UNUSED})).evidence([ADD])
    assert evidence.level == "partial"
    assert [(gap.line, gap.why) for gap in evidence.gaps] == [
        (2, "The tests still pass with `a >= 100` in place of `a > 100`."),
        (3, "No test runs this line."),
        (11, "No test runs the changed lines from here to line 13."),
    ]


async def test_only_the_branch_for_another_platform_is_exempt(tmp_path, no_mutants):
    old = """import sys
def add(a, b):
    if sys.platform == "win32":
        return a + b
    else:
        return a + b
"""
    new = old.replace("        return", "        if a > 100:\n            sys.exitt(1)\n        return")
    evidence = (await measured(tmp_path, FILES | {"calc.py": old}, {"calc.py": new})).evidence([])
    assert [(gap.line, gap.why) for gap in evidence.gaps] == [(9, "No test runs this line.")]


async def test_a_mutant_that_never_ends_is_caught(tmp_path, time_for_mutants):
    files = {"calc.py": "def f(a):\n    while a:\n        pass\n", "test_calc.py": CASE}
    found = await measured(
        tmp_path, files, {"calc.py": files["calc.py"].replace("pass", "a.pop()")}, UNITTEST
    )
    assert (found.evidence(["a"]).level, found.mutants_left) == ("proven", "")


async def test_a_gap_quotes_no_secret(tmp_path, time_for_mutants):
    code = f"def f(a):\n    b = a == '{'a' * 45}{KNOWN_SECRET}'\n"
    found = await measured(tmp_path, {"test_calc.py": CASE}, {"calc.py": code}, UNITTEST)
    assert [gap.why for gap in found.survivors] == [
        "The tests still pass with `a != '…'` in place of `a == '…'`."
    ]


async def test_mutants_stop_when_their_time_is_up(tmp_path, monkeypatch):
    monkeypatch.setattr(mutation_run, "MIN_SECONDS", 0)
    monkeypatch.setattr(mutation_run, "SHARE", 0)
    evidence = (await measured(tmp_path, FILES, {"calc.py": NEW})).evidence([ADD])
    assert evidence.not_tried == "1 small fault not tried: their 0 seconds ran out."


@pytest.mark.parametrize(
    ("change", "level"),
    [
        ({"calc.py": "import os\nSTEP = 1\nLIMIT = 1\n" + NEW + UNUSED}, "untested"),
        ({"calc.py": "LIMIT = 1\n" + NEW + "def sub(a, b): return a - b\n"}, "untested"),
        ({"api_spec.py": UNUSED}, "untested"),
        ({"calc.py": "LIMIT = 2\n" + NEW}, "covered"),
        ({"calc.py": "LIMIT = 2\n" + NEW + UNUSED}, "covered"),
    ],
)
async def test_what_runs_only_on_import(tmp_path, change, level):
    found = await measured(tmp_path, FILES | {"calc.py": "LIMIT = 1\n" + NEW}, change)
    assert (found.evidence([]).level, found.runs_changed_line(ADD)) == (level, False)


async def test_a_deletion_is_covered_and_its_neighbours_count_as_changed(tmp_path):
    files = FILES | {"calc.py": NEW.replace("    return a + b", "    print(a)\n    return a + b")}
    found = await measured(tmp_path, files, {"calc.py": NEW})
    assert found.evidence([]).level == "covered"
    assert (found.runs_changed_line(ADD), found.runs_changed_line(MUL)) == (True, False)


async def test_failing_tests_and_shared_fixtures(tmp_path):
    tests = """import calc, pytest
@pytest.fixture(scope="module")
def five():
    return calc.add(2, 3)
def test_first(five): pass
def test_second(five): assert False
def test_apart(): assert False
"""
    found = await measured(tmp_path, FILES | {"test_calc.py": tests}, {"calc.py": NEW})
    runs = [found.runs_changed_line(f"test_calc.py::test_{name}") for name in ("first", "second", "apart")]
    assert runs == [True, True, False]
    assert found.evidence([]).not_tried == "1 small fault not tried: failing tests run their lines."


async def test_xdist_and_pytest_cov_behind_make_with_a_src_layout(tmp_path, time_for_mutants):
    options = "-p xdist.plugin -p pytest_cov.plugin -n2 --cov=calc --cov-report=xml --cov-fail-under=50"
    files = {
        "src/calc/__init__.py": OLD,
        "test_calc.py": TESTS,
        "pytest.ini": f"[pytest]\npythonpath = src\nfilterwarnings = error\naddopts = {options}\n",
        "Makefile": f"test:\n\t{PYTEST}\n",
    }
    found = await measured(tmp_path, files, {"src/calc/__init__.py": NEW + UNUSED}, "make test")
    evidence = found.evidence([ADD])
    assert (evidence.level, gaps(evidence), evidence.not_tried) == (
        "partial",
        [("src/calc/__init__.py", 9)],
        "",
    )
    assert (found.runs_changed_line(ADD), found.runs_changed_line(MUL)) == (True, False)


CASES = """import calc, unittest
class Shared(unittest.TestCase):
    @classmethod
    def setUpClass(cls): calc.add(1, 1)
    def test_a(self): pass
class Own(unittest.TestCase):
    def setUp(self): self.five = calc.add(2, 3)
    def test_a(self): self.assertTrue(self.five is None or self.five == 5)
class Apart(unittest.TestCase):
    def test_a(self): calc.mul(2, 3)
"""


@pytest.mark.parametrize(
    "command",
    [
        "python -m unittest",
        "python -m coverage run -m unittest",
        "python manage.py test --settings site_settings",
    ],
)
async def test_unittest_and_django(tmp_path, command, time_for_mutants):
    files = {
        "calc.py": OLD,
        "test_calc.py": CASES,
        "manage.py": "from django.core.management import execute_from_command_line as main\nmain()\n",
        "site_settings.py": "SECRET_KEY = 'x'\n",
    }
    found = await measured(tmp_path, files, {"calc.py": NEW}, command)
    runs = [found.runs_changed_line(f"test_calc.{name}.test_a") for name in ("Shared", "Own", "Apart")]
    assert runs == [True, True, False]
    assert [gap.why for gap in found.evidence([]).gaps] == [
        "The tests still pass with this statement removed."
    ]


async def test_subprocesses_are_followed(tmp_path, no_mutants):
    tests = """import multiprocessing, subprocess, sys, threading
CALL = [sys.executable, "-c", "import calc; calc.add(2, 3)"]
def add(_=None):
    import calc
    calc.add(2, 3)
def test_plain(): subprocess.run(CALL, check=True)
def test_own_environment(): subprocess.run(CALL, check=True, env={"PYTHONPATH": "."})
def test_terminated():
    wait = "import calc; calc.add(2, 3); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", wait], stdin=-1, stdout=-1) as child:
        child.stdout.readline()
        child.terminate()
        child.wait()
def test_forked():
    child = multiprocessing.get_context("fork").Process(target=add)
    child.start()
    child.join()
def test_thread():
    thread = threading.Thread(target=add)
    thread.start()
    thread.join()
def test_other(): subprocess.run([sys.executable, "-c", "import calc"], check=True)
"""
    found = await measured(tmp_path, FILES | {"test_calc.py": tests}, {"calc.py": NEW + UNUSED})
    names = ("plain", "own_environment", "terminated", "forked", "thread", "other")
    assert [found.runs_changed_line(f"test_calc.py::test_{name}") for name in names] == [*[True] * 5, False]
    assert gaps(found.evidence([])) == [("calc.py", 9)]


async def test_without_a_c_extension_that_fits(tmp_path, monkeypatch, no_mutants):
    source = io.BytesIO(python_tracer.library())
    with tarfile.open(fileobj=source) as whole, tarfile.open(tmp_path / "pure.tar", "w") as pure:
        for entry in filter(lambda entry: entry.name.endswith(".py"), whole):
            pure.addfile(entry, whole.extractfile(entry))
    monkeypatch.setattr(python_tracer, "library", (tmp_path / "pure.tar").read_bytes)
    # With a module of that name in the way, the project has no coverage.py of its own.
    tests = TESTS + "def test_pure():\n    assert 'CTracer' not in repr(__import__('sys').gettrace())\n"
    files = FILES | {"coverage.py": "", "test_calc.py": tests}
    found = await measured(tmp_path, files, {"calc.py": NEW + UNUSED})
    assert (found.traces[0].run.verdict, gaps(found.evidence([ADD]))) == ("passed", [("calc.py", 9)])
    assert (found.runs_changed_line(ADD), found.runs_changed_line(MUL)) == (True, False)


async def test_an_installed_copy_of_the_new_code_is_traced(tmp_path):
    files = {"src/calc.py": OLD, "test_calc.py": TESTS}
    command = f"mkdir site && cp src/calc.py site && PYTHONPATH=site {PYTEST}"
    evidence = (await measured(tmp_path, files, {"src/calc.py": NEW + UNUSED}, command)).evidence([ADD])
    assert (evidence.level, gaps(evidence)) == ("partial", [("src/calc.py", 9)])
    assert "installed copy" in evidence.not_tried


def calling(arguments, then=""):
    return (
        f"import subprocess, sys\ndef test_add():\n    subprocess.run([sys.executable, {arguments}]){then}\n"
    )


@pytest.mark.parametrize(
    ("tests", "command", "reason"),
    [
        (
            TESTS,
            f"mkdir site && (cat src/calc.py; echo) > site/calc.py && PYTHONPATH=site {PYTEST}",
            "a copy",
        ),
        (TESTS, "sh cleared.sh", "coverage"),
        (calling("'-I', 'src/calc.py'"), PYTEST, "cannot be traced"),
        (calling("'-c', 'import calc, os; os.kill(os.getpid(), 9)'"), f"PYTHONPATH=src {PYTEST}", "killed"),
        ("def test_add():\n    exec(open('src/calc.py').read())\n", PYTEST, "a copy"),
        ("def test_a():\n    raise KeyboardInterrupt\n", PYTEST, "cut short"),
    ],
    ids=["other copy", "cleared environment", "isolated", "killed", "read as text", "interrupted"],
)
async def test_a_measurement_that_may_have_failed_reports_no_gap(tmp_path, tests, command, reason):
    cleared = f'env -i PATH="$PATH" PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=src {PYTEST}'
    files = {"src/calc.py": OLD, "test_calc.py": tests, "cleared.sh": cleared}
    found = await measured(tmp_path, files, {"src/calc.py": NEW}, command)
    evidence = found.evidence([])
    assert (evidence.level, evidence.gaps, found.runs_changed_line(ADD)) == ("unknown", (), None)
    assert reason in evidence.not_tried


async def test_a_test_that_fails_only_when_traced_hides_no_line(tmp_path):
    tests = "import calc, os\ndef test_add():\n    assert 'ORCHESTRA_TRACE' not in os.environ\n    calc.add(1, 2)\n"
    found = await measured(tmp_path, FILES | {"test_calc.py": tests + "def test_b(): pass"}, {"calc.py": NEW})
    assert found.evidence([]).level == "untested"
    assert found.evidence([], [CheckRun(PYTEST, 0, tests={ADD: "passed"})]).level == "unknown"
    assert found.evidence([ADD]).level == "unknown"


async def test_a_failed_setup_or_a_timeout_knows_nothing(tmp_path):
    failed = await measured(tmp_path / "a", FILES, {"calc.py": NEW}, setup=["false"])
    late = await measured(tmp_path / "b", FILES, {"calc.py": NEW}, "sleep 60", timeout=0.2)
    for found, reason in ((failed, "the setup failed"), (late, "timed out")):
        evidence = found.evidence([ADD])
        assert (evidence.level, evidence.tests, found.runs_changed_line(ADD)) == ("unknown", (ADD,), None)
        assert reason in evidence.not_tried


async def test_cancelling_closes_the_sandbox(tmp_path):
    marker = tmp_path / "folder"
    project = Project(tmp_path, FILES, [f"pwd > {marker}.new && mv {marker}.new {marker} && sleep 100"])
    async with project.sandboxes():
        task = asyncio.create_task(measure_in(project, project, {"calc.py": NEW}, project.environment.checks))
        await until(marker.exists)
        clone = marker.read_text().strip()
        assert os.path.exists(clone)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() and not os.path.exists(clone)


async def test_a_container_with_no_coverage_and_no_network(tmp_path, time_for_mutants):
    project = Project(tmp_path, {"calc.py": OLD, "test_calc.py": CASES})
    environment = Environment(image=base_image(), checks=("python3 -m unittest",))
    options = {"redactor": project.redactor, "note": lambda *note: None}
    pool = SandboxWorkspaces(
        project.history, environment, kind="docker", home=project.home, network="none", **options
    )
    try:
        found = await measure_in(pool, project, {"calc.py": NEW + UNUSED}, environment.checks)
    finally:
        await pool.close()
    assert gaps(found.evidence([])) == [("calc.py", 2), ("calc.py", 9)]
