"""ActiveMQ Classic, embedded by java/classic/ClassicPeer.java, with one AMQP connector on loopback."""

from pathlib import Path
from typing import Self

from harness.cache import HARNESS, cached
from harness.maven import build_java
from harness.server import HOST, Server

POM = HARNESS / "java/classic/pom.xml"
LAUNCHER = HARNESS / "java/classic/ClassicPeer.java"


class Classic(Server):
    """Takes any client, and makes a destination when it is first used. It keeps its messages in memory only."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._home = cached("classic", lambda home: build_java(home, POM, LAUNCHER), POM, LAUNCHER)
        self.port = self._hold_port()

    def start(self) -> Self:
        java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        connector = f"amqp://{HOST}:{self.port}"
        self._launch([*java, "-cp", f"{self._home}:{self._home}/*", "ClassicPeer", connector], "classic: ready")
        return self
