"""Reads SWE-bench instances and writes its predictions. These calls block."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, ValidationError

from orchestra.config.formats.write import write_file
from orchestra.config.located import Location, placed
from orchestra.config.validation import wrong_value
from orchestra.config.values import Settings, Word, matching
from orchestra.core.errors import Problem, UsageError
from orchestra.core.home import orchestra_home
from orchestra.core.text import encodable
from orchestra.evals.bench.tasks import BenchAttempt, BenchTask
from orchestra.repo.drafts import with_patch
from orchestra.repo.find_repo import repository_at
from orchestra.repo.log import changed_paths
from orchestra.repo.repository import Repository

MAX_LINE_BYTES = 16 * 2**20
MAX_INSTANCES = 5000
_MAX_PROBLEMS = 10
_UNITTEST_NAME = re.compile(r"(\w+) \(([\w.]+)\)")


def _names(value: Any) -> Any:
    """Read a list of test names, which the published data holds as JSON text."""
    try:
        return json.loads(value or "[]") if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise ValueError("Write a list of tests' names, or such a list as JSON text.") from None


class Instance(Settings):
    """One line of a SWE-bench file."""

    model_config = ConfigDict(extra="ignore")

    instance_id: Word
    repo: Annotated[str, matching(r"[A-Za-z0-9][\w-]*/(?!\.+$)[\w.-]+", "a GitHub repository as OWNER/NAME")]
    base_commit: Annotated[str, matching(r"[0-9a-fA-F]{7,64}", "a commit's id")]
    problem_statement: Word
    patch: str = ""
    test_patch: str = ""
    fail_to_pass: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    pass_to_pass: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()


def read_instances(path: Path) -> list[Instance]:
    """Read a JSON Lines file of instances. Raises `UsageError` with the first few problems."""
    found: dict[str, Instance] = {}
    problems: list[Problem] = []
    for location, line in _lines(path):
        try:
            instance = _instance(line, location)
            if found.setdefault(instance.instance_id, instance) is not instance:
                raise UsageError(location.problem(f"`{instance.instance_id}` is here twice.", "Keep one."))
        except UsageError as error:
            problems += error.problems
        if len(found) > MAX_INSTANCES:
            raise UsageError(
                location.problem(f"There are over {MAX_INSTANCES:,} instances.", "Split the file.")
            )
        if len(problems) >= _MAX_PROBLEMS:
            break
    if problems or not found:
        raise UsageError(
            *problems or [Problem("This holds no instance.", "Is it the right file?", str(path))]
        )
    return list(found.values())


def _lines(path: Path) -> Iterator[tuple[Location, bytes]]:
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
            location = Location(str(path), number)
            if len(line) > MAX_LINE_BYTES:
                raise UsageError(
                    location.problem("This line is longer than 16 MiB.", "Is it the right file?")
                )
            if line.removeprefix(b"\xef\xbb\xbf").strip():
                yield location, line


def _instance(line: bytes, location: Location) -> Instance:
    remedy = "Write JSON Lines: one whole object on each line. `jq -c '.[]'` makes that from a JSON list."
    try:
        data = json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(location.problem("This is not UTF-8 text.", "Save it as UTF-8.")) from None
    except (ValueError, RecursionError):
        raise UsageError(location.problem("This line is not valid JSON.", remedy)) from None
    if not isinstance(data, dict):
        raise UsageError(location.problem("This line is not a JSON object.", remedy))
    known = {key.lower(): value for key, value in data.items() if key.lower() in Instance.model_fields}
    try:
        return Instance.model_validate(
            {k: encodable(v) if isinstance(v, str) else v for k, v in known.items()}
        )
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
        raise UsageError(
            *(wrong_value(error, error["loc"], placed({}, location)) for error in errors)
        ) from None


class InstanceRepositories:
    """Finds each instance's repository: the local one if it has the commit, or else a clone from GitHub."""

    def __init__(self, repo: str | Path) -> None:
        is_absent = repo == "." and not repository_at(repo)
        self._local = None if is_absent else Repository.open(repo, orchestra_home())
        self._clones: dict[str, Repository] = {}

    def task_of(self, instance: Instance) -> BenchTask:
        """Return the task for an instance, with its patches applied as commits."""
        repository = self._repository(instance)
        base = repository.find(instance.base_commit)
        if base is None:
            raise UsageError(f"{instance.instance_id}: {instance.repo} has no commit {instance.base_commit}.")
        task = BenchTask(
            instance.instance_id, str(repository.root), base, instance.problem_statement, base, ()
        )
        if not (instance.patch.strip() and instance.test_patch.strip()):
            return replace(task, problem="it has no `patch` or no `test_patch`")
        try:
            tested = with_patch(repository, base, instance.test_patch)
            solution = with_patch(repository, tested, instance.patch)
        except UsageError as error:
            return replace(task, problem=str(error))
        return replace(task, solution=solution, test_files=tuple(changed_paths(repository, base, tested)))

    def _repository(self, instance: Instance) -> Repository:
        if self._local and self._local.find(instance.base_commit):
            return self._local
        if instance.repo not in self._clones:
            self._clones[instance.repo] = Repository.open(
                f"https://github.com/{instance.repo}", orchestra_home()
            )
        return self._clones[instance.repo]


def with_named_tests(task: BenchTask, instance: Instance) -> BenchTask:
    """Return an examined task that is judged only by the tests that the instance names."""
    if task.problem or not instance.fail_to_pass:
        return task
    passing: dict[str, list[str]] = {}
    for name in (*task.fail_to_pass, *task.pass_to_pass):
        # The data set cuts a name at its first space, and for some projects gives only the function.
        for spelling in {name, name.partition(" ")[0], name.rpartition("::")[2]}:
            passing.setdefault(spelling, []).append(name)

    def ours(names: Sequence[str]) -> set[str]:
        return {test for name in names for test in passing.get(_our_spelling(name), ())}

    if missing := [name for name in instance.fail_to_pass if not ours([name])]:
        return replace(task, problem=f"{missing[0]} does not pass here with the true patch")
    needed = ours(instance.fail_to_pass)
    if needed.isdisjoint(task.fail_to_pass):
        return replace(task, problem="its FAIL_TO_PASS tests pass here without the patch")
    kept = ours(instance.pass_to_pass) - needed
    return replace(task, fail_to_pass=tuple(sorted(needed)), pass_to_pass=tuple(sorted(kept)))


def _our_spelling(name: str) -> str:
    match = _UNITTEST_NAME.fullmatch(name)
    return f"{match[2].removesuffix(f'.{match[1]}')}.{match[1]}" if match else name


def write_predictions(folder: Path, attempts: Sequence[BenchAttempt]) -> list[Path]:
    """Write a predictions file for each contender, and return their paths.

    SWE-bench's harness takes only one prediction for each instance.
    """
    files: dict[str, str] = {}
    for attempt in attempts:
        if attempt.outcome != "unfinished":
            name = re.sub(r"[^\w.]+", "-", attempt.contender).strip("-.")
            row = {"instance_id": attempt.task, "model_name_or_path": name, "model_patch": attempt.patch}
            files[name] = files.get(name, "") + json.dumps(row) + "\n"
    for name, text in files.items():
        write_file(folder / f"{name}.jsonl", text)
    return [folder / f"{name}.jsonl" for name in files]
