"""Reading users' files, and writing files so that none is ever left half written."""

import gzip
import hashlib
import io
import json
import os
import shutil
import stat
import sys
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from parametric.errors import Error, Position, Source
from parametric.support.settings import limits

FilePath = str | os.PathLike[str]

_BLOCK = 2**24  # Bytes; large enough that the number of reads does not matter.
_FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def is_packed(path: FilePath) -> bool:
    return Path(path).suffix.lower() == ".gz"


def read_bytes(path: FilePath, *, unpack: bool = False) -> bytes:
    """With `unpack`, a `.gz` file is unpacked. The size is counted as it comes, since a pipe or archive has none."""
    blocks, size = [], 0
    try:
        limits.require("file_bytes", os.path.getsize(path), f"the size of {path}")
        with gzip.open(path) if unpack and is_packed(path) else open(path, "rb") as file:
            while block := file.read(_BLOCK):
                limits.require("file_bytes", size := size + len(block), f"the unpacked size of {path}")
                blocks.append(block)
    except (OSError, EOFError, zlib.error) as error:
        raise Error(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    return b"".join(blocks)


def read_source(path: FilePath, *, unpack: bool = False) -> Source:
    """A text file. Bytes that are no UTF-8 become U+FFFD, which is harmless in a comment and an error elsewhere."""
    text = io.TextIOWrapper(io.BytesIO(read_bytes(path, unpack=unpack)), "utf-8-sig", "replace").read()
    if "\0" in text:
        raise Error(f"cannot read {path}: it is binary or UTF-16; save it as UTF-8 text")
    return Source(str(path), text)


def parse_json(source: Source, **options: Any) -> Any:
    try:
        return json.loads(source.text, **options)
    except json.JSONDecodeError as error:
        raise Error(f"not valid JSON: {error.msg}", Position(source, error.lineno, error.colno)) from None
    except (RecursionError, ValueError):
        raise Error("the JSON is nested too deeply or holds too long a number", Position(source)) from None


def require_writable(path: FilePath) -> None:
    """Refuse, before any work is done, a path that cannot be written."""
    folder = Path(path).parent
    if os.path.isdir(path):
        raise Error(f"cannot write {path}: it is a folder")
    if not os.path.isdir(folder):
        raise Error(f"cannot write {path}: the folder {folder} does not exist")
    if not is_stream(path) and not os.access(folder, os.W_OK):
        raise Error(f"cannot write {path}: the folder {folder} is read-only")


def require_figure_path(path: FilePath) -> None:
    """Refuse, before any work is done, a path to which no picture can be written."""
    require_writable(path)
    if Path(path).suffix.lower() not in _FIGURE_SUFFIXES:
        raise Error(f"cannot write {path}: the name of a picture must end in .png, .svg or .pdf")


def is_stream(path: FilePath) -> bool:
    """Whether this is a pipe, a device or an open descriptor, which is written into and never replaced."""
    if not os.path.exists(path):
        return False
    is_descriptor = os.path.realpath(Path(path).parent) == os.path.realpath("/dev/fd")
    return is_descriptor or not os.path.isfile(path) or _standard_descriptor(path) is not None


def _standard_descriptor(path: FilePath) -> int | None:
    for descriptor in 1, 2:
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A scratch path to write to, whose content goes to `path` only if the block succeeds."""
    require_writable(path)
    try:
        yield from (_streaming if is_stream(path) else _renaming)(Path(path))
    except OSError as error:
        if isinstance(error, BrokenPipeError) and _standard_descriptor(path) == 1:
            raise
        raise Error(f"cannot write {path}: {error.strerror}") from None


def _streaming(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield (scratch := Path(folder, path.name))
        # Opening standard output anew would give it a second position, if it is a file.
        if descriptor := _standard_descriptor(path):
            sys.stdout.flush()
        with scratch.open("rb") as content, open(os.dup(descriptor) if descriptor else path, "ab") as stream:
            shutil.copyfileobj(content, stream)


def _renaming(path: Path) -> Iterator[Path]:
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    old = target.stat() if target.exists() else None
    try:
        scratch.touch(0o600 if old else 0o666, exist_ok=False)
        yield scratch
        if old:
            for owner in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
                with suppress(OSError):
                    os.chown(scratch, *owner)
            # What one group was allowed must not pass to another.
            scratch.chmod(stat.S_IMODE(old.st_mode) & ~(0 if scratch.stat().st_gid == old.st_gid else stat.S_IRWXG))
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: FilePath, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_document(path: FilePath, kind: str, version: int, content: dict[str, Any]) -> None:
    """Store JSON under a format name and version, with a checksum: one changed digit would make a false claim."""
    text = json.dumps({"format": kind, "version": version, **content})
    write_text(path, f'{text[:-1]}, "checksum": "{hashlib.sha256(text.encode()).hexdigest()}"}}')


@contextmanager
def reading_document(path: FilePath, kind: str, version: int) -> Iterator[dict[str, Any]]:
    """What `write_document` stored, in this version or an earlier one.

    Version 1 had no checksum of the whole, so the block verifies what it can. A missing or ill-typed field inside
    the block becomes an `Error`.
    """
    content = parse_json(read_source(path))
    if not isinstance(content, dict) or content.get("format") != kind:
        raise Error(f"{path} is not a {kind} file")
    if content.get("version") not in range(1, version + 1):
        raise Error(f"{path} has format version {content.get('version')}; this release reads versions 1 to {version}")
    try:
        if content["version"] > 1:
            checksum = content.pop("checksum")
            if checksum != hashlib.sha256(json.dumps(content).encode()).hexdigest():
                raise ValueError("the checksum does not match, so the file has changed since it was saved")
        yield content
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise Error(f"{path} is damaged: {type(error).__name__}: {error}") from None
