"""Files of FHIR in JSON, read a line or a Bundle at a time into one flat table."""

import codecs
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa

from geras import progress
from geras.errors import GerasError
from geras.sources.files.file import File, opened, write_batches
from geras.sources.files.reader import JSON_LINES, place_of, suffix_of
from geras.sources.layouts.fhir.resources import NUMBERS, READERS, TEXTS, UUID, Row, rows_of, searches_for

MAX_BYTES = 256_000_000
MAX_DEPTH = 1024  # The parser's own.
_BATCH_ROWS, _BATCH_CHARACTERS = 20_000, 10_000_000
_UUID_LENGTH = 36
_NOT_A_RESOURCE = "JSON that is no resource"
_EXPORTED = re.compile(rf"(.*/)?([\d._-]{{0,7}}({'|'.join(READERS)})[\d._-]{{0,7}}\.ndjson(\.gz)?)")
_KIND = re.compile("[A-Z][a-z][A-Za-z]+")
_FIRST_KEY = re.compile(rb'\{\s*"resourceType"\s*:\s*"(%s)"' % _KIND.pattern.encode())
# `serial` numbers the resources. `resources` is 1 on the first row of each, or counts those of a kind not read.
_ROW = pa.struct(
    dict.fromkeys(("place", "serial", "resources"), pa.int64())
    | dict.fromkeys(("kind", *TEXTS), pa.string())
    | dict.fromkeys(NUMBERS, pa.float64())
)


def files_of(names: dict[Path, str]) -> list[File]:
    def shown(name: str, number: int) -> str:
        exported = _EXPORTED.fullmatch(name)
        return exported[2] if exported else f"JSON file {number:,} of {len(names):,} (in order of name)"

    return [File(path, shown(name, number), []) for number, (path, name) in enumerate(names.items(), 1)]


def flatten(files: Sequence[File], kinds: Collection[str], target: Path) -> None:
    write_batches(_batches(files, frozenset(kinds)), target)


def _batches(files: Sequence[File], kinds: frozenset[str]) -> Iterator[pa.Table]:
    rows: list[Row] = []
    unread: Counter[str] = Counter()
    serial = characters = 0
    with progress.step("Reading FHIR") as step:
        for number, file in enumerate(files):
            for index, resource, ids in _resources(file, kinds, unread):
                try:
                    found = rows_of(resource, ids)
                except (AttributeError, TypeError, LookupError, ValueError):
                    raise GerasError(
                        f"{file.name}, row {index + 1}: this {resource['resourceType']} is not valid FHIR R4: an "
                        "element has the wrong form.\nExport it as R4, or find the element with a FHIR validator."
                    ) from None
                serial += 1
                for row in found:
                    row["place"], row["serial"] = place_of(number, index), serial
                found[0]["resources"] = 1
                rows += found
                characters += len(found[0].get("text") or "")
                if len(rows) >= _BATCH_ROWS or characters >= _BATCH_CHARACTERS:
                    yield _table(rows, files)
                    rows, characters = [], 0
                    step.text = f"Reading FHIR: {serial:,} resources, and file {number + 1:,} of {len(files):,}"
    yield _table(rows + [{"kind": kind, "resources": number} for kind, number in unread.items()], files)


def _table(rows: list[Row], files: Sequence[File]) -> pa.Table:
    try:
        return pa.Table.from_struct_array(pa.array(rows, _ROW))
    except (pa.ArrowException, OverflowError):
        if len(rows) > 1:
            for row in rows:
                _table([row], files)
        number, index = divmod(rows[0]["place"], place_of(1, 0))
        raise GerasError(
            f"{files[number].name}, row {index + 1}: this {rows[0]['kind']} is not valid FHIR R4: it has a number "
            "where text belongs, or the reverse.\nWrite codes and ids in quotes, and quantities without."
        ) from None


def _resources(file: File, kinds: frozenset[str], unread: Counter[str]) -> Iterator[tuple[int, Any, dict[str, str]]]:
    """Each resource of these kinds, with its line or entry, and the ids for which its Bundle's URLs stand."""
    assert file.path
    is_lines = suffix_of(file.path) in JSON_LINES
    with opened(file.path, file.name) as stream:
        read = stream.readline if is_lines else stream.read
        for line, text in enumerate(iter(lambda: read(MAX_BYTES + 1), b"")):
            where = f"{file.name}, row {line + 1}" if is_lines else file.name
            if len(text) > MAX_BYTES:
                raise GerasError(f"{where}: over {MAX_BYTES // 10**6} MB of JSON at once. Export it as bulk NDJSON.")
            if (first := _FIRST_KEY.match(text)) and (kind := first[1].decode()) not in kinds and kind != "Bundle":
                unread[kind] += 1
            elif not text.isspace():
                entries = list(_entries({"resource": _parsed(text, where)}, where))
                ids = _ids(entries)
                for entry, (_, resource) in enumerate(entries):
                    if (kind := resource["resourceType"]) in kinds:
                        yield line if is_lines else entry, resource, ids
                    elif kind == _NOT_A_RESOURCE or _KIND.fullmatch(kind):
                        unread[kind] += 1
                    else:
                        raise GerasError(f'{where}: a resourceType is not valid. Write it exactly, like "Condition".')


def _ids(entries: Sequence[tuple[str | None, dict[str, Any]]]) -> dict[str, str]:
    ids = {}
    for url, resource in entries:
        if url:
            ids[url] = resource.setdefault("id", last := re.split("[:/]", url)[-1])
            if url.startswith("urn:uuid:") and last != ids[url] and len(last) == _UUID_LENGTH:
                resource[UUID] = last
        if resource["resourceType"] == "Patient" and len(entries) > 1 and "id" in resource:
            ids |= dict.fromkeys(searches_for(resource), resource["id"])
    return ids


def _parsed(text: bytes, where: str) -> Any:
    try:
        return orjson.loads(text.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError:
        raise GerasError(
            f"{where}: this is not JSON that geras can read. It may be cut short.\n"
            f"It must be whole, in UTF-8, nested at most {MAX_DEPTH:,} deep, and in .ndjson on one line."
        ) from None


def _entries(outer: dict[str, Any], where: str) -> Iterator[tuple[str | None, dict[str, Any]]]:
    """The URL and resource of each entry, through any Bundles inside Bundles."""
    waiting = [outer]
    while waiting:
        entry = waiting.pop()
        resource = entry.get("resource") if isinstance(entry, dict) else None
        if isinstance(resource, list):
            waiting += [{"resource": item} for item in reversed(resource)]
        elif not isinstance(resource, dict) or not isinstance(resource.get("resourceType"), str):
            yield None, {"resourceType": _NOT_A_RESOURCE}
        elif resource["resourceType"] != "Bundle":
            yield (url if isinstance(url := entry.get("fullUrl"), str) else None), resource
        elif isinstance(inside := resource.get("entry") or [], list):
            waiting += reversed(inside)
        else:
            raise GerasError(f'{where}: this Bundle is not valid FHIR R4, since "entry" is not a list.')
