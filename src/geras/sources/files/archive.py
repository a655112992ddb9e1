"""Zip archives, unpacked under names of our own and within limits."""

import re
import shutil
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from geras import progress
from geras.errors import GerasError
from geras.sources.files.file import MAX_FILES, damaged

MAX_GROWTH = 200  # Tables and JSON shrink 5 to 50 times.
_ANY_GROWTH_BYTES = 50_000_000
_UNPACK_IT = "If you trust it, unpack it yourself and give the folder."


def unpack(archive: Path, name: str, folder: Path, is_wanted: Callable[[Path], bool]) -> dict[Path, str]:
    """Each member's name by its new path, which exists if it is wanted. A path keeps only the suffix of a name."""
    try:
        with zipfile.ZipFile(archive) as packed:
            members = {
                folder / f"{number}{_suffix(member)}": member
                for number, member in enumerate(sorted(packed.infolist(), key=lambda member: member.filename))
                if not member.is_dir() and not _is_litter(member)
            }
            wanted = {path: member for path, member in members.items() if is_wanted(path)}
            _check(archive, name, list(wanted.values()), folder)
            folder.mkdir()
            for done, (path, member) in enumerate(wanted.items()):
                doing = progress.step(f"Unpacking {name}, file {done + 1:,} of {len(wanted):,}")
                with doing, packed.open(member) as source, path.open("wb") as target:
                    shutil.copyfileobj(source, target, 1 << 20)
    except (zipfile.BadZipFile, zlib.error, EOFError, UnicodeError):
        raise damaged(name, "a zip") from None
    return {path: f"{name}/{_parts(member)}" for path, member in members.items()}


def _parts(member: zipfile.ZipInfo) -> PurePosixPath:
    return PurePosixPath(member.filename.replace("\\", "/"))


def _suffix(member: zipfile.ZipInfo) -> str:
    found = re.search(r"\.[a-z0-9]+(\.gz)?\Z", member.filename.lower())
    return found[0] if found else ""


def _is_litter(member: zipfile.ZipInfo) -> bool:
    return "__MACOSX" in _parts(member).parts or _parts(member).name.startswith((".", "~$", "_SUCCESS"))


def _check(archive: Path, name: str, members: list[zipfile.ZipInfo], folder: Path) -> None:
    """No member yields more than the size that it declares, so a bomb is known before a byte is written."""
    size = sum(member.file_size for member in members)
    if len(members) > MAX_FILES:
        raise GerasError(f"{name} holds more than {MAX_FILES:,} files. Give only the data.")
    if size > max(_ANY_GROWTH_BYTES, MAX_GROWTH * archive.stat().st_size):
        raise GerasError(f"{name} would unpack to more than {MAX_GROWTH} times its size.\n{_UNPACK_IT}")
    if size > shutil.disk_usage(folder.parent).free:
        raise GerasError(f"{name} needs {size / 1e9:,.1f} GB in {folder.parent.parent}. Free some disk space.")
    for member in members:
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise GerasError(f"{name} is encrypted, or packed by a method other than Deflate.\n{_UNPACK_IT}")
