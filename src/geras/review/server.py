"""Serves the pages on this computer alone."""

import logging
import secrets
import socket
import threading
import webbrowser
from pathlib import Path

from waitress import create_server

from geras.errors import GerasError
from geras.review.guard import guard
from geras.review.pages import pages


def serve(folder: Path, port: int, browser: bool) -> None:
    """Until the process is interrupted."""
    secret, ticket = secrets.token_hex(16), secrets.token_hex(16)
    guard(app := pages(folder, secret), secret, ticket)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError):
        raise GerasError(
            f"Port {port} is taken or forbidden. Choose another with --port, or review in a spreadsheet with "
            "--to-sheet."
        ) from None
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with listener:
        # A response beyond `outbuf_overflow` would wait in the system's temporary folder, and a chart must not.
        server = create_server(app, sockets=[listener], outbuf_overflow=1 << 40, max_request_body_size=200_000)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        print(f"{address}/{secret}/\nOpen this link on this computer, and keep it private. Ctrl+C stops.", flush=True)
        if browser:
            threading.Thread(target=webbrowser.open, args=[f"{address}/{ticket}/"], daemon=True).start()
        try:
            server.run()
        finally:
            server.close()
