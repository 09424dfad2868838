"""Runs checks in a sandbox with coverage switched on, and gathers the lines that ran."""

import json
import posixpath
import re
import shlex
from asyncio import to_thread
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files

from orchestra.core.errors import ToolError
from orchestra.core.files import FileTree
from orchestra.core.secrets import Redactor
from orchestra.core.text import inert, one_line
from orchestra.core.workspace import Workspace
from orchestra.proof.commands import independent_steps, only_lints
from orchestra.proof.evidence import python_tracer
from orchestra.proof.evidence.change import Change
from orchestra.proof.evidence.check_scope import CommandScope
from orchestra.proof.evidence.code import ChangedCode
from orchestra.proof.evidence.languages import language
from orchestra.proof.evidence.reports import Locator, read_coverage
from orchestra.proof.evidence.trace import PythonTrace, Trace
from orchestra.proof.run_checks import run_check
from orchestra.proof.runners import go

MAX_REPORTS = 1_000
MAX_REPORT_BYTES = 64 * 2**20
_SHELL_TIMEOUT = 120
_NODE_HOOKS = ("coverage_hook.cjs", "v8_lines.cjs")
_REPORT_NAMES = ("*.info", "*.lcov", "lcov*", "*cov*.xml", "*cobertura*.xml")


@dataclass(frozen=True)
class Tracer:
    """A sandbox with the coverage hooks installed."""

    workspace: Workspace
    change: Change
    redactor: Redactor
    folder: str
    """Outside the clone. It holds the hooks and what they record."""
    root: str
    variables: dict[str, str]
    go_names: dict[str, str]

    async def run(self, command: str, steps: Sequence[CommandScope], timeout: float) -> Trace:
        """Run one check, and return its results with the lines that ran."""
        fresh = "results reports v8"
        await self._shell(f"rm -rf {fresh} && mkdir {fresh} && touch started && sleep 0.02")
        run = await run_check(
            self.workspace, without_linters(command), timeout, self.redactor, env=self.variables
        )
        trace = Trace(replace(run, command=command), list(steps))
        try:
            if _code_in(self.change, "Python"):
                trace.python = await self._read_python()
            await self._read_reports(trace)
        except (ToolError, ValueError) as error:
            reason = one_line(inert(self.redactor(str(error))), 200)
            return replace(trace, reported={}, unreadable=f"a coverage report cannot be read ({reason})")
        return trace

    async def _shell(self, script: str) -> list[str]:
        script = f"cd {shlex.quote(self.folder)} && {script}"
        result = await self.workspace.run(script, timeout=_SHELL_TIMEOUT, output_limit=2**20)
        return result.output.splitlines()

    async def _read_python(self) -> PythonTrace:
        names = await self._shell(
            "find results -name '*.json' -exec cat {} + > results.jsonl; find results -type f ! -name '*.json'"
        )
        data = await self.workspace.read(f"{self.folder}/results.jsonl", limit=MAX_REPORT_BYTES)
        return await to_thread(python_tracer.read_results, names, data, self.root)

    async def _read_reports(self, trace: Trace) -> None:
        # The hook switches off a project's own coverage.py, whose report then shows nothing.
        wanted = {
            code.path for code in self.change.code if not (trace.python.seen and code.path.endswith(".py"))
        }
        if not wanted:
            return
        paths = await self._find_reports()
        if len(paths) > MAX_REPORTS:
            raise ValueError(f"there are more than {MAX_REPORTS:,} files")
        locator, bytes_left = Locator(wanted, self.change.paths, self.root, self.go_names), MAX_REPORT_BYTES
        for path in paths:
            data = await self.workspace.read(path, limit=bytes_left)
            bytes_left -= len(data)
            # Our own reports repeat the folder that their tool ran in.
            folder = re.sub(
                rf"^(?:{re.escape(self.folder)}/reports/[^/]*|{re.escape(self.root)})/?", "", path
            )
            found = await to_thread(read_coverage, data, posixpath.dirname(folder), locator)
            for file, lines in found.items():
                known = trace.reported.setdefault(file, {})
                known |= {line: ran or known.get(line, False) for line, ran in lines.items()}

    async def _find_reports(self) -> list[str]:
        names = " -o ".join(f"-iname {shlex.quote(name)}" for name in _REPORT_NAMES)
        convert = (
            "NODE_OPTIONS= node v8_lines.cjs >/dev/null 2>&1; " if _code_in(self.change, "JavaScript") else ""
        )
        return await self._shell(
            f"{{ {convert}find {shlex.quote(self.folder)}/reports -type f -size +0; "
            f"find {shlex.quote(self.root)} '(' -name .git -o -name node_modules ')' -prune -o -type f "
            f"'(' {names} ')' -newer started -exec grep -lE '^SF:|<coverage' {{}} +; }} 2>/dev/null"
        )


def without_linters(command: str) -> str:
    """Return the command without its lint steps: `pytest` for `pytest && mypy`."""
    return " && ".join(step for step in independent_steps(command) if not only_lints(step)) or command


async def install(workspace: Workspace, change: Change, tree: FileTree, redactor: Redactor) -> Tracer:
    """Copy the coverage hooks for the change's languages into the sandbox. Raises `ToolError`."""
    go_flags = f'"{go.CURRENT_FLAGS}"' if _code_in(change, "Go") else "''"
    script = (
        'd=$(mktemp -d "${TMPDIR:-/tmp}/orchestra-trace.XXXXXX") && '
        f'printf "%s\\n" "$d" "$(pwd -P)" "${{NODE_OPTIONS:-}}" {go_flags} end'
    )
    result = await workspace.run(script, timeout=_SHELL_TIMEOUT)
    if result.exit_code != 0:
        raise ToolError("the sandbox has no room for coverage data")
    folder, root, node_options, go_flags, _ = result.output.splitlines()[-5:]
    hooks, variables = dict[str, bytes](), dict[str, str]()
    if code := _code_in(change, "Python"):
        hooks |= await to_thread(python_tracer.hook_files, code, change.paths, root)
        variables["ORCHESTRA_TRACE"] = f"{folder}/trace_hook.py"
    if code := _code_in(change, "JavaScript"):
        hooks |= {name: (files("orchestra.proof.hooks") / name).read_bytes() for name in _NODE_HOOKS}
        hooks["node.json"] = json.dumps({"root": root, "paths": [file.path for file in code]}).encode()
        variables["NODE_V8_COVERAGE"] = f"{folder}/v8"
        variables["NODE_OPTIONS"] = f'{node_options} --require "{folder}/coverage_hook.cjs"'
    if go_names := await to_thread(_go_names, _code_in(change, "Go"), tree):
        hooks["go_hook.sh"] = (files("orchestra.proof.hooks") / "go_hook.sh").read_bytes()
        packages = ",".join(sorted({posixpath.dirname(name) for name in go_names}))
        variables["GOFLAGS"] = (
            f"{go_flags} -coverpkg={packages} -coverprofile={folder}/reports/go.out -exec={folder}/go_hook.sh"
        )
    for name, data in hooks.items():
        await workspace.write(f"{folder}/{name}", data)
    unpack = f"cd {shlex.quote(folder)} && chmod +x *.sh; tar -xmf library.tar"
    await workspace.run(unpack, timeout=_SHELL_TIMEOUT)
    return Tracer(workspace, change, redactor, folder, root, variables, go_names)


def _code_in(change: Change, kind: str) -> list[ChangedCode]:
    return [code for code in change.code if language(code.path) == kind and code.watched_lines]


def _go_names(code: Sequence[ChangedCode], tree: FileTree) -> dict[str, str]:
    """Return each file's path, by the name that Go's profiles give it."""
    names = {}
    for file in code:
        parts = file.path.split("/")
        for length in range(len(parts) - 1, -1, -1):
            text = (tree.read("/".join([*parts[:length], "go.mod"])) or b"").decode(errors="replace")
            if module := re.search(r'^module\s+"?([\w./~-]+)', text, re.M):
                names["/".join([module[1], *parts[length:]])] = file.path
                break
    return {name: path for name, path in names.items() if re.fullmatch(r"[\w./~-]+", name)}
