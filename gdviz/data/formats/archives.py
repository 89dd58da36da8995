"""Decompression of gzip files and zip archives, within the size limit."""

import gzip
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile

from gdviz.data.structure import limits
from gdviz.data.structure.grid import BLOCK_BYTES
from gdviz.data.structure.headers import NameIndex
from gdviz.utils.errors import InputError
from gdviz.utils.progress import report_progress

GZIP_SIGNATURE, ZIP_SIGNATURE = b"\x1f\x8b", b"PK\x03\x04"
_TAR_SIGNATURE, _TAR_SIGNATURE_OFFSET = (b"ustar\0", b"ustar  \0"), 257


def decompress_gzip(content: bytes) -> bytes:
    """Return the decompressed `content`; raise InputError if it is corrupt or too large."""
    # The size in the trailer is modulo 2³², and arbitrary in a truncated file, so the output is counted.
    with gzip.open(BytesIO(content)) as stream:
        return _read_stream(stream)


def extract_zip_member(content: bytes, requested_name: str | None) -> tuple[tuple[str, ...], str, bytes]:
    """Return the member names of the zip archive `content`, the selected name and its bytes.

    If there are several members, `requested_name` selects one by name or position; the default is the
    largest.
    """
    with _convert_archive_errors():
        archive = ZipFile(BytesIO(content))
    members = [member for member in archive.infolist() if not _is_metadata(member.filename)]
    if not members:
        raise InputError("it is a zip archive with no files")
    names = tuple(member.filename for member in members)
    if requested_name is None or len(members) == 1:
        member = max(members, key=lambda member: member.file_size)
    else:
        member = members[NameIndex(names, "file").find_index(requested_name, "sheet")]
    _check_size(member.file_size)
    with _convert_archive_errors():
        stream = archive.open(member)
    with stream:
        return names, member.filename, _read_stream(stream)


def check_not_archive(content: bytes) -> None:
    """Raise InputError if `content` is a tar, gzip or zip archive."""
    is_tar = content.startswith(_TAR_SIGNATURE, _TAR_SIGNATURE_OFFSET)
    if is_tar or content.startswith((GZIP_SIGNATURE, ZIP_SIGNATURE)):
        raise InputError("it is a tar archive, or one archive inside another. Extract the table first")


def _is_metadata(name: str) -> bool:
    """Return whether the member `name` is a directory, or a hidden file such as macOS adds."""
    return name.endswith("/") or PurePosixPath(name).name.startswith(".")


def _check_size(byte_count: int) -> None:
    limits.check_limit(byte_count, limits.MAX_UNPACKED_BYTES, "bytes when unpacked")


def _read_stream(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    output = BytesIO()
    while True:
        report_progress(0)
        with _convert_archive_errors():
            block = stream.read(BLOCK_BYTES)
        if not block:
            return output.getvalue()
        output.write(block)
        _check_size(output.tell())


@contextmanager
def _convert_archive_errors() -> Iterator[None]:
    try:
        yield
    except (BadZipFile, EOFError, OSError, RuntimeError, ValueError, lzma.LZMAError, zlib.error) as error:
        raise InputError(
            f"it cannot be decompressed: it may be truncated, corrupt or encrypted ({error})"
        ) from error
