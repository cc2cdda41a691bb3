"""D-FINE's losses, with ConRTF's edge weights on the fine-grained term. All outputs are handled at once."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

from tsrlab.conrtf.boxes import Targets, iou_and_giou
from tsrlab.conrtf.decoder import Predictions
from tsrlab.conrtf.denoising import NoisyQueries
from tsrlab.conrtf.edges import EdgeBins
from tsrlab.conrtf.efl import edge_weights
from tsrlab.conrtf.matcher import hungarian_assignments, union_assignment
from tsrlab.conrtf.network import Outputs

TERM_WEIGHTS = {"vfl": 1.0, "l1": 5.0, "giou": 2.0, "efl": 0.15, "ddf": 1.5}
BACKGROUND_WEIGHT = 0.75
TEMPERATURE = 5.0


class Criterion(nn.Module):
    edge_weights: Tensor

    def __init__(self, reg_scale: float, efl_ratio: float) -> None:
        super().__init__()
        self.bins = EdgeBins(reg_scale)
        self.register_buffer("edge_weights", edge_weights(efl_ratio), persistent=False)

    def forward(self, outputs: Outputs, targets: Targets, noisy: NoisyQueries | None) -> dict[str, Tensor]:
        """The weighted terms, each summed over the outputs. Their sum is the loss."""
        with torch.autocast(targets.boxes.device.type, enabled=False):
            predictions = outputs.predictions
            assignments = hungarian_assignments(predictions.logits, predictions.boxes, targets)
            union = union_assignment(assignments)
            matched = int((union >= 0).sum())
            box_count, union_count = _mean_over_ranks([sum(targets.counts), matched], targets.boxes.device)
            matched_share = matched**0.5 / (matched**0.5 + (union.numel() - matched) ** 0.5)

            terms = self._terms(
                predictions, targets, assignments, box_count, union, union_count, matched_share
            )
            if noisy is not None and outputs.denoised is not None:
                known, count = noisy.assignment, box_count * noisy.groups
                each = known.expand(len(outputs.denoised.logits), -1, -1)
                denoising = self._terms(outputs.denoised, targets, each, count, known, count, matched_share)
                terms |= {f"{name}_denoising": term for name, term in denoising.items()}
            return terms

    def _terms(
        self,
        predictions: Predictions,
        targets: Targets,
        class_assignments: Tensor,
        class_count: Tensor,
        box_assignment: Tensor,
        box_count: Tensor,
        matched_share: float,
    ) -> dict[str, Tensor]:
        """class_assignments: [K, B, Q], each output's own. box_assignment: [B, Q], shared by all."""
        table, query, slot = _pairs(box_assignment, targets.boxes.device)
        truth = targets.boxes[table, slot]
        boxes = predictions.boxes[:, table, query]  # [K, N, 4]
        iou, giou = iou_and_giou(boxes, truth)
        layer_iou = iou[-len(predictions.edge_logits) :].detach()  # [L, N]

        log_probabilities = predictions.edge_logits[:, table, query].log_softmax(-1)
        lower, upper_share = self.bins.encode(truth, predictions.reference[table, query])
        at_bins = log_probabilities.take_along_dim(torch.stack([lower, lower + 1], dim=-1)[None], dim=-1)
        cross_entropy = -torch.lerp(at_bins[..., 0], at_bins[..., 1], upper_share)  # [L, N, 4]
        weights = layer_iou[..., None] * self.edge_weights[targets.labels[table, slot]]

        terms = {
            "vfl": _varifocal(predictions, targets, class_assignments) / class_count,
            "l1": (boxes - truth).abs().sum() / box_count,
            "giou": (1 - giou).sum() / box_count,
            "efl": (weights * cross_entropy).sum() / box_count,
            "ddf": _distillation(predictions, table, query, layer_iou[:-1], matched_share),
        }
        return {name: TERM_WEIGHTS[name] * term for name, term in terms.items()}


def _pairs(assignment: Tensor, device: torch.device) -> tuple[Tensor, ...]:
    """The indices of the matched queries, then their true boxes. Found on the CPU, so the device runs on."""
    where = (assignment >= 0).nonzero(as_tuple=True)
    return torch.stack([*where, assignment[where]]).to(device, non_blocking=True).unbind()


def _mean_over_ranks(counts: list[int], device: torch.device) -> Tensor:
    means = torch.tensor(counts, dtype=torch.float32).to(device, non_blocking=True)
    if dist.is_available() and dist.is_initialized():
        dist.all_reduce(means)
        means /= dist.get_world_size()
    return means.clamp(min=1)


def _varifocal(predictions: Predictions, targets: Targets, assignments: Tensor) -> Tensor:
    """A matched query learns to score its own IoU; the rest learn zero, the confident ones hardest."""
    logits = predictions.logits
    output, table, query, slot = _pairs(assignments, logits.device)
    with torch.no_grad():
        iou, _ = iou_and_giou(predictions.boxes[output, table, query], targets.boxes[table, slot])
        positive = (output, table, query, targets.labels[table, slot])
        wanted = torch.zeros_like(logits).index_put_(positive, iou)
        weights = (BACKGROUND_WEIGHT * logits.sigmoid() ** 2).index_put_(positive, iou)
    return F.binary_cross_entropy_with_logits(logits, wanted, weights, reduction="sum")


def _distillation(
    predictions: Predictions, table: Tensor, query: Tensor, iou: Tensor, matched_share: float
) -> Tensor:
    """GO-LSD: the earlier layers learn the last layer's edge distributions. iou: [L - 1, N]."""
    softened = (predictions.edge_logits / TEMPERATURE).log_softmax(-1)
    students, teacher = softened[:-1], softened[-1].detach()
    divergence = TEMPERATURE**2 * (teacher.exp() * (teacher - students)).sum(-1).mean(-1)  # [L - 1, B, Q]
    confidence = predictions.logits[-1].detach().amax(-1).sigmoid()
    confidence[table, query] = 0
    matched = (divergence[:, table, query] * iou).sum() / max(1, len(table))
    unmatched = (divergence * confidence).sum() / max(1, confidence.numel() - len(table))
    return matched_share * matched + (1 - matched_share) * unmatched
