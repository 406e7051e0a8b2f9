"""Named arrays as the files of an Orbax checkpoint, and back.

Orbax only ever sees a scratch folder. It takes a path for a pattern or an address, and needs file locks.
"""

import contextlib
import glob
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxstaghunt.runs.weights import Arrays

Files = dict[str, bytes]
"""By their paths within the checkpoint."""


def encoded(arrays: Mapping[str, Any]) -> Files:
    with _scratch() as folder:
        checkpointer = _checkpointer()
        try:
            with _quiet_if_it_fails():
                checkpointer.save(folder, arrays)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            raise OSError(f"{_cause(error)} in {folder.parents[1]}, which TMPDIR chooses") from error
        paths = filter(Path.is_file, folder.rglob("*"))
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def decoded(files: Files) -> Arrays:
    with _scratch() as folder:
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        return {name: np.asarray(array) for name, array in _checkpointer().restore(folder).items()}


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    """A failed save's writes may still be landing as it is cleared."""
    parent = os.path.realpath(tempfile.gettempdir())
    parent = parent if glob.escape(parent) == parent else "/tmp"
    with tempfile.TemporaryDirectory(prefix="jaxstaghunt-", dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder, "checkpoint")


@contextlib.contextmanager
def _quiet_if_it_fails() -> Iterator[None]:
    """Orbax logs a failed write's traceback, and each other write prints one as it finds the loop closed."""
    report, logger = sys.unraisablehook, logging.getLogger("absl")
    sys.unraisablehook = lambda event: (
        None if str(event.exc_value) == "Event loop is closed" else report(event)
    )

    def has_no_traceback(record: logging.LogRecord) -> bool:
        return not record.exc_info

    logger.addFilter(has_no_traceback)
    try:
        yield
    finally:
        logger.removeFilter(has_no_traceback)
    sys.unraisablehook = report  # Not after a failure, since some of those writes are still under way.


def _cause(error: Exception) -> str:
    """TensorStore's messages run to thousands of characters."""
    known = ("No space left on device", "Disk quota exceeded", "File too large", "Permission denied")
    return next((cause for cause in known if cause in str(error)), str(error)[:200])


def _checkpointer() -> Any:
    """It waits for no other process: the arrays are already on this one."""
    with warnings.catch_warnings(action="ignore"):  # It is slow to import, and warns about its own code.
        import orbax.checkpoint as ocp

    process = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=process, active_processes={process})
    return ocp.Checkpointer(
        ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone
    )
