"""Splits a protobuf message into its fields, with no need for its schema."""

from collections.abc import Iterator


def read_fields(message: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each field's number, content and whole encoding."""
    end = 0
    while (start := end) < len(message):
        tag, position = _read_varint(message, start)
        match tag & 7:
            case 0:
                end = _read_varint(message, position)[1]
            case 2:
                size, position = _read_varint(message, position)
                end = position + size
            case 1 | 5 as wire_type:
                end = position + (8 if wire_type == 1 else 4)
            case _:
                raise ValueError("the protobuf has an unknown wire type")
        if end > len(message):
            raise ValueError("the protobuf is cut short")
        yield tag >> 3, message[position:end], message[start:end]


def _read_varint(message: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[position : position + 10]):
        value |= byte % 128 << 7 * index
        if byte < 128:
            return value, position + index + 1
    raise ValueError("the protobuf has a number that does not end")
