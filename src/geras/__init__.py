"""geras finds the frail people whom diagnosis codes miss, from claims, health records and notes."""

from importlib import import_module

from geras.version import VERSION as __version__  # noqa: F401

TYPE_CHECKING = False  # Importing `typing` here would slow every `geras --help`.
if TYPE_CHECKING:
    from geras.api.demo import demo as demo
    from geras.api.export import export as export
    from geras.api.mentions import mentions as mentions
    from geras.api.mentions import mentions_to_file as mentions_to_file
    from geras.api.reading import check as check
    from geras.api.reading import load as load
    from geras.api.review import review_from_sheet as review_from_sheet
    from geras.api.review import review_to_sheet as review_to_sheet
    from geras.api.review import serve_review as serve_review
    from geras.api.scoring import explain as explain
    from geras.api.scoring import score as score
    from geras.api.scoring import score_to_file as score_to_file
    from geras.api.screening import screen as screen
    from geras.api.studies import Results as Results
    from geras.api.studies import init as init
    from geras.api.studies import run as run
    from geras.api.topics import apply_topics as apply_topics
    from geras.api.topics import apply_topics_to_file as apply_topics_to_file
    from geras.api.topics import fit_topics as fit_topics
    from geras.errors import GerasError as GerasError
    from geras.models.items.choice import ShortFormClassifier as ShortFormClassifier
    from geras.models.linear import AdaptiveLasso as AdaptiveLasso
    from geras.models.linear import Stepwise as Stepwise
    from geras.models.selection import ElbowSelector as ElbowSelector
    from geras.records.tables import Records as Records
    from geras.simulate.health_system import simulate_health_system as simulate_health_system
    from geras.topics.estimator import StableTopics as StableTopics

# Each name is imported when it is first used, so that scoring does not wait for Numba.
_HOMES = {
    "api.demo": ("demo",),
    "api.export": ("export",),
    "api.mentions": ("mentions", "mentions_to_file"),
    "api.reading": ("check", "load"),
    "api.review": ("review_from_sheet", "review_to_sheet", "serve_review"),
    "api.scoring": ("explain", "score", "score_to_file"),
    "api.screening": ("screen",),
    "api.studies": ("Results", "init", "run"),
    "api.topics": ("apply_topics", "apply_topics_to_file", "fit_topics"),
    "errors": ("GerasError",),
    "models.items.choice": ("ShortFormClassifier",),
    "models.linear": ("AdaptiveLasso", "Stepwise"),
    "models.selection": ("ElbowSelector",),
    "records.tables": ("Records",),
    "simulate.health_system": ("simulate_health_system",),
    "topics.estimator": ("StableTopics",),
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"geras.{module}"), name)
    raise AttributeError(f"module 'geras' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
