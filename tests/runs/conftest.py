import pytest

from jaxstaghunt.learners import LEARNERS


@pytest.fixture(autouse=True)
def in_an_empty_folder_with_the_toy_learner(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("here"))
    monkeypatch.setitem(LEARNERS, "bandit", "tests.bandit:BANDIT")
