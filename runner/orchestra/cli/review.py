"""`orchestra review`."""

from typing import Any

import click

from orchestra.cli.output import json_option, print_json, say
from orchestra.cli.run_options import request_from, run_flags
from orchestra.config.run_options import Front
from orchestra.core.errors import UsageError


@click.command()
@click.argument("target", metavar="PR|RANGE")
@click.option("--post", is_flag=True, help="Leave the findings on the pull request, as line comments.")
@run_flags(Front.REVIEW)
@json_option
def review(target: str, post: bool, as_json: bool, **given: Any) -> int:
    """Review a change, read-only: a pull request's number or address, or a range such as main..topic.

    One name alone, such as main, means from there to HEAD.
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
    asked = review_of(target, request_from(**given), orchestra_home(), post=post)
    run_state = run_in_foreground(asked.request)
    # Printed first, so that a forge's refusal does not lose it.
    if as_json:
        found = asked.findings(run_state.summary)[1]
        findings = [{"path": each.path, "line": each.line, "body": each.body} for each in found]
        print_json(vars(result_of(run_state)) | {"findings": findings})
    else:
        print_outcome(run_state, as_json=False)
    if post and asked.pull and run_state.status is Status.SUCCEEDED:
        comments = count(asked.post(run_state.summary), "line comment")
        say(f"Posted the review, with {comments}: {asked.pull.url}", err=True)
    return run_state.status.exit_code
