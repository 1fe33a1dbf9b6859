"""A gRPC client that writes its own HTTP/2 frames, so that it can be slow, late or deaf."""

import select
import socket
import struct
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote

import grpc
import hpack
from hyperframe import frame as frames

from tests.e2e.support.load import connect

PREDICT = "/ragtime.v1.Inference/Predict"
MODEL_READY = "/inference.GRPCInferenceService/ModelReady"
STREAM_INFER = "/inference.GRPCInferenceService/ModelStreamInfer"

FRAME_HEADER_BYTES = 9
FRAME_BYTES = 16_384
FIRST_WINDOW = 65_535
OWN_WINDOW = 1 << 20
CODES = {code.value[0]: code.name for code in grpc.StatusCode}
RESET_CODES = {7: "UNAVAILABLE", 8: "CANCELLED", 11: "RESOURCE_EXHAUSTED"}


def prefix(length, compressed=False):
    """The five bytes in front of a gRPC message."""
    return struct.pack("!?I", compressed, length)


def framed(message, compressed=False):
    return prefix(len(message), compressed) + message


@dataclass
class Call:
    stream: int
    window: int
    received: bytearray = field(default_factory=bytearray)
    code: str | None = None  # It is set when the call ends.
    details: str = ""

    @property
    def reply(self):
        return memoryview(self.received)[len(prefix(0)) :]

    def end(self, code, details):
        if self.code is None:
            self.code, self.details = code, details


class RawConnection:
    """It reads only while one of its methods waits. A deaf one never lets more data come."""

    def __init__(self, address, deaf=False):
        self.socket, self.deaf = connect(address), deaf
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.calls, self.goaways, self.pongs, self.closed = {}, [], 0, False
        self.answers_pings, self.unanswered_pings = True, deque()
        self._window = self._first_window = FIRST_WINDOW
        self._encoder, self._decoder, self._input = hpack.Encoder(), hpack.Decoder(), bytearray()
        own = {frames.SettingsFrame.INITIAL_WINDOW_SIZE: OWN_WINDOW}
        with suppress(ConnectionError):
            self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self._write(frames.SettingsFrame(settings=own))
        self._write(frames.WindowUpdateFrame(0, window_increment=OWN_WINDOW))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def start(self, method=PREDICT, encoding="identity"):
        """Sends a call's headers."""
        call = Call(2 * len(self.calls) + 1, self._first_window)
        self.calls[call.stream] = call
        headers = {":method": "POST", ":scheme": "http", ":path": method, ":authority": "test"}
        headers |= {"te": "trailers", "content-type": "application/grpc", "grpc-encoding": encoding}
        block = self._encoder.encode(headers)
        self._write(frames.HeadersFrame(call.stream, block, flags=["END_HEADERS"]))
        return call

    def room(self, call):
        """How many bytes flow control lets the call send now."""
        return min(call.window, self._window)

    def send(self, call, data, end=False):
        """Sends as flow control allows, and gives up if the call ends."""
        data = memoryview(data)
        while data:
            self.wait_until(lambda: call.code or self.room(call) > 0)
            if call.code:
                return
            size = min(len(data), self.room(call), FRAME_BYTES)
            call.window -= size
            self._window -= size
            self._write(frames.DataFrame(call.stream, bytes(data[:size])))
            data = data[size:]
        if end and not call.code:
            self._write(frames.DataFrame(call.stream, flags=["END_STREAM"]))

    def send_slowly(self, call, data, bytes_per_second):
        piece = bytes_per_second // 20
        for start in range(0, len(data), piece):
            if call.code:
                return
            self.send(call, memoryview(data)[start : start + piece])
            time.sleep(1 / 20)

    def finish(self, call, data=b""):
        """Sends the rest of the call's data, and waits for its status."""
        self.send(call, data, end=True)
        self.wait_until(lambda: call.code)
        return call

    def ping(self):
        """Returns once the server has read all that came before."""
        before = self.pongs
        self._write(frames.PingFrame(opaque_data=bytes(8)))
        self.wait_until(lambda: self.pongs > before)

    def answer_pings(self):
        while self.unanswered_pings:
            data = self.unanswered_pings.popleft()
            self._write(frames.PingFrame(opaque_data=data, flags=["ACK"]))

    def wait_until(self, condition, timeout=300):
        """Also returns if the connection closes."""
        deadline = time.monotonic() + timeout
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        while not condition() and not self.closed:
            assert poller.poll(max(0, deadline - time.monotonic()) * 1e3), "the server is silent"
            self._read()
        if self.closed:
            for call in self.calls.values():
                call.end("UNAVAILABLE", "the connection closed")

    def _write(self, frame):
        with suppress(ConnectionError):  # The next read finds that the connection has closed.
            self.socket.sendall(frame.serialize())

    def _read(self):
        data = b""
        with suppress(ConnectionError):
            data = self.socket.recv(1 << 20)
        self.closed = not data
        self._input += data
        while len(self._input) >= FRAME_HEADER_BYTES:
            header = memoryview(self._input[:FRAME_HEADER_BYTES])
            frame, length = frames.Frame.parse_frame_header(header)
            end = FRAME_HEADER_BYTES + length
            if len(self._input) < end:
                return
            frame.parse_body(memoryview(self._input[FRAME_HEADER_BYTES:end]))
            del self._input[:end]
            self._handle(frame, self.calls.get(frame.stream_id))

    def _handle(self, frame, call):
        match frame:
            case frames.SettingsFrame() if "ACK" not in frame.flags:
                window = frame.settings.get(frame.INITIAL_WINDOW_SIZE, self._first_window)
                for each in self.calls.values():
                    each.window += window - self._first_window
                self._first_window = window
                self._write(frames.SettingsFrame(flags=["ACK"]))
            case frames.WindowUpdateFrame() if call:
                call.window += frame.window_increment
            case frames.WindowUpdateFrame():
                self._window += frame.window_increment
            case frames.PingFrame() if "ACK" in frame.flags:
                self.pongs += 1
            case frames.PingFrame():
                self.unanswered_pings.append(frame.opaque_data)
                if self.answers_pings:
                    self.answer_pings()
            case frames.DataFrame():
                call.received += frame.data
                if frame.data and not self.deaf:
                    for stream in (0, call.stream):
                        self._write(frames.WindowUpdateFrame(stream, len(frame.data)))
            case frames.HeadersFrame():
                headers = dict(self._decoder.decode(frame.data))
                if "grpc-status" in headers:
                    details = unquote(headers.get("grpc-message", ""))
                    call.end(CODES[int(headers["grpc-status"])], details)
            case frames.RstStreamFrame():
                call.end(RESET_CODES.get(frame.error_code, "INTERNAL"), "the stream was reset")
            case frames.GoAwayFrame():
                self.goaways.append(frame.last_stream_id)
