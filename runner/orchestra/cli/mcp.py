"""`orchestra mcp`."""

from pathlib import Path

import click

from orchestra.cli.output import say

DEFAULT_PORT = 8765


@click.command()
@click.option(
    "--repo",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="The repository to serve.  [default: the current folder's]",
)
@click.option("--http", is_flag=True, help="Serve HTTP on 127.0.0.1, with a bearer token.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help=f"The port, or 0 for any free one.  [default: {DEFAULT_PORT}]",
)
def mcp(repo: Path | None, http: bool, port: int | None) -> None:
    """Serve Orchestra to an assistant as an MCP server, over stdio unless --http is given.

    The HTTP token is ORCHESTRA_MCP_TOKEN. If that is unset, a new token is printed after the address.
    """
    if port is not None and not http:
        raise click.UsageError("--port needs --http.")
    from orchestra.mcp_server.project import ServedRepository
    from orchestra.mcp_server.server import create_server

    project = ServedRepository((repo or Path()).expanduser().absolute())
    if repo:
        project.open()
    if http:
        from orchestra.mcp_server.http import serve

        serve(create_server(project), DEFAULT_PORT if port is None else port, say)
    else:
        create_server(project).run("stdio")
