"""Zips, honest and not."""

import zipfile

import pytest

import geras

from helpers import error_of, scores

EVENTS = "person_id,code\na,I50.9\n"


def packed(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_a_members_name_leads_nowhere(tmp_path):
    (cache := tmp_path / "a" / "b" / "cache").mkdir(parents=True)
    names = ["../../../events.csv", f"{tmp_path}/events.csv", "..\\..\\..\\events.csv"]
    data = packed(tmp_path / "data.zip", dict.fromkeys(names, EVENTS) | {"__MACOSX/._events.csv": "\0"})
    assert geras.check(data, cache=cache).rows == {"events": 3}
    assert {path.parent for path in tmp_path.rglob("*.*")} == {tmp_path, cache}
    assert not list(tmp_path.rglob("*.csv"))


def test_converted_members_are_reused_until_the_zip_changes(tmp_path):
    data, cache = packed(tmp_path / "data.zip", {"events.csv": EVENTS}), tmp_path / "cache"
    assert scores(data, cache=cache) == scores(data, cache=cache) == {"a": 1}
    assert len(list(cache.glob("*.parquet"))) == 1
    assert scores(packed(data, {"events.csv": EVENTS + "a,I21.9\n"}), cache=cache) == {"a": 2}


def test_a_bomb_is_refused_before_it_is_unpacked(tmp_path):
    data = packed(tmp_path / "data.zip", {"events.csv": b"0" * 51_000_000})
    assert "more than 200 times its size" in error_of(geras.score, data)


@pytest.mark.parametrize("fault", ["cut short", "understated", "bzip2"])
def test_a_faulty_zip(tmp_path, fault):
    method = zipfile.ZIP_BZIP2 if fault == "bzip2" else zipfile.ZIP_DEFLATED
    whole = (data := packed(tmp_path / "data.zip", {"events.csv": EVENTS * 1000}, method)).read_bytes()
    size, less = (number.to_bytes(4, "little") for number in (len(EVENTS) * 1000, len(EVENTS)))
    data.write_bytes({"cut short": whole[:-30], "understated": whole.replace(size, less)}.get(fault, whole))
    assert ("other than Deflate" if fault == "bzip2" else "cannot be read as a zip") in error_of(geras.score, data)
