"""The share of a training batch that is padding, with and without grouping.

python benchmarks/batch_padding.py SOURCE...
"""

import sys

import numpy as np

from tsrlab.data_modules import TableDataModule
from tsrlab.data_modules.sampler import TrainingDraws

BATCH = 8

tables = TableDataModule(sys.argv[1:]).split("train")
for name, power in (("boxes", 1), ("words", 1), ("words", 2)):
    sizes = tables.column(name)
    for grouping in (None, sizes):
        draws = TrainingDraws(len(tables), BATCH, 1, 0, 1, 0, lambda: 0, grouping)
        costs = sizes[[draw.indices for draw in draws]].astype(np.float64) ** power
        padding = 1 - costs.mean() / costs.max(1).mean()
        print(
            f"{'pairs of ' * (power - 1)}{name}, {'random' if grouping is None else 'grouped'}: {padding:.0%}"
        )
