"""The score report: one HTML page that needs no network and runs no script."""

from geras.instruments.comparison import Comparison
from geras.instruments.scorer import Scores
from geras.report import text
from geras.report.pages import render_page
from geras.report.score_figures import Figures


def render(scores: Scores, comparison: Comparison | None) -> str:
    figures = Figures(scores)
    return render_page(
        "scores.html",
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
