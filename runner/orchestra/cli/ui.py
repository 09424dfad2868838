"""`orchestra ui`."""

import click

from orchestra.cli.output import say, warn


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), help="The port, or 0 for any free one.  [default: 7420, if free]"
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
def ui(port: int | None, host: str, no_open: bool) -> int:
    """Review, steer and start runs in the browser. Runs continue after the server stops.

    The first line printed is the address. It contains a token, with which anyone can start runs as you.
    """
    import threading
    import webbrowser

    from orchestra.core.home import orchestra_home
    from orchestra.journal.moved_repos import follow_move
    from orchestra.web.server import WebServer

    server = WebServer(orchestra_home(), follow_move(".", orchestra_home()), host, port)
    say(server.address)
    if not server.is_loopback:
        warn(f"Other machines can reach {host}, and nothing is encrypted. An SSH tunnel is safer.")
    say("Press Ctrl-C to stop. Runs continue without it.", err=True)
    if not no_open:
        # With some browsers, `webbrowser.open` blocks until they close.
        threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
    server.run()
    return 0
