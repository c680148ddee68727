import pytest


@pytest.fixture(autouse=True)
def _small_batches_share_convolutions(monkeypatch):
    monkeypatch.setattr("learner.encoders._FEWEST_SHARED", 3)
