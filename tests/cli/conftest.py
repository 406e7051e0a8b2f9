import shlex

import pytest

from jaxstaghunt.cli import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a line in an empty folder, and gives its exit status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())
