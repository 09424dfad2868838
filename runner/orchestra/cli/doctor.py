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
    help="Also try the setup (or CMD) and the checks in a sandbox, with no model.",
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

    Exits 2 if a run could not start. With --setup, no key is needed, and it exits 1 if the setup fails and 3
    if a check does. Only --live spends money, and exits 1 if a model, the sandbox or the forge fails.
    """
    from orchestra.cli.foreground import until_signalled
    from orchestra.maintenance.doctor import Doctor

    diagnosis = Doctor(request_from(setup=[each for each in setup if each], **given), orchestra_home())

    async def examine() -> list["Diagnostic"]:
        findings = []
        async for finding in diagnosis.findings(bool(setup), lambda text: say(text, err=True), live=live):
            findings.append(finding)
            if not as_json:
                _show(finding)
        return findings

    findings = until_signalled(examine())
    failed = next((each.subject for each in findings if each.required and not each.ok), None)
    if as_json:
        print_json({"ok": failed is None, "findings": findings})
    codes = {None: 0, "Check": Status.CHECKS_FAILED.exit_code}
    codes |= dict.fromkeys(["Setup", "Model", "Publishing", "Workspace"], Status.FAILED.exit_code)
    return codes.get(failed, USAGE_EXIT_CODE)


def _show(finding: "Diagnostic") -> None:
    mark, color = ("ok", None) if finding.ok else ("FAIL", "red") if finding.required else ("note", "yellow")
    say(f"{mark:<5} {finding.subject:<11}" + finding.detail.replace("\n", "\n" + " " * 17), color=color)
