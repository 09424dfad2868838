"""`orchestra doctor`."""

from typing import TYPE_CHECKING, Any

import click

from orchestra.cli.output import json_option, print_json, say
from orchestra.cli.run_options import request_from, run_flags
from orchestra.config.run_options import Front
from orchestra.core.home import orchestra_home
from orchestra.core.status import USAGE_EXIT_CODE, Status

if TYPE_CHECKING:
    from orchestra.maintenance.doctor import Diagnostic


@click.command()
@click.option(
    "--setup",
    multiple=True,
    is_flag=False,
    flag_value="",
    metavar="[CMD]",
    help="Also run the setup (or CMD) and the checks in a sandbox.",
)
@click.option(
    "--live",
    is_flag=True,
    help="Also call each model (a few cents), start the sandbox and check the forge's token.",
)
@run_flags(Front.DOCTOR)
@json_option
def doctor(setup: tuple[str, ...], live: bool, as_json: bool, **given: Any) -> int:
    """Check Git, the repository, the team, the sandbox and the keys.

    Only --live spends money, and --setup needs no key.

    \b
    Exit codes: 0 ready, 1 the setup or a live test failed, 2 a run could not
    start, 3 a check failed or nothing can be verified.
    """
    from orchestra.maintenance.doctor import Doctor
    from orchestra.runs.signals import until_signalled

    checker = Doctor(request_from(setup=[command for command in setup if command], **given), orchestra_home())

    async def examine() -> list["Diagnostic"]:
        findings = []
        async for finding in checker.findings(bool(setup), lambda text: say(text, err=True), live=live):
            findings.append(finding)
            if not as_json:
                _show(finding)
        return findings

    findings = until_signalled(examine())
    failed = next((finding.subject for finding in findings if finding.required and not finding.ok), None)
    if as_json:
        print_json({"ok": failed is None, "findings": findings})
    codes: dict[str | None, int] = {None: 0}
    codes |= dict.fromkeys(["Check", "Recipe"], Status.CHECKS_FAILED.exit_code)
    codes |= dict.fromkeys(["Setup", "Model", "Publishing", "Workspace"], Status.FAILED.exit_code)
    return codes.get(failed, USAGE_EXIT_CODE)


def _show(finding: "Diagnostic") -> None:
    mark, color = ("ok", None) if finding.ok else ("FAIL", "red") if finding.required else ("note", "yellow")
    say(f"{mark:<5} {finding.subject:<11}" + finding.detail.replace("\n", "\n" + " " * 17), color=color)
