"""How far a mean over tables could move on another sample of tables."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000
PERCENTILES = (2.5, 97.5)


def mean_interval(values: ArrayLike, seed: int = 0) -> NDArray[np.float64]:
    """The 95% percentile bootstrap interval of the mean: [tables] gives [2], [tables, N] gives [2, N].

    For a paired comparison, pass the differences. The draws depend on the order, so sort the tables by id.
    """
    scores = np.asarray(values, dtype=np.float64)
    count = len(scores)
    if not count:
        raise ValueError("An interval needs at least one table.")
    random = np.random.default_rng(seed)
    # One resample at a time: all at once would take 1.5 GB for PubTables-1M's test split.
    sums = [
        np.bincount(random.integers(count, size=count), minlength=count) @ scores for _ in range(RESAMPLES)
    ]
    return np.percentile(sums, PERCENTILES, axis=0) / count
