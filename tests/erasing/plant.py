"""Writes a file of each format into a folder. Each has a row of Ann's between two others."""

import bz2
import gzip
import io
import json
import lzma
import sys
import zipfile
import zlib
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

NAMES = ["id", "email", "name"]
IDS = count(100, 3)


def rows():
    first = next(IDS)
    return [
        [first, f"p{first}@example.com", "Zoë, Jr"],
        [first + 1, "Ann.Vogel@example.com", "Annegret Vogel"],
        [first + 2, f"p{first + 2}@example.com", "Bo"],
    ]


def records():
    return [dict(zip(NAMES, row, strict=True)) for row in rows()]


def delimited(sign=","):
    lines = [NAMES] + [[str(id), email, f'"{name}"'] for id, email, name in rows()]
    return "".join(sign.join(line) + "\r\n" for line in lines)


def zipped(members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return archive.getvalue()


def parquet():
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records()), file, compression="zstd")
    return file.getvalue()


def avro():
    def long(number):
        number, out = number * 2, b""
        while number > 127:
            number, out = number >> 7, out + bytes([number & 127 | 128])
        return out + bytes([number])

    def sized(data):
        return long(len(data)) + data

    fields = [{"name": it, "type": "long" if it == "id" else "string"} for it in NAMES]
    schema = json.dumps({"type": "record", "name": "person", "fields": fields}).encode()
    head = b"".join(map(sized, [b"avro.schema", schema, b"avro.codec", b"deflate"]))
    block = b"".join(long(id) + sized(a.encode()) + sized(b.encode()) for id, a, b in rows())
    sync, block = b"0123456789abcdef", zlib.compress(block, wbits=-15)
    return b"Obj\x01" + long(2) + head + long(0) + sync + long(3) + sized(block) + sync


def xlsx():
    cell = '<c t="inlineStr"><is><t>{}</t></is></c>'.format
    sheet = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in [NAMES, *rows()])
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def related(type, target):
        link = f'<Relationship Id="r1" Type="{kind}/{type}" Target="{target}"/>'
        return f"<Relationships>{link}</Relationships>"

    sheets = '<sheets><sheet name="People" sheetId="1" r:id="r1"/></sheets>'
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "_rels/.rels": related("officeDocument", "xl/workbook.xml"),
            "xl/workbook.xml": f'<workbook xmlns:r="{kind}">{sheets}</workbook>',
            "xl/_rels/workbook.xml.rels": related("worksheet", "worksheets/sheet1.xml"),
            "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{sheet}</sheetData></worksheet>",
        }
    )


def xml():
    fields = ("".join(f"<{k}>{v}</{k}>" for k, v in it.items()) for it in records())
    return f"<people>{''.join(f'<person>{it}</person>' for it in fields)}</people>"


FILES = {
    "plain.csv": delimited().encode(),
    "titled.csv": ("Report for ann.vogel@example.com\n\n" + delimited(";")).encode(),
    "wide.tsv": delimited("\t").encode("utf-16"),
    "a.csv.gz": gzip.compress(delimited().encode()),
    "a.csv.bz2": bz2.compress(delimited().encode()),
    "a.csv.xz": lzma.compress(delimited().encode()),
    "a.csv.zst": pa.compress(delimited().encode(), "zstd", asbytes=True),
    "a.zip": zipped({"1.csv": delimited(), "2.csv": delimited()}),
    "a.jsonl": "".join(json.dumps(it) + "\n" for it in records()).encode(),
    "a.json": json.dumps({"data": records()}, indent=2).encode(),
    "a.xml": xml().encode(),
    "a.parquet": parquet(),
    "a.avro": avro(),
    "a.xlsx": xlsx(),
}
folder = Path(sys.argv[1])
folder.mkdir()
for name, content in FILES.items():
    (folder / name).write_bytes(content)
