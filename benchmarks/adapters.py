"""How the processor time of one model call grows with its history. Run: python -m benchmarks.adapters

Only the calling thread is timed, so the fake server's work is left out. Each step adds 1 kB of output.
"""

import asyncio
import statistics
import time

from orchestra.core.messages import Message, Reply, Stop, ToolCall, ToolResult
from tests.support.providers import call
from tests.support.providers.clients import APIS, TASK, connected

LENGTHS = (10, 200, 1000)
SAMPLES = 9


def history_of(steps: int) -> list[Message]:
    history: list[Message] = [TASK]
    for step in range(steps):
        made = ToolCall(f"call_{step}", "shell", {"command": f"cat {step}"})
        history += [
            Reply(calls=(made,), stop=Stop.TOOLS),
            ToolResult(made.id, made.name, "some text\n" * 100),
        ]
    return history


async def seconds_per_call(api: str, steps: int) -> float:
    history, samples = history_of(steps), []
    async with connected(api, lambda asked: call("shell", command="ls")) as client:
        for _ in range(SAMPLES):
            start = time.thread_time()
            await client.step(history)
            samples.append(time.thread_time() - start)
    return statistics.median(samples)


async def main() -> None:
    for api in APIS:
        first, *rest = [await seconds_per_call(api, steps) for steps in LENGTHS]
        ratios = (f"x{each / first:.1f} at {steps}" for each, steps in zip(rest, LENGTHS[1:], strict=True))
        print(f"{api:<10} {first * 1000:.1f} ms at {LENGTHS[0]} steps,", ", ".join(ratios))


if __name__ == "__main__":
    asyncio.run(main())
