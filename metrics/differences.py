"""The difference between two groups of runs, and how far other tables and other seeds could move it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from tsrlab.metrics.intervals import PERCENTILES, mean_interval

Floats = NDArray[np.float64]
_UPPER = PERCENTILES[1] / 100


class Difference(NamedTuple):
    """mean: [N]. interval: [2, N], for tables and seeds. over_tables: [2, N], for these very runs."""

    mean: Floats
    interval: Floats
    over_tables: Floats


def difference(runs: Floats, baseline: Floats) -> Difference:
    """Each is [seeds, tables, N], on the same tables. A group of one run is taken to have no seed noise.

    The tables' part is a paired bootstrap. The seeds' part is Welch's, since resampling three seeds would
    understate their spread. The two add as variances, and Satterthwaite's rule widens the sum.
    """
    by_table = runs.mean(0) - baseline.mean(0)
    mean, over_tables = by_table.mean(0), mean_interval(by_table)
    margins = (over_tables - mean) / ndtri(_UPPER)

    seed_variance, doubt = np.zeros_like(mean), np.zeros_like(mean)
    for group in (runs, baseline):
        if (seeds := len(group)) > 1:
            variance = group.mean(1).var(0, ddof=1) / seeds
            seed_variance += variance
            doubt += variance**2 / (seeds - 1)
    total = (margins**2).mean(0) + seed_variance
    freedom = np.divide(total**2, doubt, out=np.full_like(mean, np.inf), where=doubt > 0)
    reach = stdtrit(freedom, _UPPER) * np.sqrt(margins**2 + seed_variance)
    return Difference(mean, mean + reach * [[-1], [1]], over_tables)
