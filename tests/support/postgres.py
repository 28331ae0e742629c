"""A private PostgreSQL cluster on loopback."""

import glob
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.daemon import free_port

PASSWORD = "pa55-w0rd-0f-the-test"


class Cluster:
    @staticmethod
    def program(name):
        return next(iter(sorted(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"))[::-1]), name)

    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="spamd-pg-")), free_port()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._numbers = itertools.count()
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "-N", "-U", "spamd", "-E", "UTF8", "-A", "scram-sha-256", "--pwfile", "password", "data")
        self.start()

    def _run(self, name, *arguments):
        subprocess.run(
            [self.program(name), *arguments], cwd=self.folder, user=self._user, check=True, capture_output=True
        )

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories="
        self._run("pg_ctl", "-D", "data", "-l", "log", "-w", "-o", options, "start")

    def stop(self):
        self._run("pg_ctl", "-D", "data", "-m", "fast", "-w", "stop")

    def url(self, database, port=None):
        return f"postgresql://spamd:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def execute(self, sql, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        self.execute(f"CREATE DATABASE {(name := f'site{next(self._numbers)}')}")
        return name

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)
