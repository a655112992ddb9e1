"""The pages of the reviews. An address holds the reviewer's name and an item's code, and nothing else."""

from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, abort, current_app, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from jinja2 import StrictUndefined

from geras.errors import GerasError, counted
from geras.report.pages import TEMPLATES
from geras.review import wording
from geras.review.agreement import agreement
from geras.review.desk import Desk, following, reviewer_name
from geras.store.reviews import ADJUDICATED, Reviews, as_table

_ASSETS = {path.name: path for path in [TEMPLATES / "page.css", *Path(__file__).with_name("assets").iterdir()]}
_TYPES = {".css": "text/css", ".js": "text/javascript"}  # Windows's own list often has the second wrong.
_KIND = "/<any(topics, terms, charts):kind>"
_ITEM = f"{_KIND}/<any(review, adjudicate):task>"
routes = Blueprint("pages", __name__)


def pages(folder: Path, secret: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["FOLDER"] = folder
    app.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.globals.update(
        counted=counted, label=wording.label, pieces=wording.pieces, choices=wording.CHOICE_WORDS, link=_link
    )
    app.register_blueprint(routes, url_prefix=f"/{secret}")
    return app


@routes.before_request
def _open() -> None:
    g.reviews = Reviews(current_app.config["FOLDER"])
    g.name = request.args.get("reviewer", "")


@routes.teardown_request
def _close(_: BaseException | None) -> None:
    if "reviews" in g:
        g.reviews.file.close()


def _link(page: str, **parts: str) -> str:
    return url_for(f"pages.{page}", _external=False, **dict[str, Any](parts, reviewer=g.name))


@routes.get("/assets/<name>")
def asset(name: str) -> Response:
    path = _ASSETS.get(name) or abort(404)
    return Response(path.read_bytes(), mimetype=_TYPES[path.suffix])


@routes.get("/")
def home() -> str:
    try:
        g.name = reviewer_name(g.reviews, g.name)
    except GerasError as error:
        problem, g.name = str(error) if g.name else "", ""
        return render_template("welcome.html", names=g.reviews.names(), problem=problem)
    desks = [(Desk(g.reviews, kind, g.name), offer) for kind, offer in g.reviews.offers().items()]
    return render_template("home.html", desks=desks)


@routes.get(f"{_KIND}/agreement")
def compare(kind: str) -> str:
    desk = Desk(g.reviews, kind, g.name)
    seen = desk.seen()
    simulated = {given.reviewer for given in seen if given.simulated}
    return render_template("agreement.html", desk=desk, pairs=agreement(as_table(seen)), simulated=simulated)


@routes.post(f"{_KIND}/agreement")
def take_up_adjudication(kind: str) -> ResponseReturnValue:
    Desk(g.reviews, kind, g.name).take_up_adjudication()
    return redirect(_link("compare", kind=kind), 303)


@routes.get(_ITEM)
def resume(kind: str, task: str) -> ResponseReturnValue:
    """Goes to the next item that lacks an answer."""
    codes, done = _work(Desk(g.reviews, kind, g.name), task)
    if code := following(codes, done, request.args.get("after", "")):
        return redirect(_link("item", kind=kind, task=task, code=code))
    return redirect(_link("compare", kind=kind))


@routes.get(f"{_ITEM}/<code>")
def item(kind: str, task: str, code: str) -> ResponseReturnValue:
    desk = Desk(g.reviews, kind, g.name)
    codes, done = _work(desk, task)
    if code not in codes or not (content := g.reviews.content(code)):
        return redirect(_link("resume", kind=kind, task=task))
    offer = g.reviews.offers()[kind]
    words = [*offer.keywords, *content["words"]] or ([desk.titles[code]] if kind == "terms" else [])
    return render_template(
        "chart.html" if kind == "charts" else "passages.html",
        **content,
        kind=kind,
        task=task,
        code=code,
        codes=codes,
        done=done,
        title=desk.titles[code],
        question=offer.question,
        pattern=wording.keyword_pattern(kind, words),
        others=desk.disputes()[code] if task == "adjudicate" else [],
    )


@routes.post(f"{_ITEM}/<code>")
def answer(kind: str, task: str, code: str) -> dict[str, str]:
    desk, said = Desk(g.reviews, kind, g.name), request.get_json()
    if not isinstance(said, dict) or not all(isinstance(said.get(part), str) for part in ("answer", "comment")):
        abort(400)
    if task == "review":
        desk.refuse_an_adjudicator()
    elif code not in desk.disputes():
        raise GerasError("There is no longer a disagreement here for you to settle.")
    reviewer = desk.name if task == "review" else ADJUDICATED
    g.reviews.record(kind, code, reviewer, said["answer"], said["comment"], who=desk.name)
    return {"next": _link("resume", kind=kind, task=task, after=code)}


def _work(desk: Desk, task: str) -> tuple[list[str], dict[str, Any]]:
    """The items of a task, and the answers so far."""
    if task == "adjudicate":
        return list(desk.disputes()), desk.adjudications()
    return [] if desk.only_adjudicates else list(desk.titles), desk.own
