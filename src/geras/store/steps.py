"""The finished steps of a study, each named for all that it depends on, so that a later run can take it up."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from geras.store.saved import DamagedError, read_arrays, write_arrays
from geras.version import VERSION


def fingerprint(*parts: Any) -> str:
    """Of arrays, sparse matrices, and plain values whose `repr` says all about them."""
    digest = hashlib.sha256()
    for part in parts:
        if sparse.issparse(part):
            part = fingerprint(part.shape, part.indptr, part.indices, part.data)
        if isinstance(part, np.ndarray):
            digest.update(np.ascontiguousarray(part).data)
            part = (part.dtype.str, part.shape)
        digest.update(ascii(part).encode())
    return digest.hexdigest()[:24]


class Steps:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder = folder
        self.done: list[str] = []
        self.reused: list[str] = []
        self._used: set[Path] = set()

    def place(self, name: str, key: str) -> Path:
        """Where a step keeps what it made."""
        self._used.add(path := self.folder / f"{name}-{VERSION}-{key}")
        return path

    def arrays(self, name: str, key: str, compute: Callable[[], Mapping[str, Any]]) -> Mapping[str, Any]:
        """A step's result, computed unless it is there whole."""
        path = self.place(name, f"{key}.npz")
        with suppress(DamagedError):
            found = read_arrays(path)
            self.reused.append(name)
            return found
        write_arrays(path, made := compute())
        self.done.append(name)
        return made

    def rows(self, name: str, key: str, compute: Callable[[], list[dict[str, Any]]]) -> list[dict[str, Any]]:
        """The same for the rows of a small table."""
        found: list[dict[str, Any]] = json.loads(
            str(self.arrays(name, key, lambda: {"rows": json.dumps(compute())})["rows"])
        )
        return found

    def drop_unused(self, keeping: Iterable[Path]) -> None:
        for path in set(self.folder.iterdir()) - self._used - set(keeping):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
