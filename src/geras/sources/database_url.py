"""The URL of a database, kept so that its password cannot be printed by accident."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from geras.errors import GerasError

PASSWORD_VARIABLE = "GERAS_DATABASE_PASSWORD"
# One slash is enough, since a URL that has been through `Path` has lost the other. One letter is a Windows drive.
_SCHEME = re.compile(r"""[\s'"]*[A-Za-z][\w+:]+:[/\\]""")
_KEYWORDS = re.compile(r"(?i)(^|[\s;])(password|pwd)\s*=")  # The settings of libpq or ODBC, given in place of a URL.
_PARTS = re.compile(r"(?P<kind>\w+)(\+\w+)?://([^@?;]*@)?(?P<place>[^@?;]*)([?;][^@]*)?")


@dataclass(frozen=True, repr=False)
class DatabaseUrl:
    secret: str
    folder: Path = field(default_factory=Path)  # From which the path of a SQLite file starts.

    def __post_init__(self) -> None:
        # Where it is unclear which part is the password, a driver would send it to a name server as the host.
        if not _PARTS.fullmatch(self.secret):
            raise not_a_url()

    def __repr__(self) -> str:
        """The kind, host and database. The user, the port and the options are left out with the password."""
        parts = _PARTS.fullmatch(self.secret)
        assert parts
        host, slash, database = parts["place"].partition("/")
        return f"{parts['kind']}://{host.partition(':')[0]}{slash}{database}"


def as_url(given: Any, folder: Path | None = None) -> DatabaseUrl | None:
    if isinstance(given, DatabaseUrl):
        return given
    return DatabaseUrl(str(given).strip(), folder or Path()) if _is_url(given) else None


def refuse_url(given: Any, what: str) -> None:
    """Where only a file will do, so that no message goes on to quote a password as a path."""
    if _is_url(given):
        raise GerasError(f"{what} cannot come from a database URL. Give a file.")


def not_a_url() -> GerasError:
    return GerasError(
        "The database's URL cannot be read. It is not shown, since it may hold a password.\n"
        "Write it as text, like postgresql://user@host:5432/database, with any other @, ? or ; as %40, %3F or %3B. "
        f"The password can go in the variable {PASSWORD_VARIABLE}."
    )


def _is_url(given: Any) -> bool:
    if isinstance(given, str | Path):
        return bool(_SCHEME.match(str(given)) or _KEYWORDS.search(str(given)))
    return isinstance(given, DatabaseUrl)
