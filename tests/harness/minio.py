"""MinIO, as a real S3 server."""

import os
import urllib.request
from pathlib import Path
from typing import Self

from harness.cache import cached, install_from_conda_forge
from harness.configuration import Json
from harness.server import HOST, START_TIMEOUT_S, Server
from harness.waiting import wait_until

BUCKET = "backups"
ACCESS_KEY, SECRET_KEY = "weir-test", "a-secret-of-the-bucket"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}


def program() -> Path:
    return cached("minio", lambda folder: install_from_conda_forge(folder, "minio-server")) / "bin/minio"


class Minio(Server):
    """It has the one bucket `BUCKET`."""

    def __init__(self, folder: Path, host: str = HOST) -> None:
        super().__init__(folder)
        self.host, self.port = host, self._hold_port()
        self.endpoint = f"http://{host}:{self.port}"
        (self.data / BUCKET).mkdir(parents=True)

    def start(self) -> Self:
        settings = {"ROOT_USER": ACCESS_KEY, "ROOT_PASSWORD": SECRET_KEY, "BROWSER": "off", "UPDATE": "off"}
        environment = {"HOME": os.fspath(self.folder), **{f"MINIO_{name}": it for name, it in settings.items()}}
        self._spawn([program(), "server", "--quiet", "--address", f"{self.host}:{self.port}", self.data], environment)
        wait_until(self._is_ready, "MinIO", START_TIMEOUT_S)
        return self

    def location(self) -> Json:
        """The bucket, as the control port takes it."""
        credentials = {"accessKeyId": ACCESS_KEY, "secretAccessKey": SECRET_KEY}
        return {"url": f"s3://{BUCKET}/weir", "endpoint": self.endpoint, "credentials": credentials}

    def _is_ready(self) -> bool:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"{self.endpoint}/minio/health/cluster", timeout=5):
                return True
        except OSError:
            return False
