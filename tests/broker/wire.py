"""AMQP frames over a bare socket, for saying what no real client would."""

import socket
import struct
from dataclasses import dataclass
from typing import Any

from proton import Data, Described, symbol, uint, ulong

from harness.waiting import TIMEOUT_S

AMQP_HEADER = b"AMQP\x00\x01\x00\x00"
SASL_HEADER = b"AMQP\x03\x01\x00\x00"
OPEN, BEGIN, ATTACH, FLOW, TRANSFER, DISPOSITION, DETACH, END, CLOSE = range(0x10, 0x19)
ERROR, ACCEPTED, REJECTED, SOURCE, TARGET = 0x1D, 0x24, 0x25, 0x28, 0x29
SASL_MECHANISMS, SASL_INIT, SASL_CHALLENGE, SASL_RESPONSE, SASL_OUTCOME = range(0x40, 0x45)
LARGE = uint(2**31 - 1)


def described(code: int, *fields: Any) -> Any:
    return Described(ulong(code), list(fields))


def encode(value: Any) -> bytes:
    data = Data()
    data.put_object(value)
    return bytes(data.encode())


def frame(body: bytes, channel: int = 0, kind: int = 0) -> bytes:
    return struct.pack(">IBBH", 8 + len(body), 2, kind, channel) + body


def performative(code: int, *fields: Any, channel: int = 0) -> bytes:
    return frame(encode(described(code, *fields)), channel, kind=int(code >= SASL_MECHANISMS))


def transfer(number: int, payload: bytes, *, more: bool = False, settled: bool = False, handle: int = 0) -> bytes:
    return frame(
        encode(described(TRANSFER, uint(handle), uint(number), b"%d" % number, uint(0), settled, more)) + payload
    )


def nested_lists(depth: int) -> bytes:
    """Written by hand, because an encoder would recurse."""
    return b"".join(struct.pack(">BII", 0xD0, 9 * level + 5, 1) for level in reversed(range(depth))) + b"\x45"


@dataclass
class Frame:
    code: int
    fields: list[Any]
    payload: bytes
    channel: int = 0

    def field(self, index: int) -> Any:
        return self.fields[index] if index < len(self.fields) else None

    @property
    def condition(self) -> str | None:
        """The error of a close, an end, a detach or a rejection."""
        value = self.field({CLOSE: 0, END: 0, DETACH: 2, DISPOSITION: 4}[self.code])
        if value is not None and value.descriptor == REJECTED:
            value = value.value[0]
        return str(value.value[0]) if value is not None and value.descriptor == ERROR else None


class Wire:
    def __init__(self, port: int, receive_buffer_bytes: int = 0) -> None:
        self.socket = socket.socket()
        if receive_buffer_bytes:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer_bytes)
        self.socket.settimeout(TIMEOUT_S)
        self.socket.connect(("127.0.0.1", port))

    def send(self, data: bytes) -> bool:
        """False if the broker has hung up."""
        try:
            self.socket.sendall(data)
        except ConnectionError:
            return False
        return True

    def read(self, count: int) -> bytes:
        """Fewer than `count` bytes mean that the broker hung up."""
        data = b""
        try:
            while len(data) < count and (more := self.socket.recv(count - len(data))):
                data += more
        except ConnectionError:
            pass
        return data

    def next_frame(self) -> Frame | None:
        """Skips heartbeats."""
        while len(header := self.read(8)) == 8:
            size, offset, _, channel = struct.unpack(">IBBH", header)
            if body := self.read(size - 8)[offset * 4 - 8 :]:
                data = Data()
                length = data.decode(body)
                data.rewind()
                data.next()
                value = data.get_object()
                return Frame(int(value.descriptor), value.value, body[length:], channel)
        return None

    def expect(self, *codes: int) -> Frame:
        """Skips to the next frame of one of these kinds."""
        skipped = []
        while received := self.next_frame():
            if received.code in codes:
                return received
            skipped.append(received)
        raise AssertionError(f"the broker hung up without a frame of {codes}, after {skipped[-3:]}")

    def wait_hangup(self) -> None:
        while self.read(1 << 16):
            pass

    def greet(self) -> Frame:
        """Returns the SASL mechanisms."""
        self.send(SASL_HEADER)
        assert self.read(8) == SASL_HEADER
        return self.expect(SASL_MECHANISMS)

    def log_in(self) -> None:
        self.greet()
        self.send(performative(SASL_INIT, symbol("ANONYMOUS")))
        assert self.expect(SASL_OUTCOME).field(0) == 0
        self.send(AMQP_HEADER)
        assert self.read(8) == AMQP_HEADER

    def begin(self, incoming_window: int = LARGE) -> Frame:
        """Logs in and begins a session on channel 0. Returns the broker's open."""
        self.log_in()
        self.send(performative(OPEN, f"wire-{self.socket.getsockname()[1]}"))
        self.send(performative(BEGIN, None, uint(0), uint(incoming_window), LARGE))
        opened = self.expect(OPEN)
        self.expect(BEGIN)
        return opened

    def attach_sender(self, address: str) -> int:
        """Uses handle 0. Returns the first credit."""
        ends = described(SOURCE), described(TARGET, address)
        self.send(performative(ATTACH, "sender", uint(0), False, None, None, *ends, None, None, uint(0)))
        while not (credit := self.expect(FLOW).field(6)):
            pass
        return int(credit)

    def attach_receiver(self, address: str) -> None:
        self.send(
            performative(ATTACH, "receiver", uint(0), True, None, None, described(SOURCE, address), described(TARGET))
        )
        self.expect(ATTACH)

    def flow(self, credit: int, *, seen: int = 0, window: int = LARGE, echo: bool = False) -> None:
        """Gives handle 0 credit, counted from the link's start, and the session a window after `seen` transfers."""
        session = uint(seen), uint(window), uint(0), LARGE
        self.send(performative(FLOW, *session, uint(0), uint(0), uint(credit), None, False, echo))
