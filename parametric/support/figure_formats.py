"""The check of a picture's path, apart from the drawing so that it needs no matplotlib."""

from pathlib import Path

from parametric.errors import Error
from parametric.support.files import FilePath, require_writable

_SUFFIXES = (".png", ".svg", ".pdf")


def require_figure_path(path: FilePath) -> None:
    """Refuse, before any work is done, a path to which no picture can be written."""
    require_writable(path)
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise Error(f"cannot write {path}: the name of a picture must end in .png, .svg or .pdf")
