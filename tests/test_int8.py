import pickle

import pytest
import torch
from torch import nn

from tsrlab.conrtf.int8 import Int8Conv, has_fast_int8
from tsrlab.conrtf.network import DFine

pytestmark = pytest.mark.skipif(not has_fast_int8(torch.device("cpu")), reason="needs an x86 processor")


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


def detector(seed=0, int8=True):
    torch.manual_seed(seed)
    network = DFine("n", "resnet18", 20, "backbone", int8=int8)
    for norm in network.backbone.modules():
        if isinstance(norm, nn.BatchNorm2d):
            nn.init.ones_(norm.weight)  # timm starts each block as the identity
    return network


@pytest.fixture
def pixels():
    return torch.randint(256, (2, 3, 96, 128), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("stride", [1, 2])
@torch.no_grad()
def test_whole_numbers_are_convolved_exactly_even_at_their_peaks(stride):
    torch.manual_seed(0)
    conv, features = nn.Conv2d(16, 8, 3, stride, 1), torch.randint(128, (2, 16, 9, 11)).float()
    conv.weight.copy_(torch.randint(-127, 128, conv.weight.shape))
    conv.weight[:, :4], features[:, :4] = 127, 127
    features[1] *= 1000  # must not coarsen its batch-mate
    found, expected = Int8Conv(conv)(features), conv(features)
    assert max(map(relative_error, found, expected)) < 1e-6


@torch.no_grad()
def test_a_blank_map_gives_the_bias():
    conv = nn.Conv2d(4, 4, 3, padding=1)
    torch.testing.assert_close(Int8Conv(conv)(torch.zeros(1, 4, 5, 5)), conv(torch.zeros(1, 4, 5, 5)))


@torch.no_grad()
def test_training_and_recognising_see_the_same_features_near_those_of_float32(pixels):
    exact = detector(int8=False).folded().backbone(pixels)
    trained_on, deployed = detector().train().backbone(pixels), detector().folded().backbone(pixels)
    assert all(1e-3 < error < 0.05 for error in map(relative_error, deployed, exact))
    assert max(map(relative_error, trained_on, deployed)) < 0.02


@torch.no_grad()
def test_the_frozen_copy_follows_loaded_weights_and_is_not_stored(pixels):
    network, other = detector().train(), detector(seed=1).train()
    network.backbone(pixels)
    network.load_state_dict(other.state_dict())
    torch.testing.assert_close(network.train().backbone(pixels), other.backbone(pixels))
    assert network.state_dict().keys() == detector(int8=False).state_dict().keys()


@pytest.mark.parametrize("bfloat16", [False, True])
@torch.no_grad()
def test_a_network_that_has_run_can_be_sent_to_another_process(pixels, bfloat16):
    with torch.autocast("cpu", torch.bfloat16, bfloat16):
        network = detector().folded()
        expected = network(pixels).predictions
        torch.testing.assert_close(pickle.loads(pickle.dumps(network))(pixels).predictions, expected)
