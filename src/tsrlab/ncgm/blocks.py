"""The collaborative block. Every modality has its own weights, and all run at once as [M, B, N, width]."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Linears(nn.Module):
    """One linear layer per modality."""

    def __init__(self, count: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(count, inputs, outputs).uniform_(-1, 1) * inputs**-0.5)
        self.bias = nn.Parameter(torch.zeros(count * outputs))  # flat, as weight decay goes by dimensions

    def forward(self, nodes: Tensor) -> Tensor:
        bias = self.bias.view(len(self.weight), 1, -1)
        return torch.baddbmm(bias, nodes.flatten(1, 2), self.weight).view(*nodes.shape[:3], -1)


def norm(nodes: Tensor) -> Tensor:
    return F.layer_norm(nodes, nodes.shape[-1:])


class Attention(nn.Module):
    """A post-norm transformer layer over a memory of one row per node."""

    def __init__(self, count: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.dropout = heads, nn.Dropout(0)
        self.query, self.key_value = Linears(count, width, width), Linears(count, width, 2 * width)
        self.output = Linears(count, width, width)
        self.expand, self.contract = Linears(count, width, 2 * width), Linears(count, 2 * width, width)

    def forward(self, nodes: Tensor, memory: Tensor, bias: Tensor) -> Tensor:
        """bias: [B, heads or 1, N or 1, N], added to the scores, and very low on padding."""
        queries, keys, values = (
            part.unflatten(-1, (self.heads, -1)).transpose(2, 3)
            for part in (self.query(nodes), *self.key_value(memory).chunk(2, -1))
        )
        if bias.requires_grad:  # the CPU's fused kernel has no gradient for it
            scores = (queries * queries.shape[-1] ** -0.5) @ keys.mT
            mixed = scores.add_(bias).softmax(-1) @ values
        else:
            mixed = torch.stack(
                [
                    F.scaled_dot_product_attention(*one, bias)
                    for one in zip(queries, keys, values, strict=True)
                ]
            )
        nodes = norm(nodes + self.dropout(self.output(mixed.transpose(2, 3).flatten(3))))
        return norm(nodes + self.dropout(self.contract(self.expand(nodes).relu())))


class EgoContext(nn.Module):
    """ECE: attention over the edges x_i || (x_i - x_j), compressed to a row per node by their maximum over j."""

    def __init__(self, count: int, width: int, heads: int, over_edges: bool) -> None:
        super().__init__()
        self.edge = Linears(count, width, 2 * width) if over_edges else None
        self.attention = Attention(count, width, heads)

    def compress(self, nodes: Tensor, real: Tensor) -> Tensor:
        """max_j ReLU(U x_i + V (x_i - x_j)) is ReLU(U x_i + V x_i - min_j V x_j), so no edge is ever built."""
        assert self.edge
        own, difference = self.edge(nodes).chunk(2, -1)
        least = difference.where(real[..., None], torch.inf).min(2, keepdim=True).values
        return norm((own + difference - least).relu())

    def forward(self, nodes: Tensor, real: Tensor, bias: Tensor) -> Tensor:
        return self.attention(nodes, self.compress(nodes, real) if self.edge else nodes, bias)


class CrossContext(nn.Module):
    """CCS: each modality attends to the others, whose rows for one node are compressed into one."""

    def __init__(self, count: int, width: int, heads: int) -> None:
        super().__init__()
        self.compress = Linears(count, (count - 1) * width, width)
        self.attention = Attention(count, width, heads)

    def forward(self, nodes: Tensor, contexts: Tensor, bias: Tensor) -> Tensor:
        others = torch.cat([contexts.roll(-shift, 0) for shift in range(1, len(contexts))], -1)
        return self.attention(nodes, norm(self.compress(others)), bias)
