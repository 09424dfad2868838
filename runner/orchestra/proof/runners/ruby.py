"""RSpec, Minitest and test-unit, whose results `hooks/ruby_hook.rb` records in unittest's format."""

from orchestra.proof.results import LOW_COVERAGE, OUTSIDE_TESTS
from orchestra.proof.runners.runner import ReportRequest, TestRunner, append_to_variable


def _setup(request: ReportRequest) -> str:
    # Ruby splits the variable at spaces, and knows no quotes.
    hook = "" if " " in request.folder else f"-r{request.folder}/ruby_hook.rb"
    return f"unset ORCHESTRA_IN_RUBY_TESTS; {append_to_variable('RUBYOPT', hook)}"


# rake is not listed, since a task may do more than run tests. The hook reaches the tests that it starts.
RUNNER = TestRunner(
    language="Ruby",
    command=r"rspec|rails test|ruby(?= (?:-\S+ )*-Itest )",
    settings_files=r"\.rspec",
    replace_options={r" --fail-fast(?:=\d+)?(?= |$)": ""},
    setup=_setup,
    hooks={"ruby_hook.rb": "ruby_hook.rb"},
    problems={
        r"^\d+ examples?, .* errors? occurred outside of examples": OUTSIDE_TESTS,
        r"^SimpleCov failed with exit": LOW_COVERAGE,
    },
    no_tests=r"^No examples found\.$|^0 runs, 0 assertions",
)
