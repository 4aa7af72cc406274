"""How close a listener comes to keeping all its sessions busy."""

import asyncio
import time
from statistics import median
from typing import cast

from bench.load import load
from bench.report import Report, figure, spread
from bench.settings import Settings
from harness import Weir, broker, queue, resource
from harness.server import HOST

SESSIONS = [1, 10, 200]
WORK_S = 0.05
BODY_BYTES = 1024
# Requests of each session at the start, which open the connections and are not measured.
WARM_UP = 5


class _SlowEndpoint(asyncio.Protocol):
    def __init__(self, arrivals: list[float]) -> None:
        self._arrivals, self._input = arrivals, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._input += data
        if len(self._input.partition(b"\r\n\r\n")[2]) >= BODY_BYTES:
            self._input = b""
            self._arrivals.append(time.monotonic())
            asyncio.get_running_loop().call_later(WORK_S, self._transport.write, b"HTTP/1.1 204 No Content\r\n\r\n")


async def _rate(weir: Weir, sessions: int, turns: int) -> float:
    count = sessions * (WARM_UP + turns + 1)
    load(weir, send="work", count=count, size=BODY_BYTES)
    arrivals: list[float] = []
    server = await asyncio.get_running_loop().create_server(lambda: _SlowEndpoint(arrivals), HOST, 0, backlog=1024)
    endpoint = {"url": f"http://{HOST}:{server.sockets[0].getsockname()[1]}/"}
    weir.write(resource("Listener", "work", source={"address": "work"}, endpoint=endpoint, maxSessions=sessions))
    async with asyncio.timeout(60 + 10 * turns * WORK_S):
        while len(arrivals) < count:
            await asyncio.sleep(0.1)
        while weir.depth("work"):
            await asyncio.sleep(0.1)
    weir.delete("Listener", "work")
    server.close()
    first = sessions * WARM_UP
    return sessions * turns / (arrivals[first + sessions * turns] - arrivals[first])


def listener(settings: Settings, report: Report) -> None:
    """A listener's rate through a backlog of durable 1 KiB messages, to an endpoint that takes 50 ms for each."""
    turns = round(settings.duration_ms(4000) / 1000 / WORK_S)
    with Weir(settings.folder, broker(listenerThreads=max(SESSIONS)), queue("work")) as weir:
        rates = {each: [asyncio.run(_rate(weir, each, turns)) for _ in range(settings.rounds)] for each in SESSIONS}
    rows = [[str(sessions), figure(sessions / WORK_S), spread(values)] for sessions, values in rates.items()]
    report.table(["Sessions", "Sessions / 50 ms", "Messages a second"], rows)
    for sessions, values in rates.items():
        share = median(values) * WORK_S / sessions
        goal = f"With maxSessions {sessions} the rate is within 10% of sessions / 50 ms"
        report.goal(goal, f"{share:.1%} of it", holds=0.9 <= share <= 1.1)
