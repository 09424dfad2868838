"""The tool that adds system packages to a sandbox."""

from orchestra.core.environment import PLAIN_PACKAGE
from orchestra.core.errors import ToolError
from orchestra.core.workspace import Workspace
from orchestra.tools.context import ToolContext


async def install_packages(context: ToolContext, workspace: Workspace, packages: list[str]) -> str:
    """Add system packages, such as `libpq-dev`, here and for the checks. It restarts the sandbox, so name them all
    at once. Not for pip, npm or Cargo packages.
    """
    if not packages or not all(map(PLAIN_PACKAGE.fullmatch, packages)) or not context.run.add_packages:
        raise ToolError("`packages` takes the plain names of system packages, one to an entry.")
    await context.run.add_packages(packages)
    await workspace.checkpoint(thorough=True)
    await workspace.close()
    await workspace.start()
    return "Installed, in a new sandbox with your files. Running processes, and what you installed by hand, are gone."


def can_install(context: ToolContext) -> bool:
    return context.run.add_packages is not None
