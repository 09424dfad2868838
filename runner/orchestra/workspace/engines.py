"""Gives agents' sandboxes the run's engines.

With Docker they are layers on top of the project's snapshot. So one snapshot serves every engine and
Orchestra's own loop, and the sandboxes of the checks never hold an engine.
"""

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack
from dataclasses import dataclass

from orchestra.core.engines import EngineInfo
from orchestra.environment.engines.installed import find_installed, install_prefix, program_folder
from orchestra.workspace import snapshots
from orchestra.workspace.live_sandbox import LiveSandbox
from orchestra.workspace.template import SandboxTemplate

Install = Callable[[LiveSandbox, Sequence[str]], Awaitable[None]]
"""Runs one agent's install commands in a sandbox."""


@dataclass(frozen=True)
class SandboxEngines:
    """The programs to copy into a sandbox, and the commands to install others with."""

    programs: tuple[EngineInfo, ...] = ()
    installs: tuple[tuple[str, ...], ...] = ()

    def check(self, template: SandboxTemplate) -> None:
        """Raise `RunFailed` if the template's image cannot run one of the programs. This blocks."""
        if template.image:
            from orchestra.environment.engines.layer import require_runnable
            from orchestra.environment.image import base_image_name

            name = base_image_name(template.environment)
            for engine in self.programs:
                require_runnable(find_installed(engine), template.image, name, template.home)

    def mounts(self) -> dict[str, str]:
        """Return the installed programs' folders, by the paths at which bubblewrap shows them."""
        return {
            program_folder(engine, "bubblewrap"): str(find_installed(engine).folder)
            for engine in self.programs
        }

    async def image_on(
        self,
        image: str,
        template: SandboxTemplate,
        launch: Callable[[str], AbstractAsyncContextManager[LiveSandbox]],
        install: Install,
    ) -> str:
        """Return the id of `image` with a layer for each engine, building those that are missing."""
        from orchestra.environment.engines.layer import find_layer, layer_tag, with_program

        home, labels = template.home, snapshots.layer_labels(template.home)
        for engine in self.programs:
            installed = await asyncio.to_thread(find_installed, engine)
            image = await asyncio.to_thread(with_program, installed, image, labels, home, template.progress)
            snapshots.mark_used(home, image)
        for commands in self.installs:
            tag = layer_tag(image, commands, template.environment.env)
            with ExitStack() as lock:
                await snapshots.wait_for_lock(lock, home.image_locks / tag.replace(":", "-"))
                if not (found := await asyncio.to_thread(find_layer, tag)):
                    async with launch(image) as live:
                        await install(live, commands)
                        template.progress("Saving the installed agent for the next runs")
                        found = await live.sandbox.commit(tag, labels)
                    await live.close()
            image = found
            snapshots.mark_used(home, image)
        return image


def in_prefix(commands: Sequence[str], command: str) -> str:
    """Return one of an agent's install commands as it is run: in the home folder, with `PREFIX` set."""
    prefix = f'"$HOME"/{shlex.quote(install_prefix(commands))}'
    return f'cd && export PREFIX={prefix} && mkdir -p "$PREFIX" || exit\n{command}'
