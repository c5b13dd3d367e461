"""A temporary PostgreSQL cluster on loopback, which a test can stop or suspend."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.servers import find_free_port


class PostgresCluster:
    """A cluster in `directory`. The role `designer` needs no password; the role `restricted`, if created, does."""

    def __init__(self, initdb_path, directory):
        self._pg_ctl_path = Path(initdb_path).with_name("pg_ctl")
        self._directory = Path(directory)
        self._port = find_free_port()
        self._user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL does not run as root
        if self._user:
            shutil.chown(directory, self._user)
        self._run_command(initdb_path, "-D", "data", "-U", "designer", "-A", "trust", "--no-sync")
        self.address = f"127.0.0.1:{self._port}"
        self.url = f"postgresql://designer@{self.address}/postgres"
        hba_path = self._directory / "data/pg_hba.conf"
        hba_path.write_text(f"host all restricted 127.0.0.1/32 scram-sha-256\n{hba_path.read_text()}")

    def _run_command(self, *command_line):
        subprocess.run(command_line, user=self._user, cwd=self._directory, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self._port} -h 127.0.0.1 -k ."
        self._run_command(self._pg_ctl_path, "-D", "data", "-l", "log", "-o", options, "start")

    def stop(self):
        self._run_command(self._pg_ctl_path, "-D", "data", "-m", "immediate", "stop")

    @contextmanager
    def stop_temporarily(self):
        """Stop the cluster within the block, so that connections are refused."""
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def suspend_temporarily(self):
        """Suspend the cluster's processes within the block, so that connections hang."""
        pid = int((self._directory / "data/postmaster.pid").read_text().splitlines()[0])
        postmaster = psutil.Process(pid)
        postmaster.suspend()
        children = postmaster.children()
        for process in children:
            process.suspend()
        try:
            yield
        finally:
            for process in postmaster, *children:
                process.resume()
