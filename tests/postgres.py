"""A real PostgreSQL server on loopback, in a folder that is removed with it."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pg8000.native

PASSWORD = "Sesame-7351"


@dataclass(frozen=True)
class Server:
    port: int

    def url(self, schema=None, user="owner", password=PASSWORD):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/postgres" + f"?schema={schema}" * bool(schema)

    def run(self, sql, stream=None):
        with closing(pg8000.native.Connection("owner", "127.0.0.1", "postgres", self.port, PASSWORD)) as connection:
            return connection.run(sql, stream=stream)

    def load(self, table, csv, **types):
        """A stream of CSV, with each column typed by its name as the OMOP CDM types it."""
        names = csv.readline().decode().strip().lower().split(",")
        columns = ", ".join(f'"{name}" {types.get(name, _type_of(name))}' for name in names)
        self.run(f"CREATE TABLE {table} ({columns})")
        self.run(f"COPY {table} FROM STDIN (FORMAT csv)", csv)


def _type_of(column):
    if column.endswith("_id") and column not in ("vocabulary_id", "domain_id", "concept_class_id", "unique_device_id"):
        return "bigint"
    return "date" if column.endswith("date") else "integer" if column.endswith("_of_birth") else "text"


def programs():
    """The folder of the server's programs, which Debian keeps off the PATH, or None."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


@contextmanager
def running():
    user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # The server refuses to be root.
    with tempfile.TemporaryDirectory() as folder:
        (secret := Path(folder, "password")).write_text(PASSWORD)
        for path in (folder, secret) if user else ():
            shutil.chown(path, user)

        def call(program, *arguments):
            command = [programs() / program, "-D", Path(folder, "data"), *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        server = Server(free_port())
        call("initdb", "-U", "owner", "-A", "md5", f"--pwfile={secret}", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {server.port} -c unix_socket_directories= -c fsync=off"
        call("pg_ctl", "start", "-w", "-l", Path(folder, "log"), "-o", options)
        try:
            yield server
        finally:
            call("pg_ctl", "stop", "-m", "immediate")
