"""Who may reach the pages. Other people may be logged in to this computer, and other sites open in the browser."""

import re
import secrets

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from geras.errors import GerasError, print_fault

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(app: Flask, secret: str, ticket: str) -> None:
    """The secret begins every path: a cookie would also go to whatever else listens on this computer.

    The ticket leads to the secret once. It is for the browser's command line, which other users can read.
    """
    tickets = [ticket]

    @app.before_request
    def admit() -> Response | None:
        host = request.headers.get("Host", "")
        if not re.fullmatch(r"(127\.0\.0\.1|localhost)(:\d+)?", host):
            return _said("These pages answer only on this computer.", 403)
        if request.method not in ("GET", "HEAD") and (
            request.headers.get("Origin", f"http://{host}") != f"http://{host}"
            or request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin"
        ):
            return _said("Answers are taken only from these pages.", 403)
        given = request.path.split("/")[1].encode()
        if tickets and secrets.compare_digest(given, ticket.encode()):
            tickets.clear()
            return Response(status=303, headers={"Location": f"/{secret}/"})
        if not secrets.compare_digest(given, secret.encode()):
            return _said("Open the link that `geras review` printed. It is new at each start.", 403)
        return None

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(Exception)
    def fail(error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return _said(f"{error.name}.", error.code or 500)
        if isinstance(error, GerasError):
            return _said(str(error), 409)
        print_fault(error)
        return _said("This is a fault in geras. The terminal shows where.", 500)


def _said(text: str, status: int) -> Response:
    return Response(text, status, mimetype="text/plain")
