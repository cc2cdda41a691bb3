"""The learning rate and the weight average, as functions of the step, so that both suit short runs."""

import math

import torch
from torch import Tensor, nn

MAX_WARMUP_SHARE = 0.1
EMA_HORIZON_SHARE = 0.05


def rate_factor(step: int, total: float, warmup_steps: int, cooldown: float) -> float:
    """Rise for `warmup_steps` or a tenth of the run, hold, and fall to zero over its last `cooldown` part."""
    rising = (step + 1) / max(1, min(warmup_steps, MAX_WARMUP_SHARE * total))
    falling = (total - step) / (cooldown * total) if cooldown and math.isfinite(total) else 1
    return max(0, min(1, rising, falling))


@torch.no_grad()
def update_average(average: nn.Module, network: nn.Module, step: int, decay: float) -> None:
    """Average over about a twentieth of the steps so far, until `decay` allows no longer a memory."""
    weight = max(1 - decay, 1 / (1 + EMA_HORIZON_SHARE * (step - 1)))
    parameters = zip(average.parameters(), network.parameters(), strict=True)
    buffers = zip(average.buffers(), network.buffers(), strict=True)
    pairs: list[tuple[Tensor, Tensor]] = [pair for pair in parameters if pair[1].requires_grad]
    pairs += [pair for pair in buffers if pair[1].is_floating_point()]
    torch._foreach_lerp_([old for old, _ in pairs], [new for _, new in pairs], weight)
