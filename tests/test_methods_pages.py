"""Each table and figure that docs/methods names is one that its study's source can write."""

import ast
import re

import pytest

from geras.studies.detection.comparison import _MEASURES
from geras.studies.kinds import KINDS
from geras.studies.short_form.structure import _PROJECTIONS

from helpers import ROOT

STUDIES = ROOT / "src" / "geras" / "studies"
MAKERS = {
    "Table": ["tables/{}.csv"],
    "characteristics": ["tables/{}.csv"],
    "Figure": ["figures/{}.svg"],
    "flow_of": ["tables/{}.csv", "figures/{}.svg"],
}
NAMED_IN_A_LOOP = {
    "detection": {f"tables/{measure}.csv" for measure in _MEASURES},
    "short-form": {f"figures/{name}.svg" for name in _PROJECTIONS},
}


def written_by(kind):
    found = set(NAMED_IN_A_LOOP.get(kind, ()))
    for path in [*(STUDIES / "shared").glob("*.py"), *(STUDIES / kind.replace("-", "_")).glob("*.py")]:
        for call in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(call, ast.Call) and (patterns := MAKERS.get(getattr(call.func, "id", ""))):
                name = call.args[call.func.id == "flow_of"]
                found |= {pattern.format(name.value) for pattern in patterns if isinstance(name, ast.Constant)}
    return found


@pytest.mark.parametrize("kind", KINDS)
def test_the_files_named_are_written(kind):
    page = (ROOT / "docs" / "methods" / f"{kind}.md").read_text("utf-8")
    named = set(re.findall(r"`((?:tables|figures)/[^`]*)`", page))
    assert named and named - written_by(kind) == set()
