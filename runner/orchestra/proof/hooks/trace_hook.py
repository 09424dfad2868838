"""Runs coverage.py over the changed files in each Python process of a measured run, test by test.

It is loaded by `python_hook.py`, in any Python 3, and reads `plan.json` from its own folder. Importing
coverage.py is slow, so that waits for the first test or changed file. Each process that traces leaves a file
named `.started`, and replaces it with its results as it ends. Whatever may have hidden a line is listed there
as a doubt.
"""

# mypy: ignore-errors

import atexit
import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
CONTEXT = "ORCHESTRA_TRACE_CONTEXT"
INHERITED = ("ORCHESTRA_TRACE", "ORCHESTRA_IN_TESTS", "ORCHESTRA_HOOKS")
MUTANT = "ORCHESTRA_MUTANT" in os.environ
MONITORING = hasattr(sys, "monitoring")
# Tests replace these.
OPEN, REMOVE, EXIT, GETPID, REALPATH = open, os.remove, os._exit, os.getpid, os.path.realpath


def is_coverage(name):
    return name.partition(".")[0] == "coverage"


def read(path):
    try:
        with OPEN(path, "rb") as file:
            return file.read()
    except OSError:
        return None


class LineRecorder:
    """Records which watched lines run in this process, and during which test."""

    def __init__(self):
        # By file name: each changed file's path in the clone, and the end of its path once installed.
        self.changed = {}
        parts = read(HERE + "/paths").decode("utf-8", "surrogateescape").split("\0")
        for index in range(0, len(parts), 2):
            self.changed.setdefault(parts[index].rpartition("/")[2], []).append(parts[index : index + 2])
        self.context = os.environ.get(CONTEXT, "")
        self.coverage = self.function = self.plan = self.output = None
        self.tried = self.loading = False
        self.lines, self.watched, self.names = {}, {}, set()
        self.files, self.tests, self.doubts, self.stale = {}, {}, [], set()

    def begin(self):
        import json

        if self.output is None:
            self.plan = self.plan or json.loads(read(HERE + "/plan.json"))
            self.output = HERE + "/results/" + "-".join([str(GETPID()), os.urandom(4).hex()])
            OPEN(self.output + ".started", "w").close()

    def doubt(self, reason):
        self.begin()
        self.doubts.append([self.context, reason])

    def audit(self, event, arguments):
        if event == "exec" and not self.loading:
            self.notice(getattr(arguments[0], "co_filename", ""))
        elif event == "open" and self.context and isinstance(arguments[0], str):
            # A test may read a file and run its text, which has no name then.
            for own, _ in self.changed.get(arguments[0].rpartition("/")[2], ()):
                if REALPATH(arguments[0]) == own:
                    self.mark_stale(own)
        elif event == "os.exec":
            self.save()

    def notice(self, name):
        """Start if the file about to run is a changed one, or an installed copy of one."""
        for own, imported in self.changed.get(name.rpartition("/")[2], ()):
            path = REALPATH(name)
            if path == own or (path.endswith("/" + imported) and self.is_copy(path, own, imported)):
                self.start()
                self.watched[own] = set(self.plan["lines"][own])
                self.files[path] = own
                self.names.add(name)

    def mark_stale(self, own):
        self.begin()
        self.stale.add(own)

    def mark_untraced_modules(self):
        """Mark the changed modules that were imported without their source being run, such as compiled ones."""
        for pairs in self.changed.values():
            for own, imported in pairs:
                module = sys.modules.get(imported[:-3].replace("/__init__", "").replace("/", "."))
                if module is not None and own not in self.files.values():
                    self.stale.add(own)

    def is_copy(self, path, own, imported):
        if os.path.exists(path[: -len(imported)] + "__init__.py"):
            return False
        if read(path) == read(own):
            return True
        self.mark_stale(own)
        return False

    def start(self):
        if self.tried:
            return
        self.tried = self.loading = True
        self.begin()
        try:
            self.coverage = self.load()
        finally:
            self.loading = False
        if not self.coverage:
            self.doubt("cannot_run:" + ".".join(map(str, sys.version_info[:2])))
            return
        # The last to register is the first to run, and coverage.py's own handler stops the tracing.
        atexit.register(self.save)
        import signal
        import threading

        self.narrow()
        self.switch(self.context)
        if threading.current_thread() is not threading.main_thread():
            if not MONITORING:
                self.doubt("interrupted")
        elif self.context and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self.terminate)

    def load(self):
        """Return a started `Coverage`, from modules that nothing else in the process can see."""
        import warnings

        # Before Python 3.12 only the C tracer is fast, and the project's copy has the one that fits.
        ours = [HERE + "/library"]
        places = (
            [(ours, "sysmon")] if MONITORING else [(sys.path, "ctrace"), (ours, "ctrace"), (ours, "pytrace")]
        )
        theirs = {name: sys.modules.pop(name) for name in list(sys.modules) if is_coverage(name)}
        variables = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("COVERAGE_")}
        writes, sys.dont_write_bytecode = sys.dont_write_bytecode, False
        try:
            for folders, core in places:
                try:
                    with warnings.catch_warnings():
                        warnings.simplefilter("ignore")
                        return self.load_from(folders, core)
                except Exception:
                    continue
                finally:
                    for name in list(filter(is_coverage, sys.modules)):
                        del sys.modules[name]
        finally:
            sys.dont_write_bytecode = writes
            sys.modules.update(theirs)
            os.environ.pop("COVERAGE_CORE", None)
            os.environ.update(variables)

    def load_from(self, folders, core):
        import importlib.util

        spec = importlib.machinery.PathFinder.find_spec("coverage", folders)
        module = sys.modules["coverage"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        if module.version_info < (6,):
            raise ImportError("it keeps its lines in another form")
        if core == "ctrace":
            importlib.import_module("coverage.tracer")
        else:
            os.environ["COVERAGE_CORE"] = core
        coverage = module.Coverage(data_file=None, config_file=False, include=self.plan["include"])
        quiet = ["no-data-collected", "trace-changed", "no-ctracer", "already-imported"]
        coverage.set_option("run:disable_warnings", quiet)
        coverage.start()
        return coverage

    def narrow(self):
        """Show coverage.py's pure Python tracer only the calls in changed files, since it is slow."""
        function, names = sys.gettrace(), self.names
        if not MONITORING and hasattr(function, "__self__"):
            sys.settrace(
                lambda frame, event, _: (
                    function(frame, event, _) if frame.f_code.co_filename in names else None
                )
            )
        self.function = sys.gettrace()

    def switch(self, context):
        if self.coverage and not MONITORING and sys.gettrace() is not self.function:
            # A debugger's test, or a RecursionError in the tracer, has taken it off.
            self.doubt("interrupted")
            self.coverage.stop()
            self.coverage.start()
            self.narrow()
        if self.coverage and self.take_lines() and MONITORING:
            # Each line reports itself only once, until this is called.
            sys.monitoring.restart_events()
        self.context = os.environ[CONTEXT] = context

    def take_lines(self):
        """Credit the context with the watched lines that ran since the last call. Returns whether any did.

        coverage.py's own contexts write every line to a database, which doubles the time of quick tests.
        """
        found = False
        for path, own in list(self.files.items()):
            ran = self.coverage._collector.data.get(path, set())
            for line in ran & self.watched[own]:
                ran.discard(line)
                self.lines.setdefault(own, {}).setdefault(line, set()).add(self.context)
                found = True
        return found

    def during(self, context, function, *arguments, **options):
        before = self.context
        self.start()
        self.switch(context)
        try:
            return function(*arguments, **options)
        finally:
            self.switch(before)

    def save(self):
        import json

        output, self.output = self.output, None
        if output is None:
            return
        self.mark_untraced_modules()
        if self.coverage:
            self.switch(self.context)
            coverage, self.coverage = self.coverage, None
            coverage.stop()
        lines, contexts = {own: {} for own in self.files.values()}, {}
        for own, found in self.lines.items():
            for line, names in found.items():
                lines[own][line] = [contexts.setdefault(name, len(contexts)) for name in names]
        copies = [own for path, own in self.files.items() if path != own]
        results = {"lines": lines, "contexts": list(contexts), "tests": self.tests, "doubts": self.doubts}
        with OPEN(output + ".json", "w") as file:
            file.write(json.dumps(dict(results, copies=copies, stale=list(self.stale))) + "\n")
        REMOVE(output + ".started")

    def exit(self, status):
        try:
            self.save()
        finally:
            EXIT(status)

    def terminate(self, number, frame):
        import signal

        # With no output, the process is already saving its results on its way out.
        if self.output:
            try:
                self.save()
            finally:
                signal.signal(number, signal.SIG_DFL)
                os.kill(GETPID(), number)

    def forked(self):
        import signal

        self.output, self.tests, self.doubts, self.lines = None, {}, [], {}
        if self.coverage:
            self.begin()
            self.switch(self.context)
            if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
                signal.signal(signal.SIGTERM, self.terminate)


def pytest_plugin(pytest):
    class Tracing:
        @pytest.hookimpl(hookwrapper=True, tryfirst=True)
        def pytest_runtest_protocol(self, item):
            trace.start()
            trace.switch("test " + item.nodeid)
            used = trace.tests.setdefault(item.nodeid, [])
            used += ["fixture " + name for name in getattr(item, "fixturenames", ())]
            yield
            trace.switch("")

        @pytest.hookimpl(hookwrapper=True)
        def pytest_fixture_setup(self, fixturedef):
            before = trace.context
            if fixturedef.scope != "function" and before.startswith("test "):
                trace.tests[before[5:]].append("fixture " + fixturedef.argname)
            if fixturedef.scope != "function":
                trace.switch("fixture " + fixturedef.argname)
            yield
            if fixturedef.scope != "function":
                trace.switch(before)

    class FailFast:
        @pytest.hookimpl(hookwrapper=True, tryfirst=True)
        def pytest_cmdline_main(self, config):
            config.option.maxfail = 1
            if getattr(config.option, "numprocesses", None):
                config.option.numprocesses, config.option.dist = 0, "no"
            yield

    return FailFast() if MUTANT else Tracing()


def watch_pytest(module):
    plain = module.PytestPluginManager.__init__

    def create(manager, *arguments, **options):
        plain(manager, *arguments, **options)
        if not trace.context and "PYTEST_CURRENT_TEST" not in os.environ:
            manager.register(pytest_plugin(module))

    module.PytestPluginManager.__init__ = create


def class_context(kind):
    return "class " + kind.__module__ + "." + kind.__qualname__


def watch_cases(module):
    plain = module.TestCase.run

    def run(test, *arguments, **options):
        if trace.context:
            return plain(test, *arguments, **options)
        trace.tests[test.id()] = [class_context(type(test)), "module " + type(test).__module__]
        return trace.during("test " + test.id(), plain, test, *arguments, **options)

    module.TestCase.run = run


def watch_suites(module):
    def wrap(method, set_up, context_of):
        plain = getattr(module.TestSuite, method)

        def wrapper(suite, test, result):
            if trace.context or type(test) is getattr(result, "_previousTestClass", None):
                return plain(suite, test, result)
            context = context_of(type(test))
            # This is unittest's name for a failure here.
            trace.tests[set_up + " (" + context.partition(" ")[2] + ")"] = [context]
            return trace.during(context, plain, suite, test, result)

        setattr(module.TestSuite, method, wrapper)

    wrap("_handleClassSetUp", "setUpClass", class_context)
    wrap("_handleModuleFixture", "setUpModule", lambda kind: "module " + kind.__module__)


def watch_subprocess(module):
    """Keep tracing in a child whose environment a test has replaced."""
    import functools
    import re

    plain = module.Popen.__init__
    kept = {name: os.environ[name] for name in INHERITED if name in os.environ}
    hooks = os.path.dirname(sys.modules["sitecustomize"].__file__)
    escapes = re.compile(r"python[\d.]* (?:-\w+ )*-[a-zA-Z]*[IES]|\bPYTHONPATH=|\benv -i")

    @functools.wraps(plain)
    def create(process, args, *arguments, **options):
        variables = os.environ if options.get("env") is None else options["env"]
        path = variables.get("PYTHONPATH", "")
        lost = path.split(os.pathsep)[0] != hooks or "ORCHESTRA_TRACE" not in variables
        if (lost or variables.get(CONTEXT, "") != trace.context) and len(arguments) < 10:
            options["env"] = {**variables, **kept, CONTEXT: trace.context}
            options["env"]["PYTHONPATH"] = os.pathsep.join(filter(None, [hooks, path])) if lost else path
        if escapes.search(" ".join(map(str, args)) if isinstance(args, (list, tuple)) else str(args)):
            trace.doubt("escaped")
        plain(process, args, *arguments, **options)

    module.Popen.__init__ = create


def switch_off_coverage(module):
    """Disable the project's own coverage.py, which would take the thread's only trace function."""
    for method in ("start", "stop", "switch_context"):
        setattr(module.Coverage, method, lambda *arguments: None)


def install(import_watcher):
    """Start watching this process. `import_watcher` is the `WhenImported` class of `python_hook.py`."""
    watchers = {"_pytest.config": watch_pytest, "coverage.control": switch_off_coverage}
    if not MUTANT and hasattr(sys, "addaudithook"):
        watchers.update({"unittest.case": watch_cases, "unittest.suite": watch_suites})
        watchers["subprocess"] = watch_subprocess
        sys.addaudithook(trace.audit)
        atexit.register(trace.save)
        os.register_at_fork(after_in_child=trace.forked)
        os._exit = trace.exit
        OPEN(HERE + "/results/python", "w").close()
    elif not MUTANT:
        return
    for name in watchers.keys() & sys.modules.keys():
        watchers[name](sys.modules[name])
    sys.meta_path.insert(0, import_watcher(watchers, skip=lambda name: trace.loading and is_coverage(name)))


if __name__ == "orchestra_trace":
    trace = LineRecorder()
