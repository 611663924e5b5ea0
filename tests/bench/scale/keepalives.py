"""Many leases renewed in one gRPC stream. Through its JSON gateway, that costs etcd over twice the CPU."""

import socket
import struct

from hacontroller.core.model.margins import LEASE_SECONDS

_MOST_LEASES = 1000  # so that each direction fits one HTTP/2 window, and the request one frame

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _SETTINGS = 0, 1, 4
_END_STREAM, _END_HEADERS = 1, 4
_REQUEST = {
    b":method": b"POST",
    b":scheme": b"http",
    b":path": b"/etcdserverpb.Lease/LeaseKeepAlive",
    b":authority": b"etcd",
    b"content-type": b"application/grpc",
}
_ID_FIELD, _TTL_FIELD = b"\x08", b"\x18"


def renew(address, leases, timeout):
    """Returns how many of them still lived."""
    if len(leases) > _MOST_LEASES:
        raise ValueError(f"one stream renews at most {_MOST_LEASES} leases")
    headers = b"".join(bytes([0, len(name), *name, len(value), *value]) for name, value in _REQUEST.items())
    messages = (_ID_FIELD + _varint(lease) for lease in leases)
    body = b"".join(struct.pack(">BI", 0, len(message)) + message for message in messages)
    frames = (
        _frame(_SETTINGS, 0, 0, b""),
        _frame(_HEADERS, _END_HEADERS, 1, headers),
        _frame(_DATA, _END_STREAM, 1, body),
    )
    with socket.create_connection(address, timeout) as connection, connection.makefile("rb") as incoming:
        connection.sendall(b"".join([_PREFACE, *frames]))
        replies = _messages(_body(incoming))
    return sum(reply.endswith(_TTL_FIELD + _varint(LEASE_SECONDS)) for reply in replies)


def _frame(kind, flags, stream, payload):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _body(incoming):
    body = bytearray()
    while head := incoming.read(9):
        payload, kind, flags = incoming.read(int.from_bytes(head[:3], "big")), head[3], head[4]
        if kind == _DATA:
            body += payload
        elif kind == _HEADERS and flags & _END_STREAM:
            break
    return body


def _messages(body):
    start = 0
    while start < len(body):
        _, length = struct.unpack_from(">BI", body, start)
        yield body[start + 5 : start + 5 + length]
        start += 5 + length
