import math

import pytest
import torch
from torch import nn

from tsrlab.lightning_modules.schedule import rate_factor, update_average


def test_warm_up_shrinks_to_fit_a_short_run():
    assert [rate_factor(step, 100, 500, 0.5) for step in (0, 9, 50, 75, 99)] == pytest.approx(
        [0.1, 1, 1, 0.5, 0.02]
    )
    assert [rate_factor(step, math.inf, 500, 0.5) for step in (249, 10**6)] == [0.5, 1]


def test_the_average_keeps_up_with_a_short_run_and_smooths_a_long_one():
    network, average = nn.BatchNorm1d(1), nn.BatchNorm1d(1)
    for step in range(1, 101):
        nn.init.constant_(network.weight, step)
        network.running_mean.fill_(step)
        update_average(average, network, step, 0.9999)
    assert 90 < average.weight.item() < 99
    assert torch.equal(average.running_mean, average.weight)

    nn.init.zeros_(average.weight)
    update_average(average, network, 10**7, 0.9999)
    assert average.weight.item() == pytest.approx(0.01)
