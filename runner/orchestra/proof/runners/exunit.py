"""`mix test`, whose results `hooks/exunit_hook.exs` records in unittest's format."""

from orchestra.proof.results import LOW_COVERAGE
from orchestra.proof.runners.runner import TestRunner

# Mix has no option that loads a formatter from outside the project, but Elixir has.
_WITH_FORMATTER = (
    "elixir -r $ORCHESTRA_HOOKS/exunit_hook.exs -S mix test"
    " --formatter OrchestraFormatter --formatter ExUnit.CLIFormatter"
)

RUNNER = TestRunner(
    language="Elixir",
    command=r"(?<!-S )mix test",
    replace_options={r" --max-failures[= ]\d+(?= |$)": "", r"^mix test": _WITH_FORMATTER},
    hooks={"exunit_hook.exs": "exunit_hook.exs"},
    problems={
        r"^== Compilation error in file ": "some code does not compile",
        r"^Coverage test failed, threshold not met": LOW_COVERAGE,
    },
    no_tests=r"^There are no tests to run$",
)
