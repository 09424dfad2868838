"""A command's output as text that is safe to store and show."""

from collections.abc import Mapping

from orchestra.core.secrets import Redactor
from orchestra.core.text import clip
from orchestra.core.workspace import CommandResult
from orchestra_sandbox.sandbox import Completed, Sandbox


async def run_redacted(
    sandbox: Sandbox,
    redact: Redactor,
    command: str,
    *,
    timeout: float,
    env: Mapping[str, str] | None = None,
    output_limit: int = 30_000,
    as_job: bool = False,
) -> CommandResult:
    """Run a command, and return its result with the output redacted and cut to `output_limit`."""
    # A cut can leave half a secret, which no redactor knows. So take more, and drop that much afterwards.
    keep = output_limit // 2 + redact.longest
    done = await sandbox.run(command, timeout=timeout, env=env, keep=keep, as_job=as_job)
    return redacted(done, redact, output_limit)


def redacted(done: Completed, redact: Redactor, output_limit: int) -> CommandResult:
    """Return the result of a command that `run_redacted` started."""
    margin = redact.longest
    if done.omitted:
        head, tail = (redact(part.decode(errors="replace")) for part in (done.head, done.tail))
        cut = f"\n[... about {done.omitted + 2 * margin:,} bytes cut ...]\n"
        text = head[: max(len(head) - margin, 0)] + cut + tail[margin:]
        return CommandResult(done.exit_code, text, done.seconds, done.output_path, done.job)
    text = redact((done.head + done.tail).decode(errors="replace"))
    path = done.output_path if len(text) > output_limit else None
    return CommandResult(done.exit_code, clip(text, output_limit), done.seconds, path, done.job)
