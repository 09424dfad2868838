"""Runs a program that takes its prompt on its input, and ends when it has answered."""

from collections.abc import Mapping, Sequence

from orchestra.agents.engines.engine import EngineFailed, Launch

_OUTPUT_BYTES = 2**16


async def run_once(launch: Launch, arguments: Sequence[str], env: Mapping[str, str]) -> None:
    """Run the program to its end. Raises `EngineFailed`, with what it last said, unless it exits with 0."""
    prompt = launch.prompt if launch.saved else f"{launch.recap}\n\n{launch.prompt}".strip()
    async with launch.sandbox.start(arguments, env) as process:
        await process.write(prompt.encode())
        process.close_input()
        output = b""
        while chunk := await process.read():
            output = (output + chunk)[-_OUTPUT_BYTES:]
        ended = await process.wait()
    if ended.code:
        said = f"{output.decode(errors='replace')}\n{ended.errors}".strip()
        raise EngineFailed(f"It exited with {ended.code}. {said}".strip())
