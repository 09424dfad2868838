"""PHPUnit and Pest, which write JUnit XML when they are asked to."""

from orchestra.proof.results import STOPPED_EARLY
from orchestra.proof.runners.runner import TestRunner

RUNNER = TestRunner(
    language="PHP",
    command=r"(?:php(?: -d ?\S+)* (?:\S*/)?|composer exec (?:-- )?)?(?:(?:simple-)?phpunit(?:\.phar)?|pest)"
    # Composer takes the options before a `--` for its own.
    r"(?: --(?= ))?|php artisan test",
    settings_files=r"phpunit(?:\.dist)?\.xml(?:\.dist)?",
    options="--log-junit {report}.xml",
    no_options_with=r"--log-junit|composer exec (?!.*--(?: |$))",
    replace_options={r" --(?:stop-on-(?:failure|error|defect)|bail)(?= |$)": ""},
    family=r"[^[]*?(?= with data set )",
    # The last row of a whole run's progress ends with a count.
    problems={r"^[.FEWRSIDN]+\n\nTime: ": STOPPED_EARLY},
    no_tests=r"^No tests executed!",
)
