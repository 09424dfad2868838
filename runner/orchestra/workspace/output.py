"""A command's output as text that is safe to store and show."""

from collections.abc import Mapping

from orchestra.core.secrets import Redactor
from orchestra.core.text import clip
from orchestra.core.workspace import CommandResult
from orchestra_sandbox.sandbox import Sandbox


async def run_redacted(
    sandbox: Sandbox,
    redact: Redactor,
    command: str,
    *,
    timeout: float,
    env: Mapping[str, str] | None = None,
    output_limit: int = 30_000,
) -> CommandResult:
    """Run a command, and return its result with the output redacted and cut to `output_limit`."""
    # A cut can leave half a secret, which no redactor knows. So take more, and drop that much afterwards.
    margin = redact.longest
    done = await sandbox.run(command, timeout=timeout, env=env, keep=output_limit // 2 + margin)
    if done.omitted:
        head, tail = (redact(part.decode(errors="replace")) for part in (done.head, done.tail))
        cut = f"\n[... about {done.omitted + 2 * margin:,} bytes cut ...]\n"
        text = head[: max(len(head) - margin, 0)] + cut + tail[margin:]
        return CommandResult(done.exit_code, text, done.seconds, done.output_path)
    text = redact((done.head + done.tail).decode(errors="replace"))
    path = done.output_path if len(text) > output_limit else None
    return CommandResult(done.exit_code, clip(text, output_limit), done.seconds, path)
