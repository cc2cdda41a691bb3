"""The batched criterion against a plain one that loops over outputs, tables and boxes."""

from collections import Counter

import pytest
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torchvision.ops import box_convert, box_iou, generalized_box_iou
from transformers.loss.loss_d_fine import bbox2distance

from helpers import grid_objects
from tsrlab import InputError
from tsrlab.conrtf.boxes import Targets, to_corners
from tsrlab.conrtf.decoder import Predictions
from tsrlab.conrtf.denoising import noisy_queries
from tsrlab.conrtf.edges import BINS, EdgeBins
from tsrlab.conrtf.efl import edge_weights, ratio_from_aspects
from tsrlab.conrtf.loss import Criterion
from tsrlab.conrtf.matcher import union_assignment
from tsrlab.conrtf.network import DFine, Outputs
from tsrlab.sample import Label

LAYERS = 3


def corners(boxes):
    return box_convert(boxes.reshape(-1, 4), "cxcywh", "xyxy")


def random_boxes(*shape):
    return torch.cat([torch.rand(*shape, 2) * 0.3 + 0.35, torch.rand(*shape, 2) * 0.4 + 0.1], dim=-1)


def random_predictions(outputs, batch, queries):
    boxes = random_boxes(batch, queries) + 0.02 * torch.randn(outputs, batch, queries, 4)
    edge_logits = 3 * torch.randn(LAYERS, batch, queries, 4, BINS)
    return Predictions(
        torch.randn(outputs, batch, queries, 6), boxes, edge_logits, random_boxes(batch, queries)
    )


def plain_matches(logits, boxes, targets):
    matches = {}
    for table, count in enumerate(targets.counts):
        truth, p = targets.boxes[table, :count], logits[table].sigmoid()[:, targets.labels[table, :count]]
        cost = 2 * (0.25 * (1 - p) ** 2 * -p.log() - 0.75 * p**2 * -(1 - p).log())
        cost += 5 * torch.cdist(boxes[table], truth, p=1) - 2 * generalized_box_iou(
            corners(boxes[table]), corners(truth)
        )
        matches |= {(table, query): slot for query, slot in zip(*linear_sum_assignment(cost), strict=True)}
    return matches


def plain_terms(predictions, targets, own, own_count, union, union_count, balance, reg_scale):
    terms = Counter()
    teacher = (predictions.edge_logits[-1] / 5).softmax(-1)
    for output, (logits, boxes) in enumerate(zip(predictions.logits, predictions.boxes, strict=True)):
        wanted, weights = torch.zeros_like(logits), 0.75 * logits.sigmoid() ** 2
        for place, slot in own[output].items():
            iou = box_iou(corners(boxes[place]), corners(targets.boxes[place[0], slot])).item()
            wanted[place][targets.labels[place[0], slot]] = weights[place][targets.labels[place[0], slot]] = (
                iou
            )
        terms["vfl"] += F.binary_cross_entropy(logits.sigmoid(), wanted, weights, reduction="sum") / own_count

        layer = output - (len(predictions.logits) - LAYERS)
        trust = predictions.logits[-1].sigmoid().amax(-1)
        matched = torch.zeros_like(trust, dtype=torch.bool)
        for place, slot in union.items():
            truth = targets.boxes[place[0], slot]
            trust[place], matched[place] = box_iou(corners(boxes[place]), corners(truth)).item(), True
            terms["l1"] += 5 * (boxes[place] - truth).abs().sum() / union_count
            terms["giou"] += (
                2 * (1 - generalized_box_iou(corners(boxes[place]), corners(truth))[0, 0]) / union_count
            )
            if layer >= 0:
                scale, up = torch.tensor([reg_scale]), torch.tensor([0.5])
                bins, right, left = bbox2distance(
                    predictions.reference[place][None], corners(truth), 32, scale, up
                )
                edges, bins = predictions.edge_logits[layer][place], bins.long()
                losses = F.cross_entropy(edges, bins, reduction="none") * left
                losses += F.cross_entropy(edges, bins + 1, reduction="none") * right
                terms["efl"] += 0.15 * trust[place] * losses.sum() / union_count
        if 0 <= layer < LAYERS - 1:
            student = (predictions.edge_logits[layer] / 5).log_softmax(-1)
            losses = 25 * trust[..., None] * F.kl_div(student, teacher, reduction="none").sum(-1)
            means = losses[matched].mean() * balance[0] + losses[~matched].mean() * balance[1]
            terms["ddf"] += 1.5 * means / sum(balance)
    return terms


@pytest.mark.parametrize(("seed", "reg_scale"), [(0, 4.0), (1, 4.0), (2, 8.0)])
def test_ratio_one_is_plain_dfine(seed, reg_scale):
    torch.manual_seed(seed)
    targets = Targets(random_boxes(3, 5), torch.randint(6, (3, 5)), (5, 1, 3))
    noisy = noisy_queries(targets, 6, budget=10)
    predictions, denoised = random_predictions(LAYERS + 2, 3, 12), random_predictions(LAYERS + 1, 3, 20)

    own = [plain_matches(*pair, targets) for pair in zip(predictions.logits, predictions.boxes, strict=True)]
    union = {}
    for (place, slot), _ in Counter(pair for matches in own[::-1] for pair in matches.items()).most_common():
        union.setdefault(place, slot)
    assert len(union) > 9
    balance = len(union) ** 0.5, (36 - len(union)) ** 0.5
    expected = dict(plain_terms(predictions, targets, own, 9, union, len(union), balance, reg_scale))
    known = {
        (t, 10 * group + s): s
        for t, count in enumerate(targets.counts)
        for group in (0, 1)
        for s in range(count)
    }
    denoising = plain_terms(denoised, targets, [known] * 4, 18, known, 18, balance, reg_scale)
    expected |= {f"{name}_denoising": term for name, term in denoising.items()}

    found = Criterion(reg_scale, efl_ratio=1)(Outputs(predictions, denoised), targets, noisy)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=0)


def edge_pulls(label, ratio):
    """How hard the EFL term pulls on each edge, named by the side of the decoded box that the edge moves."""
    reference = torch.tensor([[[0.5, 0.5, 0.4, 0.4]]])
    edge_logits = torch.zeros(2, 1, 1, 4, BINS, requires_grad=True)
    predictions = Predictions(torch.zeros(2, 1, 1, 6), reference.expand(2, 1, 1, 4), edge_logits, reference)
    targets = Targets(torch.tensor([[[0.5, 0.5, 0.44, 0.44]]]), torch.tensor([[label]]), (1,))
    Criterion(4, ratio)(Outputs(predictions, None), targets, None)["efl"].backward()
    pulls = {}
    for edge in range(4):
        nudged = torch.zeros(1, 1, 4, BINS)
        nudged[..., edge, -1] = 5
        moved = (
            (corners(EdgeBins(4).boxes(nudged.softmax(-1), reference)) - corners(reference)).abs().argmax()
        )
        pulls[["left", "top", "right", "bottom"][moved]] = edge_logits.grad[-1, 0, 0, edge].norm().item()
    return pulls


@pytest.mark.parametrize(
    ("label", "top_and_bottom", "sides"),
    [
        (Label.ROW, 1.8, 0.2),
        (Label.COLUMN_HEADER, 1.8, 0.2),
        (Label.PROJECTED_ROW_HEADER, 1.8, 0.2),
        (Label.COLUMN, 0.2, 1.8),
        (Label.TABLE, 1, 1),
        (Label.SPANNING_CELL, 1, 1),
    ],
)
def test_gradients_favour_the_defining_edges(label, top_and_bottom, sides):
    weighted, even = edge_pulls(label, 9), edge_pulls(label, 1)
    expected = {"top": top_and_bottom, "bottom": top_and_bottom, "left": sides, "right": sides}
    assert {side: weighted[side] / even[side] for side in even} == pytest.approx(expected, rel=1e-4)


def test_edge_weights_keep_their_sum():
    assert torch.equal(edge_weights(1), torch.ones(6, 4))
    torch.testing.assert_close(edge_weights(17.3).sum(1), torch.full((6,), 4.0))
    with pytest.raises(InputError, match="positive"):
        edge_weights(0)


def test_ratio_from_aspects():
    # Ten rows of 200 x 20 and two columns of 100 x 200; the table's own box does not count.
    assert ratio_from_aspects([grid_objects(10, 2)]) == pytest.approx((10**10 * 2**2) ** (1 / 12))


def test_union_keeps_each_querys_most_frequent_box():
    assignments = torch.tensor([[[0, -1, -1, 2]], [[0, 1, -1, -1]], [[1, -1, -1, 0]]])
    assert union_assignment(assignments).tolist() == [[0, 1, -1, 0]]


def test_noisy_copies_are_near_or_far_and_have_no_negative_size():
    torch.manual_seed(0)
    targets = Targets(torch.tensor([[[0.5, 0.5, 0.2, 0.1]]]), torch.tensor([[2]]), (1,))
    noisy = noisy_queries(targets, 6, budget=2000)
    shifts = ((to_corners(noisy.boxes) - to_corners(targets.boxes)).abs() / torch.tensor([0.1, 0.05] * 2))[0]
    near = noisy.assignment[0] == 0
    assert near.sum() == 2000 and shifts[near].max() <= 1.001
    assert shifts[~near].amax(-1).median() > 1
    assert noisy.boxes[..., 2:].min() > 0
    assert (noisy.labels != 2).float().mean() == pytest.approx(0.25 * 5 / 6, abs=0.03)


def test_every_parameter_learns_even_with_more_boxes_than_queries():
    torch.manual_seed(0)
    network, criterion = DFine("n", queries=4, line_queries=(2, 2)).train(), Criterion(4, 3)
    optimizer = torch.optim.SGD(network.parameters(), 1e-3)
    targets = Targets(random_boxes(2, 9), torch.randint(6, (2, 9)), (9, 2))
    for _ in range(2):  # the heads' last layers start at zero, and pass no gradient on the first step
        optimizer.zero_grad()
        noisy = noisy_queries(targets, 6, budget=20)
        sum(criterion(network(torch.randint(256, (2, 3, 96, 96)), noisy), targets, noisy).values()).backward()
        optimizer.step()
    idle = [name for name, parameter in network.named_parameters() if not parameter.grad.any()]
    # A batch norm undoes a single scale or shift before it, so those gradients are rounding and may be zero.
    assert [name for name in idle if ".lab." not in name] == []
