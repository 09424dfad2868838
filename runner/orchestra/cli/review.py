"""`orchestra review`."""

from typing import Any

import click

from orchestra.cli.output import json_option, print_json, say
from orchestra.cli.run_options import request_from, run_flags
from orchestra.config.run_options import Front
from orchestra.core.errors import UsageError


@click.command()
@click.argument("target", metavar="PR|RANGE")
@click.option("--post", is_flag=True, help="Post the findings as line comments on the pull request.")
@run_flags(Front.REVIEW)
@json_option
def review(target: str, post: bool, as_json: bool, **given: Any) -> int:
    """Review a pull request (a number or URL) or a range such as main..topic, without changing it.

    A single name, such as main, means the range from there to HEAD.
    """
    from orchestra.cli.foreground import run_in_foreground
    from orchestra.cli.summary import print_outcome
    from orchestra.core.home import orchestra_home
    from orchestra.core.status import Status
    from orchestra.core.text import count
    from orchestra.publish.reviews import review_of
    from orchestra.report.result import result_of

    if given["base"] or given["include_dirty"]:
        raise UsageError("A review takes neither --base nor --include-dirty: PR|RANGE says what to read.")
    plan = review_of(target, request_from(**given), orchestra_home(), post=post)
    run_state = run_in_foreground(plan.request)
    # Printed first, so that a forge's refusal does not lose it.
    if as_json:
        found = plan.findings(run_state.summary)[1]
        findings = [{"path": finding.path, "line": finding.line, "body": finding.body} for finding in found]
        print_json(vars(result_of(run_state)) | {"findings": findings})
    else:
        print_outcome(run_state, as_json=False)
    if post and plan.pull and run_state.status is Status.SUCCEEDED:
        comments = count(plan.post(run_state.summary), "line comment")
        say(f"Posted the review, with {comments}: {plan.pull.url}", err=True)
    return run_state.status.exit_code
