import pytest
from hypothesis import settings

import geras

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def system(tmp_path_factory):
    geras.simulate_health_system(folder := tmp_path_factory.mktemp("system"), people=1500)
    return folder


@pytest.fixture
def without_figures(monkeypatch):
    """Drawing takes most of a small study's time."""
    monkeypatch.setattr("geras.report.study_files._draw", lambda figure, folder: "")
