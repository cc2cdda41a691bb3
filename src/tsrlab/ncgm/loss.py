"""Monte Carlo pair sampling, and the classification and contrastive losses on the sampled pairs."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from tsrlab.ncgm.batching import Graphs
from tsrlab.ncgm.network import CollaborativeGraph, gather
from tsrlab.ncgm.relations import RELATIONS, Role, true_links


def sample_partners(links: Tensor, chances: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Draw `count` linked and then `count` unlinked partners for every node, in proportion to `chances`.

    links, chances: [..., N, N]. Returns the partners [..., N, 2 * count], and whether each is one: a node may
    have no partner of a kind.
    """
    linked = chances * links
    totals = torch.stack([linked, chances - linked], -2).cumsum_(-1)
    draws = torch.rand(*totals.shape[:-1], count, device=totals.device) * totals[..., -1:]
    partners = torch.searchsorted(totals, draws, right=True)
    exists = partners < links.shape[-1]
    return (partners * exists).flatten(-2), exists.flatten(-2)


def _hardness(boxes: Tensor) -> Tensor:
    """[B, N, 4] -> [3, B, N, N]: high for boxes that are near along the relation's axis, and do not overlap."""
    starts, ends = boxes[..., :2].movedim(-1, 0), boxes[..., 2:].movedim(-1, 0)
    gaps = starts[:, :, None] - ends[..., None]
    across, down = torch.maximum(gaps, gaps.mT)
    gaps = torch.stack([torch.maximum(across / 4, down), down, across / 4])
    return torch.where(gaps < -0.4, 0.3, (1 + gaps.clamp(min=0) / 2).square().reciprocal() + 0.01)


@dataclass(frozen=True)
class Criterion:
    pair_samples: int
    hard_pairs: bool
    class_weight: float
    contrast_weight: float
    margin: float
    role_weight: float

    def __call__(self, network: CollaborativeGraph, graphs: Graphs) -> dict[str, Tensor]:
        """The weighted terms, each a sum over the tables of its mean within them."""
        assert graphs.places is not None
        roles = graphs.places[..., 4]
        inside = roles != Role.OUTSIDE
        links = torch.stack(true_links(graphs.places.short()))
        chances = (inside[:, :, None] & inside[:, None]).float()
        chances.diagonal(0, 1, 2).mul_(1e-3)  # a word is its own partner only if it has no other
        if self.hard_pairs:
            chances = chances * _hardness(graphs.boxes)
        partners, exists = sample_partners(links, chances, self.pair_samples)
        shares = exists / exists.sum((2, 3), keepdim=True).clamp(min=1)
        linked = torch.arange(2 * self.pair_samples, device=links.device) < self.pair_samples

        encoded = network.encode(graphs)
        logits = network.sampled_logits(encoded, partners).float()
        if self.hard_pairs:
            # Balancing overstates links, by a different factor for each word. With that added here, the
            # network is left to learn the true odds, which the decoder weighs against one another.
            unlinked_mass, linked_mass = (
                (chances * kind).sum(-1, keepdim=True) + 0.1 for kind in (~links, links)
            )
            logits = logits + (unlinked_mass / linked_mass).log()
        wrong = F.binary_cross_entropy_with_logits(logits, linked.float().expand_as(logits), reduction="none")
        points = network.contrast(encoded.nodes).float().chunk(len(RELATIONS), -1)
        distances = torch.stack(
            [
                (one[:, :, None] - gather(one, chosen)).square().mean(-1)
                for one, chosen in zip(points, partners, strict=True)
            ]
        )
        apart = torch.where(linked, distances, (self.margin - distances).relu())

        terms: dict[str, Tensor] = {}
        for kind, weight, values in (
            ("class", self.class_weight, wrong),
            ("contrast", self.contrast_weight, apart),
        ):
            totals = weight * (values * shares).sum((1, 2, 3))
            terms |= {f"{relation}_{kind}": total for relation, total in zip(RELATIONS, totals, strict=True)}
        miscast = F.cross_entropy(network.role_head(encoded.nodes).float().mT, roles, reduction="none")
        return terms | {
            "role": self.role_weight * ((miscast * graphs.real).sum(1) / graphs.real.sum(1)).sum()
        }
