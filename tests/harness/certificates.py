"""A throwaway certificate authority, on the openssl command."""

import uuid
from dataclasses import dataclass
from pathlib import Path

from harness.cache import run


@dataclass(frozen=True)
class Certificate:
    file: Path
    key_file: Path
    authority_file: Path

    def secret_data(self) -> dict[str, str]:
        """The keys of a TLS Secret, as cert-manager writes them."""
        files = {"tls.crt": self.file, "tls.key": self.key_file, "ca.crt": self.authority_file}
        return {key: file.read_text() for key, file in files.items()}


class Authority:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self.file, self._key_file = self._request(f"authority-{uuid.uuid4().hex[:8]}")

    def issue(self, common_name: str = "localhost", host: str = "localhost") -> Certificate:
        """A certificate for a server on loopback that goes by `host`, or for a client."""
        extensions = [
            "basicConstraints=critical,CA:FALSE",
            "extendedKeyUsage=serverAuth,clientAuth",
            f"subjectAltName=DNS:{host},IP:127.0.0.1",
        ]
        flags = [word for extension in extensions for word in ("-addext", extension)]
        return Certificate(*self._request(common_name, "-CA", self.file, "-CAkey", self._key_file, *flags), self.file)

    def _request(self, common_name: str, *flags: str | Path) -> tuple[Path, Path]:
        file = self._folder / f"{uuid.uuid4().hex}.crt"
        key_file = file.with_suffix(".key")
        subject = "/CN=" + common_name.replace("/", "\\/")
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        run("openssl", "req", "-x509", *key, "-days", "2", "-subj", subject, "-out", file, "-keyout", key_file, *flags)
        return file, key_file
