"""The verbs that list the findings in notes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pyarrow as pa

from geras.api.reading import FilePath, ReadOptions, opened, plain_errors, refuse_unknown
from geras.errors import GerasError, counted
from geras.records.engine import Engine
from geras.records.sql import quoted, select_list
from geras.report.text import reading_cautions
from geras.sources.mapping import Needs
from geras.sources.notes import Notes, notes_in
from geras.store import outputs
from geras.text.lexicon import Lexicon, built_in, from_table, from_umls
from geras.text.reader import COLUMNS, Reader
from geras.topics.options import thread_count

if TYPE_CHECKING:
    import pandas as pd


class MentionOptions(ReadOptions, total=False):
    terms: Any
    umls: FilePath | None
    add_terms: Any
    threads: int | None


def mentions(notes: Any, **options: Unpack[MentionOptions]) -> "pd.DataFrame":
    """A row for each mention of a term, with its context, in the order of the notes.

    `terms` and `add_terms` are tables of `term` and `concept`, or dicts from the one to the other.

    >>> import pandas as pd
    >>> notes = pd.DataFrame({"note_id": [1], "text": ["No falls, but cannot manage without a walker."]})
    >>> mentions(notes)[["concept", "status"]].to_numpy().tolist()
    [['falls', 'absent'], ['walker', 'present']]
    """
    with _found(notes, None, None, options) as (read, relation):
        return read.records.engine.pandas(f"SELECT * FROM {relation}")


def mentions_to_file(notes: Any, output: FilePath, **options: Unpack[MentionOptions]) -> str:
    """As `mentions`, in constant memory. Returns the summary."""
    with plain_errors():
        target = outputs.checked_target(output, outputs.TABLE_FORMATS)
        with outputs.work_folder(target) as work, _found(notes, target, work, options) as (read, relation):
            engine = read.records.engine
            with outputs.staged(target) as staged:
                outputs.write_table(engine, _fit_for(target.suffix.lower(), relation), staged, target.suffix)
            total, found = engine.count(read.relation), engine.count(relation)
            present = engine.count(f"{relation} WHERE status = 'present' AND subject = 'patient'")
    summary = (
        f"Read {counted(total, 'note')} and found {counted(found, 'mention')}: {present:,} present in the patient."
    )
    return "\n".join([summary, *reading_cautions(read.records), "", f"Wrote {output}."])


@contextmanager
def _found(notes: Any, target: Path | None, work: Path | None, options: MentionOptions) -> Iterator[tuple[Notes, str]]:
    refuse_unknown(options, MentionOptions)
    threads = thread_count(options.get("threads"))
    with opened(notes, Needs.of_notes(set()), work, options) as records:
        read, engine = notes_in(records), records.engine
        lexicon = _lexicon(options, engine.local)
        outputs.refuse_to_overwrite([target], [*records.paths, *lexicon.paths])
        yield read, read.mapped(partial(_rows, Reader(lexicon)), "Finding mentions", "note_id", threads, in_order=True)


def _lexicon(options: MentionOptions, engine: Engine) -> Lexicon:
    terms, umls, added = options.get("terms"), options.get("umls"), options.get("add_terms")
    if terms is not None and umls is not None:
        raise GerasError("Give --terms or --umls, not both. To add a table to the UMLS terms, use --add-terms.")
    lexicon = (
        from_umls(umls, engine) if umls is not None else built_in() if terms is None else from_table(terms, engine)
    )
    return lexicon if added is None else lexicon.plus(from_table(added, engine))


def _rows(reader: Reader, batch: pa.RecordBatch) -> pa.Table:
    found = reader.mentions(batch["text"])
    return found.select(COLUMNS).add_column(0, "note_id", batch["note_id"].take(found["note"]))


def _fit_for(suffix: str, relation: str) -> str:
    # Stata reserves the word "end", and a spreadsheet would run a term such as "+ve Romberg" as a formula.
    columns = {"_end" if (name, suffix) == ("end", ".dta") else name: quoted(name) for name in ("note_id", *COLUMNS)}
    if suffix == ".csv":
        columns |= {name: rf"regexp_replace({name}, '^([=+@-])', '''\1')" for name in ("concept", "text")}
    return f"(SELECT {select_list(columns)} FROM {relation})"
