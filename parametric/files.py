"""Reading users' files, and writing files so that none is ever left half written."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from parametric.errors import Error, Position, Source
from parametric.settings import limits

FilePath = str | os.PathLike[str]


def read_source(path: FilePath) -> Source:
    """A text file. Bytes that are no UTF-8 become U+FFFD, which is harmless in a comment and an error elsewhere."""
    try:
        limits.require("file_bytes", os.path.getsize(path), f"the size of {path}")
        text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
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
    if not os.access(folder, os.W_OK):
        raise Error(f"cannot write {path}: the folder {folder} is read-only")


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A scratch path to write to, which takes the place of `path` only if the block succeeds."""
    require_writable(path)
    target = Path(path).resolve()
    scratch = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None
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
