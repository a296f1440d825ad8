"""A real PostgreSQL server of the tests' own."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import psycopg

PASSWORD = "pa55@w/ord:#1"
FOLDERS = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class PostgresServer:
    def __init__(self, pg_ctl, fsync="on"):
        self.port = free_port()
        self._fsync = fsync
        self._bin = Path(pg_ctl).resolve().parent
        self._numbers = itertools.count()
        # PostgreSQL refuses to run as root, and nobody else can enter root's pytest folders.
        # The benchmarks' root may be that of a user namespace with no other user, who is nobody one namespace down.
        alone = Path("/proc/self/uid_map").read_text().split()[2:] == ["1"]
        self._prefix = ["unshare", "--user"] if os.geteuid() == 0 and alone else []
        self._as = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 and not alone else {}
        self._folder = Path(tempfile.mkdtemp(prefix="rpxpg"))
        if self._as:
            shutil.chown(self._folder, "nobody")
        # Like most real databases, and unlike SQLite, it sorts text as a dictionary does.
        locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en"]
        self._run("initdb", "--no-sync", "--username=postgres", "--auth-host=scram-sha-256", *locale)
        self.start()
        self.sql("postgres", f"CREATE ROLE rayplex LOGIN PASSWORD '{PASSWORD}'")

    def start(self):
        options = f"-p {self.port} -k {self._folder} -h 127.0.0.1 -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "--wait", "--log", self._folder / "log", "--options", options)

    def stop(self, mode="fast"):
        """`immediate` is a crash."""
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def close(self):
        self.stop("immediate")
        shutil.rmtree(self._folder)

    def new_database(self, options=""):
        """Its URL, for an owner who is no superuser."""
        name = f"db{next(self._numbers)}"
        self.sql("postgres", f"CREATE DATABASE {name} OWNER rayplex {options}")
        return f"postgresql://rayplex:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{name}"

    def sql(self, url, statement):
        """As the superuser."""
        place = {"host": str(self._folder), "port": self.port, "dbname": url.rpartition("/")[2]}
        with psycopg.connect(**place, user="postgres", autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _run(self, program, *arguments):
        command = [*self._prefix, self._bin / program, "-D", self._folder / "data", *arguments]
        done = subprocess.run(command, cwd="/", capture_output=True, text=True, timeout=60, **self._as)
        assert done.returncode == 0, done.stdout + done.stderr
