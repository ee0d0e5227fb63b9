"""The `equiclass lab` command."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def run_lab_command(
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="A table to analyse, or a saved result.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="The port; 0 selects a free one.")] = 8765,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
) -> None:
    """Analyse a table, or explore equivalence classes, on a local web page."""
    import threading
    import webbrowser

    import equiclass
    from equiclass.lab.server import build_app, run_server

    def announce_url(url: str) -> None:
        print(url, flush=True)
        logging.getLogger("equiclass").info("The lab is running. Ctrl-C stops it.")
        if browser:
            # With some browsers, `webbrowser.open` blocks until the browser exits.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    app = (
        build_app(equiclass.load(file))
        if file and _is_result_file(file)
        else build_app(table_path=file)
    )
    with suppress(KeyboardInterrupt):
        run_server(app, port, announce_url)


def _is_result_file(path: Path) -> bool:
    """Return whether `path` starts with a JSON object, since a result can have any suffix.

    If the file can't be read, its suffix decides.
    """
    with suppress(OSError), path.expanduser().open("rb") as file:
        return file.read(256).lstrip().startswith(b"{")
    return path.suffix.lower() == ".json"
