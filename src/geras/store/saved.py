"""Saved models and checkpoints: JSON and plain arrays, with a format version and a checksum. Nothing is pickled."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from geras.errors import GerasError
from geras.store.outputs import staged
from geras.version import VERSION

FACTS, ARRAYS = "model.json", "model.npz"
_SEAL = "_checksum"


class DamagedError(GerasError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is missing, damaged or edited. Copy the model's folder again whole, or fit it again.")


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """With a seal, since a zip's own checks miss damage to its list of members."""
    plain = {name: np.asarray(values) for name, values in arrays.items()}
    with staged(path) as partial:
        _write(partial, plain | {_SEAL: _checksum({}, plain)})


def _write(path: Path, arrays: Mapping[str, Any]) -> None:
    with path.open("wb") as stream:
        np.savez(stream, allow_pickle=False, **arrays)


def read_arrays(path: Path) -> dict[str, Any]:
    found, seal = _arrays_and_seal(path)
    if seal != _checksum({}, found):
        raise DamagedError(path)
    return found


def _arrays_and_seal(path: Path) -> tuple[dict[str, Any], str]:
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            found = {} if arrays.zip.testzip() else dict(arrays)  # NumPy would parse a header before it is checked.
    except (OSError, EOFError, ValueError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise DamagedError(path) from None
    return found, str(found.pop(_SEAL, ""))


def save_model(
    folder: Path,
    kind: str,
    version: int,
    facts: Mapping[str, Any],
    arrays: Mapping[str, Any],
    beside: Mapping[str, str],
) -> None:
    """Every file is written in full before any takes its place."""
    content = {"kind": kind, "format": version, "geras": VERSION, **facts}
    content["checksum"] = _checksum(content, arrays)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        _write(stack.enter_context(staged(folder / ARRAYS)), arrays)
        # The last takes its place first: if a table is open in another program, the earlier model is left whole.
        for name, text in {FACTS: json.dumps(content, indent=2) + "\n", **beside}.items():
            stack.enter_context(staged(folder / name)).write_text(text, encoding="utf-8", newline="\n")


def load_model(folder: Path, kind: str, version: int) -> tuple[dict[str, Any], dict[str, Any]]:
    if not (folder / FACTS).is_file() and not (folder / ARRAYS).is_file():
        raise GerasError(f"{folder} is not the folder of a {kind}: it has no {FACTS}.")
    try:
        content = json.loads((folder / FACTS).read_bytes())
        is_later, checksum = content["format"] > version, content.pop("checksum", None)
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        raise DamagedError(folder / FACTS) from None
    if is_later:
        raise GerasError(f"{folder} has format {content['format']}, from a later version of geras. Upgrade geras.")
    arrays = _arrays_and_seal(folder / ARRAYS)[0]
    if content.get("kind") != kind or checksum != _checksum(content, arrays):
        raise DamagedError(Path(f"{folder / FACTS} or {ARRAYS}"))
    return content, arrays


def _checksum(content: Mapping[str, Any], arrays: Mapping[str, Any]) -> str:
    """Over both files, since kernels trust the one to describe the other."""
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype.str} {arrays[name].shape}".encode() + arrays[name].tobytes())
    return digest.hexdigest()
