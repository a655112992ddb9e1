"""Every study, on a simulated health system."""

from pathlib import Path

import tomli_w

from geras import progress
from geras.api.reading import FilePath, plain_errors
from geras.errors import GerasError
from geras.simulate.health_system import simulate_health_system
from geras.store.study_folder import REPORT

PEOPLE = 4000
_SIMULATED = "simulated patients"
_REMARK = "The patients are simulated: this shows that the method runs, and not how accurate it is."
STUDIES = {
    "claims-frailty": {
        "title": f"A frailty index from claims, in {_SIMULATED}",
        "labels": "simulated/fried.csv",
        "outcome_dates": "simulated/outcomes.csv",
        "folds": 5,
    },
    "note-frailty": {
        "title": f"Frailty in the notes of {_SIMULATED}",
        "validate_by_site": True,
        "topics": {"topics": 50, "iterations": 300},
    },
    "undiagnosed": {
        "title": f"Undiagnosed dementia in {_SIMULATED}",
        "condition": "dementia",
        "folds": 5,
        "topics": {"topics": 50, "iterations": 200, "sample": 5000},
    },
    "detection": {
        "title": f"Sarcopenia in the records of {_SIMULATED}",
        "labels": "simulated/sarcopenia.csv",
        "folds": 4,
    },
    "short-form": {
        "title": f"A short Kihon Checklist, in {_SIMULATED}",
        "data": "simulated/kihon.csv",
        "instrument": "kihon",
        "folds": 4,
        "curves_up_to": 8,
        "embed": 500,
    },
}


def demo(folder: FilePath = "geras-demo", threads: int | None = None) -> str:
    """Simulate a health system, run every study on it, screen and export. Returns the summary, with the pages' paths.

    Each study's file is left in the folder, to change and run again.
    """
    home = Path(folder)
    with plain_errors():
        files = {
            home / f"{name}.toml": tomli_w.dumps(
                {"study": name, "data": "simulated/data", "remark": _REMARK, **settings}
            )
            for name, settings in STUDIES.items()
        }
        for path, text in files.items():
            if path.exists() and path.read_bytes() != text.encode():
                raise GerasError(
                    f"{path} is not as the demo wrote it. Run it with `geras run`, or give the demo a new folder."
                )
        progress.say(simulate_health_system(home / "simulated", PEOPLE))
        for path, text in files.items():
            path.write_bytes(text.encode())

    from geras.api.export import export
    from geras.api.screening import screen
    from geras.api.studies import run
    from geras.simulate.reviewers import review_charts

    found = {path.stem: run(path, path.with_suffix(""), threads=threads) for path in files}
    review_charts(home / "undiagnosed", home / "simulated" / "truth.csv")
    found["undiagnosed"] = run(home / "undiagnosed.toml", home / "undiagnosed", threads=threads)
    lines = [f"{name}: {results.summary.partition(chr(10))[0]}\n" for name, results in found.items()]
    listed = screen(
        home / "undiagnosed", home / "simulated" / "data", home / "list.csv", top=50, sample=10, threads=threads
    )
    export(home / "undiagnosed", home / "export")
    lines.append(f"screen: {listed.attrs['summary'].partition(chr(10))[0]}\n")
    pages = [*(results.report for results in found.values()), home / "list.html", home / "export" / REPORT]
    return "\n".join([*lines, f"{_REMARK} Open:", *map(str, pages)])
