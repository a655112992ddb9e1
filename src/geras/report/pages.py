"""What every page shares. A page is one file that needs no network, and text from the data is always escaped."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from geras.errors import counted
from geras.report import charts, text
from geras.version import VERSION

TEMPLATES = Path(__file__).with_name("templates")


def render_page(template: str, **content: Any) -> str:
    return _environment().get_template(template).render(**content)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        count="{:,}".format, number=text.number, words=lambda name: name.replace("_", " "), evidence=text.evidence_text
    )
    environment.globals.update(charts=charts, percent=_percent, counted=counted, version=VERSION)
    return environment


def _percent(part: float, whole: int) -> str:
    """A share that is never rounded to none or to all."""
    if 0 < part < whole and not 0.005 < part / whole < 0.995:
        return "<1%" if part < whole / 2 else ">99%"
    return f"{part / whole:.0%}" if whole else ""
