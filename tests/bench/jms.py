"""The programs in java/, which make transactions through JMS."""

import subprocess
import time
from pathlib import Path
from typing import Self

from bench.load import Load, cpu_seconds
from harness.cache import cached
from harness.maven import build_java
from harness.server import Server

JAVA = Path(__file__).parent / "java"


class JmsLoad:
    """One JVM for all rounds and brokers, so that each meets the same warm client."""

    def __init__(self, source: Path = JAVA / "JmsLoad.java", *own_jars: Path) -> None:
        pom, self._name = source.with_name("pom.xml"), source.stem
        self._home = cached("bench-jms", lambda folder: build_java(folder, pom, source), pom, source, *own_jars)

    def __enter__(self) -> Self:
        java = ["java", "-Xms256m", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        command = [*java, "-cp", f"{self._home}:{self._home}/*", self._name]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def drive(self, server: Server, queue: str, duration_ms: int, scheme: str = "amqp") -> Load:
        self._ask(f"{scheme}://{server.host}:{server.port} {queue} {duration_ms}")
        pids, began = (server.pid, self._process.pid), time.monotonic()
        before = [cpu_seconds(pid) for pid in pids]
        messages, seconds = map(float, self._ask("go").split())
        broker, client = (cpu_seconds(pid) - was for pid, was in zip(pids, before, strict=True))
        return Load(int(messages), seconds, messages / seconds, broker * 1e6 / messages, client / seconds, began)

    def _ask(self, line: str) -> str:
        assert self._process.stdin
        assert self._process.stdout
        print(line, file=self._process.stdin, flush=True)
        answer: str = self._process.stdout.readline()
        if not answer:
            raise RuntimeError(f"{self._name} failed, and has said why on standard error")
        return answer
