"""Read text, YAML and JSON. Every failure is a `ValueError` that names the file."""

import codecs
import json
import re
from pathlib import Path
from typing import Any

import yaml


def read_text(path: Path) -> str:
    """The text of a UTF-8 or UTF-16 file, without its byte-order mark."""
    try:
        data = path.read_bytes()
        is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"cannot read {path}: save it as UTF-8 text") from None


class _Loader(yaml.SafeLoader):
    """Safe YAML that refuses a repeated key and reads `3e-4` as a number."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def parse_data(text: str, source: str) -> Any:
    """Plain values from YAML or JSON text. `source` says where it came from."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"{source}{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise ValueError(f"{source} is neither YAML nor JSON") from None


def read_mapping(path: Path) -> dict[str, Any]:
    """The `name: value` pairs of a YAML or JSON file."""
    data = parse_data(read_text(path), str(path))
    if data is not None and not isinstance(data, dict):
        raise ValueError(f"{path} must hold `name: value` pairs")
    return data or {}


def parse_json(text: str | bytes, source: str) -> Any:
    """For files that we wrote, where anything but strict JSON is damage."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{source} is damaged: {error}") from None
