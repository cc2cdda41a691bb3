"""Which tables make each batch. Training order depends on the seed and the step, and on nothing else."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsrlab.errors import InputError

POOL_BATCHES, JITTER = 50, 0.05


class Draw(NamedTuple):
    """A batch's tables. In training, each has a seed that the number of ranks does not affect."""

    indices: list[int]
    seeds: list[int] | None = None


def accumulation(batch_size: int, ranks: int, max_device_batch: int) -> int:
    """The fewest equal passes per rank that make up the global batch."""
    if batch_size % ranks:
        raise InputError(
            f"A batch of {batch_size} cannot be shared evenly among {ranks} devices. "
            f"Set --data.batch_size to a multiple of {ranks}, or change --trainer.devices."
        )
    share = batch_size // ranks
    return next(
        count for count in range(1, share + 1) if share % count == 0 and share // count <= max_device_batch
    )


@dataclass
class TrainingDraws:
    """An epoch's worth of this rank's batches, from the optimiser step that the run has reached.

    With `sizes`, one per table, each batch holds tables of like size.
    """

    tables: int
    batch_size: int
    passes: int
    rank: int
    ranks: int
    seed: int
    current_step: Callable[[], int]
    sizes: NDArray[np.int64] | None = None

    @property
    def steps(self) -> int:
        return max(1, self.tables // self.batch_size)

    def __len__(self) -> int:
        return self.steps * self.passes

    def __iter__(self) -> Iterator[Draw]:
        first = self.current_step()
        shuffled_epoch, order = -1, np.empty(0, dtype=int)
        for step in range(first, first + self.steps):
            epoch, offset = divmod(step, self.steps)
            if epoch != shuffled_epoch:
                shuffled_epoch, order = epoch, self._order(epoch)
            indices = order.take(offset * self.batch_size + np.arange(self.batch_size), mode="wrap")
            seeds = np.random.default_rng([self.seed, step, 1]).integers(2**62, size=self.batch_size)
            shares = np.stack([indices, seeds]).reshape(2, self.ranks, self.passes, -1)
            for part in range(self.passes):
                yield Draw(*shares[:, self.rank, part].tolist())

    def _order(self, epoch: int) -> NDArray[np.int64]:
        random = np.random.default_rng([self.seed, epoch])
        order = random.permutation(self.tables)
        if self.sizes is None or self.steps == 1:
            return order
        order = order[: self.steps * self.batch_size]
        # The jitter gives a table other companions each epoch, even if one pool holds the whole set.
        sizes = self.sizes[order] * random.lognormal(0, JITTER, len(order))
        pools = np.arange(len(order)) // (POOL_BATCHES * self.batch_size)
        batches = random.permutation(order[np.lexsort((sizes, pools))].reshape(self.steps, -1))
        return random.permuted(batches, axis=1).ravel()  # or the last rank would always get the largest


def evaluation_draws(indices: list[int], batch_size: int, rank: int, ranks: int) -> list[Draw]:
    """Each table once over all ranks. A rank with none gets an empty batch, so that it keeps in step.

    Batches are the same whatever the number of ranks, and so is their rounding.
    """
    draws = [Draw(indices[start : start + batch_size]) for start in range(0, len(indices), batch_size)]
    return draws[rank::ranks] or [Draw([])]
