"""Text as people save it. Every failure is a `ValueError` that names the file."""

import contextlib
import json
import re
from pathlib import Path
from typing import Any

MAX_BYTES = 4_000_000
NO_BREAK_SPACES = "\u00a0\u2007\u202f"


def read_text(path: Path, max_bytes: int | None = MAX_BYTES) -> str:
    """The text of a UTF-8, UTF-16, UTF-32 or Windows-1252 file, with `\\n` at the end of each line."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes and max_bytes + 1)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if max_bytes and len(data) > max_bytes:
        raise ValueError(f"cannot read {path}: it is larger than {max_bytes:,} bytes")
    for encoding in (json.detect_encoding(data), "cp1252"):  # The first tells the UTFs apart, marked or not.
        with contextlib.suppress(UnicodeDecodeError):
            if "\0" not in (text := data.decode(encoding)):
                return with_newlines(text)
    raise ValueError(f"cannot read {path}: it is not plain text; save it as UTF-8")


def with_newlines(text: str) -> str:
    """A Windows file that went through a second conversion ends its lines in CR CR LF."""
    return re.sub(r"\r{1,2}\n|\r", "\n", text)


def read_json(path: Path) -> Any:
    return parse_json(read_text(path, max_bytes=None), str(path))


def parse_json(text: str | bytes, source: str) -> Any:
    """For files that we wrote, where anything but strict JSON is damage."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{source} is damaged: {error}") from None
