"""What any merge that checks its inputs must do: read them, decompress each page without a checksum, write and sync."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from bench.contenders import Figures, Subject, scratch_folder, timed

#: The name of its row in a report.
LEAST_WORK = "least work of a merge"

# Types of Thrift's compact protocol, and fields of `parquet.thrift`.
TRUE, FALSE, I32, I64, BINARY, STRUCT = 1, 2, 5, 6, 8, 12
UNCOMPRESSED_SIZE, COMPRESSED_SIZE, CHECKSUM, V2_HEADER = 2, 3, 4, 8
DEFINITION_BYTES, REPETITION_BYTES, IS_COMPRESSED = 5, 6, 7


@dataclass(frozen=True)
class CompressedBytes:
    codec: pyarrow.Codec
    place: slice
    size: int


def least_work(subject: Subject) -> Figures:
    """It writes one file for each folder. Finding the pages is not timed."""
    folders: dict[Path, dict[Path, list[CompressedBytes]]] = {}
    for path in (subject.folder / "data").rglob("*.parquet"):
        folders.setdefault(path.parent, {})[path] = list(pages_without_checksum(path))
    buffer = memoryview(bytearray(max(path.stat().st_size for inputs in folders.values() for path in inputs)))
    with scratch_folder(subject) as scratch, timed() as figures:
        for number, inputs in enumerate(folders.values()):
            with (scratch / str(number)).open("wb") as output:
                for path, pages in inputs.items():
                    with path.open("rb", buffering=0) as file:
                        content = buffer[: file.readinto(buffer)]
                    for page in pages:
                        page.codec.decompress(content[page.place], page.size)
                    figures.output_bytes += output.write(content)
                output.flush()
                os.fsync(output.fileno())
    figures.files = len(folders)
    return figures


def pages_without_checksum(path: Path) -> Iterator[CompressedBytes]:
    metadata = pyarrow.parquet.read_metadata(path)
    reader = ThriftReader(path.read_bytes())
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.compression == "UNCOMPRESSED":
                continue
            codec = pyarrow.Codec(chunk.compression)
            reader.offset = chunk.dictionary_page_offset or chunk.data_page_offset
            end = reader.offset + chunk.total_compressed_size
            while reader.offset < end:
                header = reader.struct()
                v2 = header.get(V2_HEADER, {})
                levels = v2.get(DEFINITION_BYTES, 0) + v2.get(REPETITION_BYTES, 0)
                place = slice(reader.offset + levels, reader.offset + header[COMPRESSED_SIZE])
                reader.offset = place.stop
                if CHECKSUM not in header and v2.get(IS_COMPRESSED, True):
                    yield CompressedBytes(codec, place, header[UNCOMPRESSED_SIZE] - levels)


@dataclass
class ThriftReader:
    """Enough for page headers, which pyarrow does not show."""

    content: bytes
    offset: int = 0

    def struct(self) -> dict[int, Any]:
        fields: dict[int, Any] = {}
        field = 0
        while byte := self.byte():
            field += byte >> 4
            fields[field] = self.value(byte & 15)
        return fields

    def value(self, kind: int) -> Any:
        if kind in (TRUE, FALSE):
            return kind == TRUE
        if kind in (I32, I64):
            number = self.varint()
            return (number >> 1) ^ -(number & 1)
        if kind == BINARY:
            length = self.varint()
            self.offset += length
            return self.content[self.offset - length : self.offset]
        if kind == STRUCT:
            return self.struct()
        raise ValueError(f"a page header has a field of the unexpected type {kind}")

    def varint(self) -> int:
        byte = self.byte()
        return byte if byte < 0x80 else byte & 0x7F | self.varint() << 7

    def byte(self) -> int:
        self.offset += 1
        return self.content[self.offset - 1]
