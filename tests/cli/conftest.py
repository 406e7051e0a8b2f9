import shlex

import pytest

from jaxstaghunt.cli import main, progress


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a line in an empty folder, and gives its exit status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(progress, "PAUSES", [3600])  # Or what is printed would depend on the clock.
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())
