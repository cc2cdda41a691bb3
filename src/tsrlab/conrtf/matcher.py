"""Which true box each query answers for. An assignment holds that box's index per query, or -1."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from tsrlab.conrtf.boxes import Targets, iou_and_giou

CLASS_COST, L1_COST, GIOU_COST = 2.0, 5.0, 2.0
FOCAL_ALPHA = 0.25


@torch.no_grad()
def hungarian_assignments(logits: Tensor, boxes: Tensor, targets: Targets) -> Tensor:
    """Match each of K outputs one to one, with a single copy from the device.

    logits: [K, B, Q, classes]. boxes: [K, B, Q, 4]. Returns [K, B, Q] on the CPU.
    """
    outputs, batch, queries, _ = logits.shape
    probabilities = logits.sigmoid()
    as_object = FOCAL_ALPHA * (1 - probabilities) ** 2 * F.softplus(-logits)
    as_background = (1 - FOCAL_ALPHA) * probabilities**2 * F.softplus(logits)
    class_costs = (as_object - as_background).permute(1, 3, 0, 2).flatten(2)  # [B, classes, K * Q]

    # One row per real box, so that a long table does not make its whole batch pay for padding.
    table = np.repeat(np.arange(batch), targets.counts)
    starts = np.cumsum([0, *targets.counts])
    index = torch.from_numpy(np.stack([table, np.arange(len(table)) - starts[table]]))
    tables, slots = index.to(logits.device, non_blocking=True)
    truth = targets.boxes[tables, slots][:, None]  # [N, 1, 4]
    guesses = boxes.transpose(0, 1).flatten(1, 2)[tables]  # [N, K * Q, 4]
    costs = (
        CLASS_COST * class_costs[tables, targets.labels[tables, slots]]
        + L1_COST * torch.cdist(truth, guesses, p=1)[:, 0]
        - GIOU_COST * iou_and_giou(guesses, truth)[1]
    )
    # A diverged network is reported from its loss, by the caller that knows the tables' names.
    cost_array = costs.nan_to_num(0, 0, 0).view(-1, outputs, queries).cpu().numpy()

    assignments = np.full((outputs, batch, queries), -1)
    for output, item in np.ndindex(outputs, batch):
        true_boxes, chosen = linear_sum_assignment(cost_array[starts[item] : starts[item + 1], output])
        assignments[output, item, chosen] = true_boxes
    return torch.from_numpy(assignments)


def union_assignment(assignments: Tensor) -> Tensor:
    """Give each query the box that most outputs gave it, the later output on a tie: [K, B, Q] -> [B, Q]."""
    latest_first = assignments.flip(0)
    votes = (latest_first[:, None] == latest_first).sum(0) * (latest_first >= 0)
    return latest_first.take_along_dim(votes.argmax(0, keepdim=True), dim=0)[0]
