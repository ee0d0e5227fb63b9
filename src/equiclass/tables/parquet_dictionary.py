"""Decoding of a Parquet dictionary page, the only record of an ordered column's level order.

DuckDB does not expose that page, and PyArrow would add 190 MB to every install.
"""

import gzip
import io
import zlib


def decode_dictionary_page(page: bytes, codec: str) -> list[str]:
    """Return the strings in `page`, which includes its header. Raise `ValueError` if it is invalid.

    The header is a compact Thrift struct. It starts with three integers, each a field tag and a
    zigzag varint: the page type, the size and the compressed size.
    """
    try:
        header = io.BytesIO(page)
        _, _, _, size, _, compressed_size = (_read_varint(header) >> 1 for _ in range(6))
        body = _decompress_page(page[len(page) - compressed_size :], codec, size)
    except (IndexError, EOFError, zlib.error) as error:
        raise ValueError(f"a dictionary page is corrupt ({error})") from None
    stream, entries = io.BytesIO(body), []
    while prefix := stream.read(4):
        entries.append(stream.read(int.from_bytes(prefix, "little")).decode(errors="replace"))
    return entries


def _read_varint(stream: io.BytesIO) -> int:
    """Read an unsigned LEB128 integer."""
    value = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
    return value | byte << shift


def _decompress_page(data: bytes, codec: str, size: int) -> bytes:
    """Return the `size` bytes that `data` holds. The rare codecs need PyArrow."""
    if codec == "UNCOMPRESSED":
        return data
    if codec == "SNAPPY":
        return _decompress_snappy(data)
    if codec == "GZIP":
        return gzip.decompress(data)
    try:
        if codec == "ZSTD":
            return _decompress_zstd(data)
        import pyarrow
    except ImportError:
        raise ValueError(f"its {codec} compression needs `pip install pyarrow`.") from None
    return bytes(pyarrow.decompress(data, size, codec.lower()))


def _decompress_zstd(data: bytes) -> bytes:
    from compression import zstd  # optional in a build of Python

    try:
        return zstd.decompress(data)
    except zstd.ZstdError as error:
        raise ValueError(str(error)) from None


def _decompress_snappy(data: bytes) -> bytes:
    """Decode raw Snappy: the size, then literals and copies of earlier output."""
    stream, output = io.BytesIO(data), bytearray()
    size = _read_varint(stream)
    while len(output) < size:
        length, kind = divmod(stream.read(1)[0], 4)
        if kind == 0:
            if length >= 60:
                length = int.from_bytes(stream.read(length - 59), "little")
            output += stream.read(length + 1)
            continue
        if kind == 1:
            distance, length = (length >> 3 << 8) + stream.read(1)[0], (length & 7) + 3
        else:
            distance = int.from_bytes(stream.read(2 if kind == 2 else 4), "little")
        for _ in range(length + 1):  # a copy may overlap its own output
            output.append(output[-distance])
    return bytes(output)
