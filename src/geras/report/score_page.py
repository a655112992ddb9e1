"""The score report: one HTML page that needs no network and runs no script."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from geras.errors import counted
from geras.instruments.comparison import Comparison
from geras.instruments.scorer import Scores
from geras.report import charts, text
from geras.report.score_figures import Figures
from geras.version import VERSION


def render(scores: Scores, comparison: Comparison | None) -> str:
    environment = Environment(
        loader=PackageLoader("geras.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        count="{:,}".format,
        number=text.number,
        words=lambda name: name.replace("_", " "),
        evidence=text.evidence_text,
    )
    environment.globals.update(charts=charts, percent=_percent, counted=counted)
    figures = Figures(scores)
    return environment.get_template("scores.html").render(
        version=VERSION,
        scores=scores,
        who=text.who_was_scored(scores),
        cautions=text.cautions(scores),
        comparison=comparison,
        distributions={definition.name: figures.distribution(definition) for definition in figures.scored},
        agreement=figures.agreement(),
        race_changes=figures.race_changes(),
        ranking=figures.ranking,
        frailest=figures.frailest(),
    )


def _percent(part: int, whole: int) -> str:
    """A share that is never rounded to none or to all."""
    if 0 < part < whole and not 0.005 < part / whole < 0.995:
        return "<1%" if part < whole / 2 else ">99%"
    return f"{part / whole:.0%}" if whole else ""
