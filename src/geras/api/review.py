"""The clinicians' review of a study's topics, terms and charts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from geras.errors import GerasError, counted
from geras.review.desk import reviewer_name
from geras.store.outputs import checked_target
from geras.store.reviews import Reviews

Place = str | os.PathLike[str]


def serve_review(folder: Place, port: int = 0, browser: bool = True) -> None:
    """Print the link to a study's review pages, and serve them until interrupted. Port 0 is any that is free."""
    from geras.review.server import serve

    with _opened(folder):
        pass
    serve(Path(folder).resolve(), port, browser)


def review_to_sheet(folder: Place, sheet: Place, reviewer: str | None = None, adjudicate: bool = False) -> str:
    """Write a workbook of all that there is to review, or of the disagreements that this reviewer may settle."""
    from geras.review.sheet_out import write_sheet

    if adjudicate and not reviewer:
        raise GerasError("Say who will adjudicate, with --reviewer.")
    with _opened(folder) as reviews:
        if (path := checked_target(sheet, [".xlsx"])).exists():
            raise GerasError(f"{path} is there already, and may hold answers. Choose another name.")
        written = write_sheet(reviews, path, reviewer and reviewer_name(reviews, reviewer), adjudicate)
    items = ", ".join(counted(number, kind[:-1]) for kind, number in written.items())
    return f"Wrote {path}, with {items}. It holds patients' notes, and is as private as the data."


def review_from_sheet(folder: Place, sheet: Place, reviewer: str | None = None) -> str:
    """Take the answers from a sheet that has been filled in, and say what was taken."""
    from geras.review.sheet_in import read_sheet

    with _opened(folder, needs_items=False) as reviews:
        tally = read_sheet(reviews, Path(sheet), reviewer)
    lines = [f"Took {counted(tally['new'], 'new answer')}. Had already: {tally['same']:,}. Blank: {tally['blank']:,}."]
    if tally["unanswered"]:
        lines.append(f"Did not take {counted(tally['unanswered'], 'comment')} without an answer.")
    if tally["withdrawn"]:
        lines.append(f"Kept {counted(tally['withdrawn'], 'answer')} to what the study no longer asks, in case it does.")
    return "\n".join([*lines, "Run the study again to take up the answers."])


@contextmanager
def _opened(folder: Place, needs_items: bool = True) -> Iterator[Reviews]:
    with Reviews(Path(folder)) as reviews:
        reviews.file.check()
        if not (reviews.offers() if needs_items else reviews.file.path.exists()):
            raise GerasError(f"{folder} has nothing to review. Give the folder that `geras run` wrote for a study.")
        yield reviews
