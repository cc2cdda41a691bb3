import tracemalloc

import numpy as np
import pytest
from scipy import stats

from tsrlab.metrics import intervals
from tsrlab.metrics.intervals import mean_interval


def test_the_interval_agrees_with_scipy_and_with_the_binomial():
    random = np.random.default_rng(1)
    skewed, exact = random.beta(8, 0.3, 400), np.arange(400) < 320
    found = mean_interval(np.stack([skewed, exact], 1))
    reference = stats.bootstrap((skewed,), np.mean, method="percentile", random_state=2).confidence_interval
    assert found[:, 0] == pytest.approx(reference, abs=0.04 * (reference.high - reference.low))
    assert found[:, 1] == pytest.approx(np.array(stats.binom.interval(0.95, 400, 0.8)) / 400, abs=0.003)
    assert mean_interval(skewed) == pytest.approx(found[:, 0], abs=1e-12)
    assert (mean_interval(skewed, seed=1) != mean_interval(skewed)).any()


def test_memory_does_not_grow_with_the_resamples(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 50)
    values = np.random.default_rng(0).random(94_000)
    tracemalloc.start()
    mean_interval(values)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 6 * values.nbytes
