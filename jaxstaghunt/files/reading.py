"""Text as people save it. Every failure is a `ValueError` that names the file."""

import codecs
import json
import re
from pathlib import Path
from typing import Any

MAX_BYTES = 4_000_000
MARKS = {  # The mark of UTF-32 starts with that of UTF-16, so it comes first.
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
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
    for encoding in _encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return with_newlines(text)
    raise ValueError(f"cannot read {path}: it is not plain text; save it as UTF-8")


def _encodings(data: bytes) -> list[str]:
    if marked := [encoding for mark, encoding in MARKS.items() if data.startswith(mark)]:
        return marked[:1]
    if b"\0" in data:  # UTF-16 without a mark: a Latin letter has a zero for its high byte.
        return ["utf-16-le" if data[1::2].count(0) > data[::2].count(0) else "utf-16-be"]
    return ["utf-8", "cp1252"]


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
