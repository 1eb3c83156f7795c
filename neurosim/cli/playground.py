"""`neurosim playground`."""

import threading
import webbrowser
from typing import Annotated

import typer


def run_command(
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATA]", help="The data to open: a table, an .npz, a directory or a built-in."
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help="The port on 127.0.0.1. Default: 8750, or else any free port."
        ),
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the page's address.")
    ] = False,
) -> None:
    """Watch networks learn, and circuits run, in the browser.

    Example: neurosim playground iris
    """
    from neurosim.playground.server import run_server  # `--help` does not need the web framework

    def open_page(url: str) -> None:
        print(f"The playground is at {url} (Ctrl-C stops it)", flush=True)
        if not no_browser:  # in a thread, since a console browser blocks until it exits
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    run_server(data, port, open_page)
