"""geras finds the frail people whom diagnosis codes miss, from claims and health records."""

from geras.version import VERSION as __version__  # noqa: F401

TYPE_CHECKING = False  # Importing `typing` and the engine here would slow every `geras --help`.
if TYPE_CHECKING:
    from geras.api import GerasError, Records, check, explain, load, score, score_to_file

__all__ = ["GerasError", "Records", "check", "explain", "load", "score", "score_to_file"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'geras' has no attribute {name!r}")
    from geras import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
