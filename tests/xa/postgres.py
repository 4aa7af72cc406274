"""Debian's PostgreSQL on loopback, with prepared transactions and the examples' table."""

import os
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Self

from harness.cache import run
from harness.server import HOST, Server
from harness.waiting import wait_until

# PostgreSQL refuses to run as root.
AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]


def _program(name: str) -> Path:
    return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))


class Postgres(Server):
    def __init__(self) -> None:
        # Only root can enter pytest's folders.
        super().__init__(Path(tempfile.mkdtemp(prefix="weir-postgres-")))
        shutil.chown(self.folder, "nobody")
        self.port, self.launcher = self._hold_port(), AS_NOBODY
        run(*AS_NOBODY, _program("initdb"), "--no-sync", "--auth=trust", "--username=billing", self.data)

    def start(self) -> Self:
        settings = [f"--listen_addresses={HOST}", f"--port={self.port}", "--unix_socket_directories="]
        # What the process has written outlives a kill, so it need not wait for the disk.
        settings += ["--max_prepared_transactions=100", "--fsync=off", "--lc_messages=C"]
        self._launch([_program("postgres"), "-D", self.data, *settings], "ready to accept connections")
        self.query("CREATE TABLE IF NOT EXISTS sales (item text, price integer)")
        return self

    def kill(self) -> None:
        """Each backend leads a process group of its own, and a new server does not start while one is left."""
        if not self.running:
            return
        os.kill(self.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        backends = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        for backend in backends:
            with suppress(ProcessLookupError):
                os.kill(int(backend), signal.SIGKILL)
        wait_until(lambda: not any(Path(f"/proc/{it}/maps").read_text() for it in backends), "the backends to end")
        super().kill()

    def close(self) -> None:
        super().close()
        shutil.rmtree(self.folder)

    def query(self, sql: str) -> list[str]:
        login = [f"--host={HOST}", f"--port={self.port}", "--username=billing", "--dbname=postgres"]
        return run(_program("psql"), "--no-psqlrc", "--tuples-only", "--no-align", *login, "-c", sql).splitlines()
