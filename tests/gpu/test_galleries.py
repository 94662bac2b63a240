"""Galleries on each device. Without a GPU the kernels run in Triton's interpreter."""

import gc
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from facebits import FacebitsError, Filter, Gallery
from facebits.cli import main
from facebits_core import devices
from facebits_indexer.engines import CPU, auto, choice
from facebits_indexer.indexes import hnsw, ivf
from tests import oracle

BITS = 256


@pytest.fixture
def codes():
    return oracle.awkward_codes("correlated", 300, BITS, np.random.default_rng(0))


@pytest.fixture
def on_cpu(tmp_path, codes):
    with Gallery.create(tmp_path / "people", bits=BITS, device="cpu") as gallery:
        gallery.add([f"{row}" for row in range(len(codes))], codes=codes)
        yield gallery


def listed(found):
    return found.ids, [list(row) for row in found.distances]


def test_a_gallery_on_the_gpu_follows_writes_and_answers_as_on_the_cpu(gpu, on_cpu, codes):
    def answers(gallery):
        return [
            listed(gallery.search(codes=codes[:3], k=2)),
            listed(
                gallery.range_search(stored="7", radius=32, among=Filter(ids=on_cpu.ids()[::2]))
            ),
        ]

    with Gallery.open(on_cpu.path, device="cuda") as on_gpu:
        for write in (
            lambda: on_cpu.remove(["0", "1"]),
            lambda: on_cpu.add(["new", "2"], codes=codes[:2]),
            on_cpu.purge,
        ):
            write()
            assert answers(on_gpu) == answers(on_cpu)
        gc.collect()
        assert len(gpu.card._held) == 1  # the purged generation's codes are gone


def test_clusters_and_ivf_centres_are_the_cpus(gpu, tmp_path, codes, monkeypatch):
    monkeypatch.setattr(ivf, "_ITERATIONS", 2)
    assert np.array_equal(ivf.train(codes[:6], 2, 1, gpu), ivf.train(codes[:6], 2, 1))

    random, calls, real = np.random.default_rng(1), [], gpu.listed
    monkeypatch.setattr(gpu, "listed", lambda *given: calls.append(1) or real(*given))
    people = oracle.awkward_codes("uniform", 2, BITS, random).repeat(2, axis=0)
    with Gallery.create(tmp_path / "few", bits=BITS, device="cuda") as gallery:
        gallery.add(list("abcd"), codes=oracle.flipped(people, 5, random))
        labels = gallery.cluster(method="dbscan", radius=20, min_faces=2).labels
    assert labels[0] == labels[1] != labels[2] == labels[3]
    assert calls


@pytest.mark.parametrize("sound", [True, False])
def test_auto_takes_the_gpu_once_it_pays_and_only_if_it_is_sound(
    gpu, on_cpu, codes, sound, monkeypatch, caplog
):
    monkeypatch.setattr(choice, "may_have_gpu", lambda: True)
    monkeypatch.setattr(auto, "_BYTES_READ", codes.nbytes / (0.6 * auto._START_SECONDS))
    gpu.card.signs_of_byte[:, 3] *= 1 if sound else -1
    expected = listed(on_cpu.search(codes=codes[:1]))
    with Gallery.open(on_cpu.path) as gallery:
        for taken in False, sound, sound:
            assert listed(gallery.search(codes=codes[:1])) == expected
            assert bool(gpu._holdings) == taken
    assert caplog.text.count("differ from the CPU's") == (not sound)


@pytest.mark.skipif(devices.may_have_gpu(), reason="there is a GPU")
class TestWithoutGpu:
    def test_auto_is_the_cpu_and_imports_nothing(self, on_cpu):
        assert choice.engine_for("auto", None) is CPU
        program = (
            f"import facebits, sys; facebits.Gallery.open({str(on_cpu.path)!r}).search(stored='1');"
            "assert not {'torch', 'triton'} & set(sys.modules)"
        )
        subprocess.run([sys.executable, "-c", program], check=True)

    @pytest.mark.parametrize("device", ["cuda", "faiss-gpu", "gpu", 0])
    def test_asking_for_one_is_an_error_that_makes_nothing(self, tmp_path, device):
        with pytest.raises(FacebitsError, match=f"{device}"):
            Gallery.create(tmp_path / "new", device=device)
        assert not (tmp_path / "new").exists()

    @pytest.mark.parametrize("line", ["cluster {}", "build-index {} ivf", "serve {}/.."])
    def test_commands_say_so(self, on_cpu, line):
        result = CliRunner().invoke(main, [*line.format(on_cpu.path).split(), "--device", "cuda"])
        assert result.exit_code == 1
        assert "Cannot work on cuda" in result.stderr
        assert devices.as_device(None) == "auto"


@pytest.fixture
def faiss_gpu(monkeypatch):
    """With faiss-cpu, its own indexes stand in, which tests only our side of the calls."""
    faiss = pytest.importorskip("faiss")

    class Cagra(faiss.IndexBinaryHNSW):
        def __init__(self, resources, bits):
            super().__init__(bits, 32)

        def train(self, codes):
            self.add(codes)

    if not faiss.get_num_gpus():
        for name, stand_in in {
            "get_num_gpus": lambda: 1,
            "StandardGpuResources": object,
            "GpuIndexBinaryFlat": lambda resources, bits: faiss.IndexBinaryFlat(bits),
            "GpuIndexBinaryCagra": Cagra,
            "index_binary_gpu_to_cpu": lambda index: index,
        }.items():
            monkeypatch.setattr(faiss, name, stand_in, raising=False)
    yield faiss
    choice._faiss_gpu.cache_clear()


def test_faiss_flat_index_gives_the_cpus_answers(faiss_gpu, on_cpu, codes):
    with Gallery.open(on_cpu.path, device="faiss-gpu") as gallery:
        for number in range(2):
            on_cpu.add([f"copy {number} {n}" for n in range(40)], codes=codes[[number] * 40])
            on_cpu.remove(f"{number}")
            asked = {"codes": codes[:20], "k": 3}
            assert listed(gallery.search(**asked)) == listed(on_cpu.search(**asked))
        assert len(gallery._handle.engine._flats) == 1


def test_a_graph_from_cagra_serves_on_the_cpu(faiss_gpu, on_cpu, monkeypatch):
    if not hasattr(faiss_gpu, "GpuIndexBinaryCagra"):
        pytest.skip("this faiss-gpu has no cuVS")
    monkeypatch.setattr(hnsw, "_NODES_AT_ONCE", 100)
    codes = oracle.awkward_codes("uniform", 1000, BITS, np.random.default_rng(1))
    on_cpu.add([f"more {row}" for row in range(1000)], codes=codes)
    with Gallery.open(on_cpu.path, device="faiss-gpu") as gallery:
        gallery.build_index("hnsw")
    found = on_cpu.search(codes=codes[:50], k=1, method="hnsw")
    assert (found.distances == 0).mean() > 0.9
