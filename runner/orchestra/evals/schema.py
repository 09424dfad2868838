"""The schema of a suite's file."""

from typing import Annotated, Any, Self

import regex
from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from orchestra.config.located import plain
from orchestra.config.values import (
    Amount,
    Commands,
    Count,
    Fraction,
    Id,
    Names,
    Positive,
    Settings,
    Text,
    Word,
    as_list,
)
from orchestra.core.proof import TeamOutcome
from orchestra.evals.json_paths import compile_path

MAX_CASES = 500
MAX_FILES = 200
MAX_PATTERN_LENGTH = 1000
# The regex library spells a counted repeat out when it compiles it, and no timeout covers that.
_MAX_REPEATS = 100_000


def _regex(pattern: str) -> str:
    repeats = 1
    for least in regex.findall(r"\{(\d+)", pattern):
        repeats *= max(1, int(least[:9]))
    if len(pattern) > MAX_PATTERN_LENGTH or repeats > _MAX_REPEATS:
        raise ValueError(f"Keep to {MAX_PATTERN_LENGTH:,} characters and {_MAX_REPEATS:,} counted repeats.")
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"Write a regular expression: {error}.") from None
    return pattern


def _json_path(path: str) -> str:
    compile_path(path)
    return path


def _glob(pattern: str) -> str:
    pattern = pattern.removeprefix("./")
    if not any(compiled.include for compiled in GitIgnoreSpec.from_lines([pattern]).patterns):
        raise ValueError("Write a path, or a pattern such as tests/*.py.")
    return pattern


def _file_path(path: str) -> str:
    parts = path.lower().split("/")
    if any(part in ("", ".", "..", ".git") for part in parts) or not path.isprintable() or "\\" in path:
        raise ValueError("Write a path from the repository's root, such as src/app.py.")
    return path


def _as_changes(value: Any) -> Any:
    """Read `true` as any file, and `false` as no file."""
    return ["*"] if value is True else [] if value is False else as_list(value)


def _as_judge(value: Any) -> Any:
    return {"rubric": value} if isinstance(value, str) else value


Data = Annotated[Any, AfterValidator(plain)]
_ONE_OR_MORE = BeforeValidator(as_list, json_schema_input_type=str | list[str])
_Globs = tuple[Annotated[Word, AfterValidator(_glob)], ...]
Files = Annotated[dict[Annotated[str, AfterValidator(_file_path)], Text], Field(max_length=MAX_FILES)]


class Judge(Settings):
    rubric: Word = Field(description="What a good answer does, for a model to score from 0 to 1.")
    threshold: Annotated[Fraction, Field(gt=0)] = Field(default=0.7, description="The score that passes.")


class Expected(Settings):
    """The assertions of one case. Each entry of a list is an assertion of its own."""

    contains: Commands = Field(default=(), description="Texts in the answer, in any letter case.")
    not_contains: Commands = Field(default=(), description="Texts that are not in it, in any letter case.")
    regex: Annotated[tuple[Annotated[Word, AfterValidator(_regex)], ...], _ONE_OR_MORE] = Field(
        default=(), description="Patterns that match somewhere in it."
    )
    min_length: Count = Field(default=0, description="Its fewest characters.")
    max_length: Count | None = Field(default=None, description="Its most characters.")
    json_path: dict[Annotated[str, AfterValidator(_json_path)], Data] = Field(
        default={}, description="Values by JSONPath, in an answer that is JSON or has it in a code fence."
    )
    tools_called: Names = Field(default=(), description="Tools that some agent called.")
    tools_not_called: Names = Field(default=(), description="Tools that no agent called.")
    files_changed: (
        Annotated[_Globs, BeforeValidator(_as_changes, json_schema_input_type=bool | str | list[str])] | None
    ) = Field(
        default=None, description="Patterns that each match a changed file; true for any, false for none."
    )
    files_not_changed: Annotated[_Globs, _ONE_OR_MORE] = Field(
        default=(), description="Patterns that match no changed file."
    )
    checks_pass: bool | None = Field(default=None, description="Whether the checks pass on the change.")
    outcome: TeamOutcome | None = Field(default=None, description="What the team says of the goal.")
    max_cost: Amount | None = Field(default=None, description="The most that it costs, in US dollars.")
    max_steps: Positive | None = Field(default=None, description="Its most model calls.")
    judge: Annotated[Judge, BeforeValidator(_as_judge, json_schema_input_type=str | Judge)] | None = Field(
        default=None, description="A rubric, by which a model scores the answer."
    )

    @property
    def asserted(self) -> list[str]:
        """The keys that assert something."""
        fields = type(self).model_fields
        return [name for name, field in fields.items() if getattr(self, name) != field.default]

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if not self.asserted:
            raise ValueError("It asserts nothing, so it could never fail. Add one, such as `contains`.")
        if self.max_length is not None and self.min_length > self.max_length:
            raise ValueError("No answer could pass: `min_length` is above `max_length`.")
        return self


class Input(Settings):
    prompt: Word = Field(description="The goal.")
    state: dict[str, Data] = Field(default={}, description="Fills {placeholders}; other keys are shown.")
    files: Files = Field(default={}, description="Files to commit first, on top of the suite's.")


class Case(Settings):
    name: Word = Field(description="What it shows.")
    input: Input
    expected: Expected
    checks: Commands | None = Field(default=None, description="In place of the suite's checks.")


class Target(Settings):
    """With neither key, the repository's team."""

    agent_id: Id | None = Field(default=None, description="The agent to test.")
    workflow_id: Id | None = Field(default=None, description="The workflow to test.")

    @model_validator(mode="after")
    def _only_one(self) -> Self:
        if self.agent_id and self.workflow_id:
            raise ValueError("Give `agent_id` or `workflow_id`, not both.")
        return self


class Suite(Settings):
    id: Id = Field(description="Its name on the command line. By default, its file's.")
    name: Text = Field(default="", description="A name for people.")
    description: Text = Field(default="", description="What it is for.")
    target: Target = Field(default_factory=Target, description="What it tests. By default, the team.")
    max_budget: Amount | None = Field(default=None, description="US dollars for all cases. By default, 10.")
    read_only: bool = Field(default=False, description="No setup, no checks, and no changes kept.")
    empty_repository: bool = Field(default=False, description="Cases see `files` alone, not the project.")
    files: Files = Field(default={}, description="Files to commit before each case.")
    setup: Commands | None = Field(default=None, description="In place of the repository's setup.")
    checks: Commands | None = Field(default=None, description="In place of the repository's checks.")
    test_cases: Annotated[tuple[Case, ...], Field(max_length=MAX_CASES)] = ()
