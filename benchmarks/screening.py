"""Time two months of screening: 100,000 people with a million notes, and then with 3% more notes.

python benchmarks/screening.py FOLDER NOTES_FOLDER [--share 0.1] [--study detection]
"""

import argparse
import shutil
from pathlib import Path

from timing import GERAS, apart, run, show
from undiagnosed import fit_topics, make_data

PEOPLE, NOTES, EVENTS, DAYS = 100_000, 1_030_000, 5_000_000, 915
TRAINING = {"people": 6000, "cases": 1000, "notes": 90_000, "events": 420_000}
STUDIES = {
    "undiagnosed": 'condition = "dementia"\nvisit_days = 0\ntopics.model = "topics"\n',
    "detection": (
        'labels = "labels.csv"\nwindow_days = 915\napproaches = ["ngrams"]\nlearners = ["xgboost"]\npages = 0\n'
    ),
}


def make_both(folder, notes, share):
    """Every note is inside the later window, and each has a text of its own."""
    make_data(Path(folder, "training"), notes, **TRAINING)
    people, count, events = (round(float(share) * n) for n in (PEOPLE, NOTES, EVENTS))
    make_data(Path(folder, "data"), notes, people, people // 6, count, events, note_days=DAYS - 28, diagnosed=False)
    labels = (f"{n},2023-07-01,{int(n < TRAINING['cases'])}" for n in range(0, TRAINING["people"], 4))
    Path(folder, "labels.csv").write_text("\n".join(["person_id,date,label", *labels]), "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("notes", type=Path, help="the folder of the four sets of notes.py")
    parser.add_argument("--share", type=float, default=1.0, help="of the full size")
    parser.add_argument("--study", choices=STUDIES, default="undiagnosed")
    options = parser.parse_args()
    (folder := options.folder).mkdir(parents=True, exist_ok=True)
    if not (folder / "topics").exists():
        apart(fit_topics, folder, options.notes)
    apart(make_both, folder, options.notes, options.share)
    study = f'study = "{options.study}"\ndata = "training"\nfolds = 3\n{STUDIES[options.study]}'
    (folder / "study.toml").write_text(study, "utf-8")
    run([GERAS, "run", folder / "study.toml", "-o", folder / options.study])
    shutil.rmtree(lists := folder / "lists", ignore_errors=True)
    screen = [GERAS, "screen", folder / options.study, folder / "data", "--top", "1000", "-o"]
    for job, more in (
        ("the first month", [lists / "first.csv", "--as-of", "2023-12-04"]),
        ("the next", [lists / "next.csv", "--previous", lists / "first.csv"]),
    ):
        show(job, timed := run([*screen, *more]))
        print(*(line for line in timed.output.splitlines() if line.startswith(("As of", "Read "))), sep="\n")


if __name__ == "__main__":
    main()
