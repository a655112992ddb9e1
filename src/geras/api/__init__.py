"""The public verbs. The command line calls these and nothing else."""

from geras.api.reading import check, load
from geras.api.scoring import explain, explain_as_text, score, score_to_file
from geras.errors import GerasError
from geras.records.tables import Records

__all__ = ["GerasError", "Records", "check", "explain", "explain_as_text", "load", "score", "score_to_file"]
