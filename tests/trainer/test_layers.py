"""The paper's network, binarisation and loss, against its table and equations."""

from itertools import permutations

import numpy as np
import pytest
import torch
from torch.nn import functional

from facebits_core.errors import InputError
from facebits_embedder.onnx_network import OnnxNetwork
from facebits_trainer import losses, nn4
from facebits_trainer.auto_encoder import binarise
from facebits_trainer.learners import FloatNetwork, PaperRecipe
from facebits_trainer.onnx_network import from_onnx, to_onnx
from tests.networks import thumbnail_network

TABLE_A1 = {
    "conv1": (64, 48, 48),
    "pool1": (64, 24, 24),
    "inception2": (192, 24, 24),
    "pool2": (192, 12, 12),
    "inception3a": (256, 12, 12),
    "inception3b": (320, 12, 12),
    "inception3c": (640, 6, 6),
    "inception4a": (640, 6, 6),
    "inception4e": (1024, 3, 3),
    "inception5a": (736, 3, 3),
    "inception5b": (736, 3, 3),
    "average": (736,),
    "linear": (128,),
    "unit": (128,),
}
CROPS = np.random.default_rng(0).integers(256, size=(3, 96, 96, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def network():
    """With the moments of CROPS in its batch normalisation, so that it tells them apart."""
    torch.manual_seed(0)
    network = nn4.nn4_small2().requires_grad_(False)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    network(nn4.as_input(torch.tensor(CROPS)))
    return network.eval()


def test_the_network_has_the_sizes_that_the_paper_prints(network):
    maps, sizes = torch.zeros(1, 3, 96, 96), {}
    for name, row in network.named_children():
        maps = row(maps)
        sizes[name] = maps.shape[1:]
    assert sizes == TABLE_A1
    assert sum(weights.numel() for weights in network.parameters()) == 3_733_968


def test_cross_channel_norm_is_local_response_normalisation():
    maps = 50 * torch.randn(2, 9, 3, 3, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(
        nn4.CrossChannelNorm()(maps), functional.local_response_norm(maps, 5)
    )


def test_opencv_runs_the_exported_network_as_torch_does(network):
    expected = network(nn4.as_input(torch.tensor(CROPS))).numpy()
    assert expected[0] @ expected[1] < 0.99
    exported = OnnxNetwork(to_onnx(network))
    np.testing.assert_allclose([exported.embed(crop) for crop in CROPS], expected, atol=1e-4)


def test_only_its_own_export_comes_back_for_fine_tuning(network):
    blob = to_onnx(network)
    assert to_onnx(from_onnx(blob)) == blob
    with pytest.raises(InputError, match="can be fine-tuned"):
        from_onnx(thumbnail_network().SerializeToString())


@pytest.mark.parametrize("through_bits", [False, True])
def test_the_loss_reaches_the_first_layer(through_bits):
    torch.manual_seed(0)
    network, centre = nn4.nn4_small2(), np.zeros(128, np.float32)
    learner = PaperRecipe(network, centre, 128) if through_bits else FloatNetwork(network)
    learner.loss(CROPS, np.array([0, 0, 1]), np.random.default_rng(0)).backward()
    assert network.conv1[0].weight.grad.any()


def test_binarising_is_a_step_with_the_gradient_of_the_identity():
    activations = torch.tensor([-0.7, 0.0, 1e-9, 0.3], requires_grad=True)
    bits = binarise(activations)
    bits.backward(torch.tensor([1.0, 2, 3, 4]))
    assert bits.tolist() == [0, 0, 1, 1]
    assert activations.grad.tolist() == [1, 2, 3, 4]


def test_the_triplet_loss_averages_over_the_negatives_that_break_the_margin():
    people = [0, 0, 0, 0, 1, 1, 2, 3, 3, 3]
    faces = functional.normalize(torch.randn(10, 3, generator=torch.Generator().manual_seed(0)))
    squares = torch.cdist(faces, faces).square().tolist()
    pairs = []
    for a, p in permutations(range(10), 2):
        if people[a] == people[p]:
            strangers = [n for n in range(10) if people[n] != people[a]]
            excess = [squares[a][p] - squares[a][n] + losses.MARGIN for n in strangers]
            pairs.append(np.mean([each for each in excess if each > 0] or [0]))
    loss = losses.triplet(faces, faces, torch.tensor(people))
    assert loss.item() == pytest.approx(np.mean(pairs), rel=1e-4)


@pytest.mark.parametrize("people", [[0, 1, 2], [0, 0, 0]])
def test_a_batch_without_a_triplet_teaches_nothing(people):
    faces = torch.eye(3, requires_grad=True)
    loss = losses.triplet(faces, faces, torch.tensor(people))
    loss.backward()
    assert loss == 0
    assert not faces.grad.any()
