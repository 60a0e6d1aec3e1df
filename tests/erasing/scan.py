"""Prints each file below a folder that has any of some texts, however deeply it is packed.

It knows formats, and nothing of Weir.
"""

import base64
import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def avro_blocks(data):
    file = io.BytesIO(data[4:])

    def long():
        number = shift = 0
        while (byte := file.read(1)[0]) > 127:
            number, shift = number | (byte & 127) << shift, shift + 7
        number |= byte << shift
        return (number >> 1) ^ -(number & 1)

    head = {}
    while entries := long():
        if entries < 0:
            long()
        for _ in range(abs(entries)):
            name = file.read(long())
            head[name] = file.read(long())
    codecs = {b"null": bytes, b"deflate": lambda it: zlib.decompress(it, -15), b"zstandard": unzstd}
    while file.read(16) and file.tell() < len(data) - 4:
        long()
        yield codecs[head.get(b"avro.codec", b"null")](file.read(long()))


def unzstd(data):
    return pa.CompressedInputStream(pa.BufferReader(data), "zstd").read()


def members(data):
    archive = zipfile.ZipFile(io.BytesIO(data))
    return map(archive.read, archive.namelist())


def cells(data):
    return [repr(pq.ParquetFile(io.BytesIO(data)).read().to_pylist()).encode()]


PACKINGS = {
    b"\x1f\x8b": lambda data: [gzip.decompress(data)],
    b"BZh": lambda data: [bz2.decompress(data)],
    b"\xfd7zXZ": lambda data: [lzma.decompress(data)],
    b"\x28\xb5\x2f\xfd": lambda data: [unzstd(data)],
    b"PK\x03\x04": members,
    b"PAR1": cells,
    b"Obj\x01": avro_blocks,
}


def has(data, texts):
    if any(text in data.lower() for text in texts):
        return True
    inner = (unpack(data) for magic, unpack in PACKINGS.items() if data.startswith(magic))
    return any(has(part, texts) for parts in inner for part in parts)


def spellings(text):
    plain = text.encode()
    return [plain, text.encode("utf-16-le"), plain.hex().encode(), base64.b64encode(plain)[:-4]]


root, *wanted = sys.argv[1:]
texts = [it.lower() for text in wanted for it in spellings(text) if len(it) >= len(text)]
for path in sorted(Path(root).rglob("*")):
    key = str(path.relative_to(root))
    if path.is_file() and (has(path.read_bytes(), texts) or has(key.encode(), texts)):
        print(key)
