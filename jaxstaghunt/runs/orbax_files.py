"""Named arrays as the files of an Orbax checkpoint, and back.

Orbax only ever sees a scratch folder. It takes a path for a pattern or an address, and needs file locks.
"""

import contextlib
import errno
import glob
import logging
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxstaghunt.runs.weights import Arrays

Files = dict[str, Path]
"""By their paths within the checkpoint."""

CHUNK_BYTES = 2**24  # Orbax needs room for whole chunks beside the arrays that it reads.
OF_THE_DISK = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS, errno.EIO, errno.EMFILE


@contextlib.contextmanager
def encoded(arrays: Arrays) -> Iterator[Files]:
    """The files last until the end of the block. No array may be empty."""
    with _scratch() as folder:
        chunks = {name: _orbax().SaveArgs(chunk_byte_size=CHUNK_BYTES) for name in arrays}
        with _explained(folder), _quiet_if_it_fails():
            _checkpointer().save(folder, args=_orbax().args.PyTreeSave(arrays, save_args=chunks))
        yield {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}


def decoded(files: Files) -> Arrays:
    with _scratch() as folder, _explained(folder):
        for name, path in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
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


@contextlib.contextmanager
def _explained(scratch: Path) -> Iterator[None]:
    """TensorStore reports a full disk as a ValueError of thousands of characters. Other errors pass."""
    try:
        yield
    except (OSError, ValueError) as error:
        if code := next((code for code in OF_THE_DISK if os.strerror(code) in str(error)), None):
            place = f"in {scratch.parents[1]}, which TMPDIR chooses"
            raise OSError(code, f"{os.strerror(code)} {place}") from error
        raise


def _orbax() -> Any:
    with warnings.catch_warnings(action="ignore"):  # It is slow to import, and warns about its own code.
        import orbax.checkpoint

    return orbax.checkpoint


def _checkpointer() -> Any:
    """It waits for no other process: the arrays are already on this one."""
    ocp, process = _orbax(), jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=process, active_processes={process})
    return ocp.Checkpointer(
        ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone
    )
