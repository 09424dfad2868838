"""How long a run's page takes to open in Chromium: 2,000 steps and a 10,000-line diff, against a small run.

python benchmarks/run_page.py [--steps N] [--lines N] [--rounds N]

The runs are real, with a scripted model and no isolation. A page is open once it has loaded and its diff has been
painted. Each round has a new server, so a first opening finds nothing of its run in memory. The target is 3 times.
"""

import argparse
import asyncio
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

import orchestra
from orchestra import Reply, Request, RunResult, Stop, ToolCall, Usage

SMALL = {"steps": 10, "lines": 40}
LINES_A_FILE = 250
PAINTED = """async () => {
  if (!document.querySelector("#changes .line.add").checkVisibility()) throw new Error("No diff is shown.");
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now();
}"""


class Scripted:
    """Writes the files, then runs commands that print about 1 kB each, then finishes."""

    def __init__(self, steps: int, lines: int) -> None:
        code = [f'value_{at} = compute("entry {at}", limit={at})  # from the table\n' for at in range(lines)]
        self.calls = [
            ("write_file", {"path": f"part_{at:05}.py", "content": "".join(code[at : at + LINES_A_FILE])})
            for at in range(0, lines, LINES_A_FILE)
        ]
        self.calls += [
            ("shell", {"command": f"printf 'step {step}, line %s of the output\\n' {{1..32}}"})
            for step in range(len(self.calls) + 1, steps)
        ]
        self.calls.append(("finish", {"summary": "Done."}))

    async def complete(self, request: Request) -> Reply:
        call = ToolCall(f"call_{len(self.calls)}", *self.calls.pop(0))
        return Reply("The next step.", calls=(call,), stop=Stop.TOOLS, usage=Usage(1000, 100))

    async def close(self) -> None:
        pass


async def make_run(repository: Path, steps: int, lines: int) -> RunResult:
    name = "scripted/model"
    model = {"model": name, "models": {name: Scripted(steps, lines)}, "max_steps": steps + 1}
    prices = {name: {"input": 1, "output": 1}}
    run = await orchestra.start(
        "Work.", repo=repository, sandbox="host", setup=[], checks=["true"], prices=prices, **model
    )
    result = await run.wait()
    assert (result.status, result.steps) == ("succeeded", steps), result
    assert (await run.patch()).count(b"\n+value_") == lines
    return result


def milliseconds(browser: Browser, url: str) -> float:
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(url)
        return page.evaluate(PAINTED)


def measure(browser: Browser, warming: RunResult, runs: dict[str, RunResult], times: dict) -> None:
    command = [Path(sys.executable).with_name("orchestra"), "ui", "--port", "0", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            root, _, token = server.stdout.readline().strip().partition("?")
            # Imports and templates are paid for once, and would flatter the ratio if the small run paid.
            milliseconds(browser, f"{root}runs/{warming.id}?{token}")
            for opening in ("first opening", "opened again"):
                for size, run in runs.items():
                    times[opening, size].append(milliseconds(browser, f"{root}runs/{run.id}?{token}"))
        finally:
            server.terminate()
    for size, run in runs.items():
        times["report.html", size].append(milliseconds(browser, Path(run.artifacts, "report.html").as_uri()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in (("steps", 2000), ("lines", 10_000), ("rounds", 7)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given, times = parser.parse_args(), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ORCHESTRA_HOME"], repository = f"{folder}/home", Path(folder, "repository")
        git = ["git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
        subprocess.run([*git, "init", "-q", repository], check=True)
        subprocess.run([*git, "-C", repository, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
        warming, small = (asyncio.run(make_run(repository, **SMALL)) for _ in range(2))
        runs = {"small": small, "large": asyncio.run(make_run(repository, given.steps, given.lines))}
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            for _ in range(given.rounds):
                measure(browser, warming, runs, times)
    print(f"{given.steps:,} steps and {given.lines:,} lines, against {SMALL['steps']} and {SMALL['lines']}")
    for opening in dict.fromkeys(opening for opening, _ in times):
        small, large = (statistics.median(times[opening, size]) for size in runs)
        print(f"{opening:14} {large:6.0f} ms against {small:4.0f} ms  {large / small:.2f}x")


if __name__ == "__main__":
    main()
