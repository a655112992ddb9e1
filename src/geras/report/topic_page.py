"""The page for browsing and searching topics."""

import base64
import hashlib

from geras.report.pages import TEMPLATES, render_page
from geras.topics.model import TopicModel
from geras.topics.summary import Survey, topics_table


def render(model: TopicModel, survey: Survey) -> str:
    table = topics_table(model, survey)
    script = (TEMPLATES / "topics.js").read_text(encoding="utf-8")
    return render_page(
        "topics.html",
        model=model,
        survey=survey,
        topics=[dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
