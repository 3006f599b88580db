"""A relay that reads HTTP/2, to see the clients' headers and to set the sidecar's clock."""

import re
import time

import hpack

from relay import Relay
from servers import wait_until

PREFACE_BYTES, HEAD_BYTES = 24, 9
DATA, HEADERS = 0, 1
END_STREAM_FLAG, PRIORITY_FLAG, PRIORITY_BYTES = 0x1, 0x20, 5
# Field 4 of a Grant, whose seconds take five bytes in our time.
EXPIRE_SECONDS = re.compile(rb"(?<=\x22[\x06-\x0c]\x08)[\x80-\xff]{4}[\x00-\x7f]")


class Http2Relay(Relay):
    def __init__(self, port, upstream):
        # Whole seconds by which the sidecar's wall clock seems to be ahead.
        self.skew = 0
        self.grants = self.ends = 0
        self.calls = []
        super().__init__(port, upstream)

    def owners(self):
        """The owner header of each call that asks for a lock or a lead."""
        asking = ("/Lock", "/Hold", "/Campaign")
        return [call.get("sidelock-owner") for call in self.calls if call[":path"].endswith(asking)]

    def wait_for_grants(self, count):
        wanted = self.grants + count
        wait_until(lambda: self.grants >= wanted, "grants or renewals")

    def _from_client(self, chunks):
        decoder = hpack.Decoder()
        for head, payload in _frames(chunks, PREFACE_BYTES):
            if head and head[3] == HEADERS:
                block = payload[PRIORITY_BYTES:] if head[4] & PRIORITY_FLAG else payload
                self.calls.append(dict(decoder.decode(block)))
            yield head + payload

    def _from_sidecar(self, chunks):
        for head, payload in _frames(chunks, 0):
            if head[3] == HEADERS and head[4] & END_STREAM_FLAG:
                self.ends += 1
            yield head + (EXPIRE_SECONDS.sub(self._shift, payload) if head[3] == DATA else payload)

    def _shift(self, found):
        seconds = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(found[0]))
        assert abs(seconds - time.time()) < 2 * 24 * 3600, "that is no expire_time"
        self.grants += 1
        seconds += self.skew
        return bytes(seconds >> 7 * at & 0x7F | (0x80 if at < 4 else 0) for at in range(5))


def _frames(chunks, preface_bytes):
    """Each frame's head and payload. A preface comes as a payload without a head."""
    pending = b""
    for chunk in chunks:
        pending += chunk
        if preface_bytes:
            if len(pending) < preface_bytes:
                continue
            yield b"", pending[:preface_bytes]
            pending, preface_bytes = pending[preface_bytes:], 0
        while len(pending) >= (end := HEAD_BYTES + int.from_bytes(pending[:3], "big")):
            yield pending[:HEAD_BYTES], pending[HEAD_BYTES:end]
            pending = pending[end:]
