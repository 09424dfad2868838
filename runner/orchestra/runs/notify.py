"""Notifying the user that a run has ended or is waiting. What agents wrote is passed only as data."""

import html
import logging
import os
import signal
import subprocess
from contextlib import suppress

from orchestra.config.user_settings import user_settings
from orchestra.core.codec import to_data, to_json
from orchestra.core.errors import OrchestraError
from orchestra.core.home import OrchestraHome
from orchestra.core.text import inert, one_line
from orchestra.report.result import result_of
from orchestra.report.run_state import RunState
from orchestra.report.verdict import headline

TIMEOUT_SECONDS = 30
_log = logging.getLogger("orchestra")


def notify(run_state: RunState, home: OrchestraHome) -> None:
    """Run the user's `notify` command and call their webhook. A failure is logged, and does not affect the
    run.
    """
    try:
        settings = user_settings(home).notify
    except OrchestraError as error:
        _log.warning("Nobody was notified: %s", error)
        return
    line = inert(
        f"Run {run_state.spec.id}: {headline(run_state)}. Goal: {one_line(run_state.spec.goal, 100)}"
    )
    # Chat services show `text`, and read <…> in it as a link or a mention.
    chat = html.escape(line, quote=False).replace("@", "@\u200b")
    body = to_json(
        {**to_data(result_of(run_state)), "repository": run_state.spec.repository, "text": chat}
    ).encode()
    if settings.command:
        variables = {
            "ORCHESTRA_RUN": run_state.spec.id,
            "ORCHESTRA_STATUS": run_state.status,
            "ORCHESTRA_TEXT": line,
        }
        _run(settings.command, variables, body, home)
    if settings.webhook:
        _post(settings.webhook, body)


def _run(command: str, variables: dict[str, str], body: bytes, home: OrchestraHome) -> None:
    """Run the command in the state folder, so that a relative path never names a repository's file."""
    with subprocess.Popen(
        command,
        shell=True,
        cwd=home.root,
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            process.communicate(body, TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            _log.warning("The notify command was stopped after %d seconds.", TIMEOUT_SECONDS)
            return
    if process.returncode:
        _log.warning("The notify command exited with %d.", process.returncode)


def _post(url: str, body: bytes) -> None:
    """Post to the webhook. Its address is a secret, so no log message includes it."""
    import httpx2

    try:
        headers = {"Content-Type": "application/json"}
        response = httpx2.post(url, content=body, headers=headers, timeout=TIMEOUT_SECONDS)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        _log.warning("The notify webhook could not be reached (%s).", type(error).__name__)
        return
    if not response.is_success:
        _log.warning("The notify webhook answered %d.", response.status_code)
