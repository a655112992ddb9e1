import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import geras

import spark

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.register_profile("spark", settings.get_profile("quick"), max_examples=5, phases=["explicit", "generate"])


def pytest_addoption(parser):
    parser.addoption("--on-spark", action="store_true", help="run every query on Spark, which is many times slower")


def pytest_configure(config):
    settings.load_profile("spark" if config.getoption("--on-spark") else "quick")


def pytest_runtest_setup(item):
    if item.config.getoption("--on-spark") and (mark := item.get_closest_marker("not_on_spark")):
        pytest.skip(*mark.args)


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no worker is left alone with one at the end."""
    slowest = {
        f"test_{name}.py" for name in ("spark", "studies", "topics", "demo", "undiagnosed", "examples", "tutorial")
    }
    items.sort(key=lambda item: item.path.name not in slowest)


@pytest.fixture(scope="session", autouse=True)
def default_engine(request, tmp_path_factory):
    if not request.config.getoption("--on-spark"):
        yield
        return
    with spark.session("local[2]", tmp_path_factory.mktemp("spark")), pytest.MonkeyPatch.context() as patch:
        patch.setattr("geras.api.reading.ENGINES", ("spark", "duckdb"))
        yield


@pytest.fixture(scope="session")
def system(tmp_path_factory):
    geras.simulate_health_system(folder := tmp_path_factory.mktemp("system"), people=1500)
    return folder


@pytest.fixture
def saved(tmp_path):
    """A finished `study` with its reviews, and some `data` to screen."""
    shutil.unpack_archive(Path(__file__).with_name("saved_format_1.zip"), tmp_path)
    return tmp_path


@pytest.fixture
def without_figures(monkeypatch):
    """Drawing takes most of a small study's time."""
    monkeypatch.setattr("geras.report.study_files._draw", lambda figure, folder: "")
