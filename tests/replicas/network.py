"""A private network: a namespace for each pod, joined by a bridge in one more. The host's own is not touched."""

import ctypes
import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from harness.cache import run
from harness.group import Group
from harness.pod import Pod

CLONE_NEWNET = 0x40000000
SUBNET = "10.77.0"
PACKET_BYTES = 1500
ETH_P_ALL, ETH_P_IP = 3, b"\x08\x00"

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), "network namespaces need root: " + os.strerror(ctypes.get_errno()))


@contextmanager
def _new_namespace() -> Iterator[None]:
    """Moves this thread, and so the threads and processes that it starts, into an empty namespace."""
    with open("/proc/thread-self/ns/net", "rb") as outer:
        _checked(_libc.unshare(CLONE_NEWNET))
        try:
            yield
        finally:
            _checked(_libc.setns(outer.fileno(), CLONE_NEWNET))


def _cable(host: str) -> str:
    """The name of the bridge's end of it."""
    return "pod" + host.rpartition(".")[2]


class Network:
    """Inside `with`, the calling thread is at `client_host`. The namespaces have no names, and end with their users."""

    client_host = f"{SUBNET}.254"

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._launchers: dict[str, list[str]] = {}
        self._filtered: set[str] = set()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(_new_namespace())
            run("ip", "link", "set", "lo", "up")
            # A bridge's hardware address otherwise changes with its ports.
            run("ip", "link", "add", "name", "hub", "address", "02:00:00:00:00:fe", "up", "type", "bridge")
            run("ip", "address", "add", f"{self.client_host}/24", "dev", "hub")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def group(self, folder: Path, size: int, pods: int = 0) -> Group:
        """A group that is not yet started, with room to grow to `pods`. It ends with the network."""
        group = self._stack.enter_context(Group(folder, size, [self._add_host() for _ in range(pods or size)]))
        for pod in group.all:
            pod.launcher = self._launchers[pod.host]
        return group

    @contextmanager
    def capture(self, pod: Pod) -> Iterator[list[tuple[set[str], bytes]]]:
        """After the block, the list has the two hosts and the bytes of each packet that passed on the pod's cable."""
        packets: list[tuple[set[str], bytes]] = []
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK) as tap:
            tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
            tap.bind((_cable(pod.host), ETH_P_ALL))
            yield packets
            with suppress(BlockingIOError):
                while frame := tap.recv(1 << 17):
                    if frame[12:14] == ETH_P_IP:
                        packets.append(({socket.inet_ntoa(frame[at : at + 4]) for at in (26, 30)}, frame))

    def drop(self, sources: Iterable[Pod], targets: Iterable[Pod], *, dialled_only: bool = False) -> None:
        """Loses every packet in one direction. With `dialled_only`, connections that a target opens still work."""
        hosts = ", ".join(pod.host for pod in sources)
        for target in targets:
            port = f"tcp dport {target.peer_port}" if dialled_only else ""
            self._lose(target, f"ip saddr {{ {hosts} }} {port}")

    def drop_full_packets(self, target: Pod) -> None:
        """Handshakes and heartbeats still reach the pod, and nothing that fills a packet does."""
        self._lose(target, f"tcp dport {target.peer_port} meta length ge {PACKET_BYTES}")

    def split(self, one_side: list[Pod], other_side: list[Pod]) -> None:
        """Clients still reach both sides."""
        self.drop(one_side, other_side)
        self.drop(other_side, one_side)

    def heal(self) -> None:
        while self._filtered:
            self._nft(self._filtered.pop(), "delete table ip faults")

    def _lose(self, target: Pod, matching: str) -> None:
        chain = "add table ip faults; add chain ip faults input { type filter hook input priority 0; }"
        self._nft(target.host, f"{chain}; add rule ip faults input {matching} drop")
        self._filtered.add(target.host)

    def _nft(self, host: str, commands: str) -> None:
        run(*self._launchers[host], "nft", commands)

    def _add_host(self) -> str:
        host = f"{SUBNET}.{len(self._launchers) + 1}"
        with _new_namespace():
            descriptor = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        self._stack.callback(os.close, descriptor)
        namespace, cable = f"/proc/{os.getpid()}/fd/{descriptor}", _cable(host)
        inside = self._launchers[host] = ["nsenter", f"--net={namespace}"]
        far_end = ["peer", "name", "eth0", "netns", namespace]
        run("ip", "link", "add", "name", cable, "master", "hub", "up", "type", "veth", *far_end)
        run(*inside, "ip", "address", "add", f"{host}/24", "dev", "eth0")
        run(*inside, "ip", "link", "set", "eth0", "up")
        run(*inside, "ip", "link", "set", "lo", "up")
        return host
