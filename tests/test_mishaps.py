"""Kills, full disks, damaged files, two runs at once and outsize input: nothing is lost or silently wrong."""

import errno
import gc
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest

import geras
from geras.api.scoring import score_to_file
from geras.features.readings import Readings
from geras.records.engine import Engine
from geras.store.steps import Steps

from helpers import error_of, scores, table, write

EVENTS = "person_id,code\na,I21.9\nb,I10"
HOLDS_AN_OUTPUT = """
import sys
from pathlib import Path
from geras.store.outputs import staged, work_folder
with work_folder(Path(sys.argv[1])) as work, staged(Path(sys.argv[1])) as partial:
    partial.write_text("half")
    (work / "scratch").mkdir()
    print("holding", flush=True)
    input()
"""


def screen(saved, *output, **options):
    return geras.screen(saved / "study", saved / "data", *output, **{"as_of": "2021-12-31", "top": 3} | options)


def flip(path, place):
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)


def test_a_second_run_is_refused_until_the_first_is_killed_and_then_nothing_is_left(tmp_path):
    data, out = write(tmp_path, "events.csv", EVENTS), tmp_path / "out" / "scores [1].csv"
    out.parent.mkdir()
    command = [sys.executable, "-c", HOLDS_AN_OUTPUT, out]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as first:
        assert first.stdout.readline() == "holding\n"
        theirs = set(out.parent.rglob("*"))
        assert "Another run" in error_of(score_to_file, data, out, "charlson")
        assert "Another run" in error_of(
            geras.run, {"study": "undiagnosed", "data": data, "condition": "dementia"}, out
        )
        assert set(out.parent.rglob("*")) == theirs
        first.kill()
    score_to_file(data, out, "charlson")
    assert list(out.parent.iterdir()) == [out] and pd.read_csv(out).charlson.tolist() == [1, 0]


def test_an_export_trusts_neither_what_a_kill_left_nor_an_edited_record(saved, without_figures):
    write(saved, "export/contents.csv", "contents.csv,This list")
    write(saved, ".export.geras-work/earlier/report.html", "The one before")
    results = saved / "study" / "results.json"
    results.write_text(results.read_text("utf-8").replace('"window_days": 730', '"window_days": 98765'), "utf-8")
    geras.export(saved / "study", saved / "export")
    assert not list(saved.glob(".*"))
    assert "98765" in results.read_text("utf-8") and "98765" not in (saved / "export/report.html").read_text("utf-8")


@pytest.mark.skipif(os.name == "nt", reason="Windows sends Ctrl+C to the whole console")
def test_a_stop_during_a_query_is_a_stop_and_not_a_fault():
    engine, before = Engine(), signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGUSR1]).start()
            engine.run("SELECT sum(hash(n)) FROM range(200000000) AS numbers(n)")
    finally:
        signal.signal(signal.SIGUSR1, before)
        engine.close()


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # XlsxWriter leaves its scratch file to Python to close.
def test_a_full_disk_under_a_workbook_is_said_plainly_and_spares_the_last(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    data, out = write(tmp_path, "events.csv", EVENTS), write(tmp_path, "out/scores.xlsx", "the last")
    monkeypatch.setattr("xlsxwriter.packager.Packager._create_package", full)
    assert "disk is full" in error_of(score_to_file, data, out, "charlson")
    assert list(out.parent.iterdir()) == [out] and out.read_text() == "the last\n"
    gc.collect()


def test_a_step_with_a_flipped_bit_in_any_header_is_done_again(tmp_path):
    steps, made = Steps(tmp_path), {"long": np.arange(1500.0), "short": np.arange(5)}
    steps.arrays("fit", "key", lambda: made)
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    for place in (*range(140), *range(-200, 0)):
        path.write_bytes(whole)
        flip(path, place)
        np.testing.assert_equal(dict(steps.arrays("fit", "key", lambda: made)), made)


def test_a_damaged_copy_in_a_cache_is_converted_again(tmp_path):
    data, cache = write(tmp_path, "events.csv", EVENTS), tmp_path / "cache"
    scores(data, cache=cache)
    (copy,) = cache.glob("*.parquet")
    flip(copy, copy.read_bytes().index(b"I21"))
    assert scores(data, cache=cache) == {"a": 1, "b": 0}
    copy.with_suffix(".json").write_text("")
    assert scores(data, cache=cache) == {"a": 1, "b": 0}


@pytest.mark.not_on_spark("Spark keeps no checkpoints")
def test_damaged_readings_and_checkpoints_are_read_again(saved, monkeypatch):
    first = screen(saved, out := saved / "list.csv")
    flip(saved / "list.readings", 200)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Readings, "save", lambda *_: signal.default_int_handler(signal.SIGINT, None))
        screen(saved, out)
    (checkpoint,) = saved.glob(".list.csv.geras-work/*.checkpoint")
    flip(checkpoint, 200)
    again = screen(saved, out)
    assert again.equals(first) and again.attrs["results"]["notes_read"] == first.attrs["results"]["notes_read"] > 0


def test_people_with_a_result_do_not_return_because_the_others_were_lost(saved):
    first = screen(saved, saved / "first.csv")
    results = first[["person_id"]].assign(result="no")
    second = screen(saved, out := saved / "second.csv", previous=saved / "first.csv", results=results, everyone=True)
    assert not screen(saved, previous=second).person_id.isin(first.person_id).any()
    others = saved / "second_others.csv"
    others.write_text("".join(others.read_text("utf-8").splitlines(keepends=True)[:-1]), "utf-8")
    assert "kept off 3 people who had a result, but 2" in error_of(screen, saved, previous=out)
    others.unlink()
    assert "_others file is missing" in error_of(screen, saved, previous=out)


def test_labels_are_not_checked_against_scores_that_were_cut_short(saved):
    write(saved, "study/scores.csv", "person_id,index_date,label")
    labels = pd.read_csv(saved / "scores.csv").assign(label=lambda rows: rows.index % 2)
    assert "scores.csv is damaged" in error_of(screen, saved, labels=labels)


@pytest.mark.parametrize("capacity", ["1.000", "2.5"])
def test_a_capacity_with_a_point_is_not_guessed_at(saved, capacity):
    assert "whole number" in error_of(screen, saved, per_site=table(f"site | capacity\neast | {capacity}"))


def test_a_note_longer_than_the_readers_buffer_is_not_passed_over(tmp_path):
    notes = write(tmp_path, "notes.csv", f"note_id,text\n1,falls\n2,{'walker. ' * 2_200_000}\n3,falls")
    assert "line 3: the row is longer than 8 MB" in error_of(geras.mentions, notes)
