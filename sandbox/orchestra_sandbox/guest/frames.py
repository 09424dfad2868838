"""The wire format that host and guest share.

One byte stream carries many channels. A frame is a header (kind, channel, length) and a payload. The host
opens odd channels, for calls; the guest opens even ones, for tunnels. A sender may have `WINDOW` bytes of
data on a channel that the other side has not yet credited, so a stalled channel holds up no other.
"""

import struct

HEADER = struct.Struct(">BII")
AMOUNT = struct.Struct(">I")

OPEN = 1  # For a call, its name and arguments as JSON.
DATA = 2
END = 3  # No more data in this direction.
CREDIT = 4  # An AMOUNT of data was consumed.
CLOSE = 5  # The channel is over. From the guest, a call's outcome as JSON.
PING = 6  # The guest sends it back.

MAX_PAYLOAD = 4 * 2**20
CHUNK = 128 * 2**10
WINDOW = 4 * CHUNK
MAX_TUNNELS = 128


def pack(kind: int, channel: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, channel, len(payload)) + payload
