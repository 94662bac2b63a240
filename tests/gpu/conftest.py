import os

import pytest

from facebits_core.devices import may_have_gpu

if not may_have_gpu():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it as it is first imported


@pytest.fixture
def gpu(monkeypatch):
    """The engine of device="cuda". Without a GPU, torch's CPU and the interpreter stand in."""
    pytest.importorskip("triton")
    from facebits_indexer.engines import choice
    from tests.gpu.checks import DEVICE, new_card

    monkeypatch.setattr("facebits_embedder.cuda.find_gpu", lambda: DEVICE)
    engine = choice._gpu()
    engine.card.tiles = new_card().tiles
    yield engine
    choice._gpu.cache_clear()
    choice._auto.cache_clear()
