from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from PIL import Image, ImageDraw

from tsrlab import InputError, Word
from tsrlab.data_modules.generated import GeneratedTables
from tsrlab.experiments.recipes import find_config
from tsrlab.lightning_modules import NCGM
from tsrlab.metrics.pairwise import PairF1
from tsrlab.ncgm import pairs
from tsrlab.ncgm.batching import pad
from tsrlab.ncgm.blocks import EgoContext, norm
from tsrlab.ncgm.layout import describe_layout
from tsrlab.ncgm.loss import sample_partners
from tsrlab.ncgm.nodes import phrases
from tsrlab.ncgm.relations import Role, true_links
from tsrlab.ncgm.rulings import find_rulings
from tsrlab.ncgm.tokens import SLOTS, slot_keys
from tsrlab.ncgm.variation import shorten, vary
from tsrlab.ncgm.vectors import token_vectors

CPU = torch.device("cpu")
OURS = yaml.safe_load(find_config("ncgm").read_text())["model"]["init_args"]


@pytest.fixture(scope="module")
def samples():
    return sorted(
        (GeneratedTables("train")[index] for index in range(30)), key=lambda sample: len(sample.words)
    )


@pytest.fixture(scope="module")
def vectors(samples):
    return token_vectors(lambda: ([word.text for word in sample.words] for sample in samples), 500, 32, None)


def module(vectors, **settings):
    torch.manual_seed(0)
    model = NCGM(**{"init": "random", "image_size": (64, 96)} | settings)
    if "content" in model.network.embeddings:
        model.network.embeddings["content"].set_vectors(vectors)
    return model


@torch.no_grad()
def outputs(model, samples):
    graphs = model.pipeline.inputs(samples).graphs
    count = len(graphs[0].boxes)
    logits, roles = model.network.eval()(pad(graphs, model.hparams["layout"], CPU))
    return logits[0, :, :count, :count], roles[0, :count]


@pytest.mark.parametrize("settings", [{}, OURS, OURS | {"phrases": False}], ids=["paper", "ours", "words"])
def test_outputs_depend_on_neither_padding_nor_batch_mates_nor_word_order(
    settings, samples, vectors, monkeypatch
):
    model, sample = module(vectors, **settings), samples[3]
    alone = outputs(model, [sample])
    assert alone[0].std() > 1e-3
    assert len(samples[20].words) > len(sample.words) + 16
    torch.testing.assert_close(outputs(model, [sample, samples[20]]), alone, atol=2e-5, rtol=0)

    random = np.random.default_rng(0)
    shuffled = replace(
        sample, words=tuple(sample.words[index] for index in random.permutation(len(sample.words)))
    )
    sample, shuffled = (
        replace(one, words=tuple(word for word in one.words if word.text.strip(".")))
        for one in (sample, shuffled)
    )
    before, after = (graph.first_words for graph in model.pipeline.inputs([sample, shuffled]).graphs)
    order = list(map(before.index, after))
    logits, roles = outputs(model, [sample])
    monkeypatch.setattr("tsrlab.ncgm.batching.SIZE_STEP", 1)
    monkeypatch.setitem(pairs.CHUNK_PAIRS, "cpu", 100)
    torch.testing.assert_close(
        outputs(model, [shuffled]), (logits[:, order][:, :, order], roles[order]), atol=2e-5, rtol=0
    )


def test_edge_compression_equals_the_maximum_over_explicit_edges():
    torch.manual_seed(0)
    context, nodes = EgoContext(2, 8, 2, over_edges=True), torch.randn(2, 1, 5, 8)
    own, other = nodes[:, :, :, None].expand(-1, -1, -1, 5, -1), nodes[:, :, None]
    edges = torch.cat([own, own - other], -1)
    weight = torch.cat(context.edge.weight.chunk(2, -1), 1)
    expected = norm(torch.einsum("mbijc,mcd->mbijd", edges, weight).relu().amax(3))
    torch.testing.assert_close(context.compress(nodes, torch.ones(1, 5, dtype=torch.bool)), expected)


@pytest.mark.parametrize("settings", [{}, OURS], ids=["paper", "ours"])
def test_training_scores_its_sampled_pairs_as_inference_does(settings, samples, vectors):
    model = module(vectors, **settings | {"dropout": 0})
    graphs = pad(model.pipeline.inputs(samples[:2]).graphs, model.hparams["layout"], CPU)
    count = graphs.real.shape[1]
    sampled = model.network.sampled_logits(
        model.network.encode(graphs), torch.arange(count).expand(3, 2, count, -1)
    )
    with torch.no_grad():
        torch.testing.assert_close(
            (sampled + sampled.mT).transpose(0, 1) / 2, model.network(graphs)[0], atol=2e-5, rtol=0
        )


def test_the_sampler_is_balanced_and_follows_the_chances():
    torch.manual_seed(0)
    groups = torch.tensor([0, 0, 0, 1, 2, 2, 2, 2, 3])
    links, chances = groups == groups[:, None], torch.arange(9.0).flip(0).expand(9, 9).clone()
    chances[8] = 0  # the last node is padding
    partners, exists = sample_partners(links, chances, 20_000)
    assert exists[:8].all() and not exists[8].any()
    drawn = links.gather(1, partners)[:8]
    assert drawn[:, :20_000].all() and not drawn[:, 20_000:].any()
    shares = partners[0].bincount(minlength=9) / 20_000
    torch.testing.assert_close(shares, chances[0] / torch.tensor([21] * 3 + [15] * 6), atol=0.015, rtol=0)


def test_the_losses_equal_their_formulas_over_all_pairs(samples, vectors):
    model = module(
        vectors,
        modalities=["geometry"],
        pair_widths=[4],
        pair_samples=600,
        class_weight=2,
        contrast_weight=3,
        margin=0.2,
    )
    inputs = model.pipeline.inputs(samples[:1])
    terms, graphs = model.losses(model.batch_finisher()(inputs, 0)), pad(inputs.graphs, False, CPU)
    inside = (graphs.places[0, :, 4] != Role.OUTSIDE).nonzero()[:, 0]
    encoded, count = model.network.encode(graphs), graphs.real.shape[1]
    logits = model.network.sampled_logits(encoded, torch.arange(count).expand(3, 1, count, -1))[2, 0][inside][
        :, inside
    ]
    points = model.network.contrast(encoded.nodes)[0, inside].chunk(3, -1)[2]
    distances = torch.cdist(points, points) ** 2 / points.shape[1]
    same = true_links(graphs.places[0, inside])[2]
    linked, unlinked = same & ~torch.eye(len(inside), dtype=torch.bool), ~same

    def balanced(if_linked, if_not):
        return (
            (if_linked * linked).sum(1) / linked.sum(1) + (if_not * unlinked).sum(1) / unlinked.sum(1)
        ).mean() / 2

    expected = 2 * balanced(-logits.sigmoid().log(), -(1 - logits.sigmoid()).log())
    torch.testing.assert_close(terms["column_class"], expected, rtol=0.01, atol=0)
    torch.testing.assert_close(
        terms["column_contrast"], 3 * balanced(distances, (0.2 - distances).relu()), rtol=0.03, atol=0
    )


ABLATIONS = [
    *(
        {"modalities": kept}
        for kept in (["geometry"], ["appearance"], ["content"], ["appearance", "content"])
    ),
    *(
        {"fusion": fusion, "context": context}
        for fusion, context in (("early", "ece"), ("late", "attention"))
    ),
    OURS,
    *(OURS | {name: False} for name in ("relative_geometry", "layout", "separators", "likeness")),
    OURS | {"modalities": ["geometry", "content"]},
]


@pytest.mark.parametrize("settings", ABLATIONS)
def test_every_weight_of_every_ablation_learns(settings, samples, vectors):
    """DDP refuses a weight without a gradient."""
    model = module(vectors, **settings)
    sum(model.losses(model.batch_finisher()(model.pipeline.inputs(samples[:2]), 0)).values()).backward()
    idle = [
        name
        for name, weight in model.network.named_parameters()
        if weight.grad is None or not weight.grad.any()
    ]
    assert not idle


def test_a_modality_cannot_slip_into_an_ablation_without_it():
    with pytest.raises(InputError, match="Turn them off"):
        NCGM(**OURS | {"modalities": ["content"]})
    with pytest.raises(InputError, match="likeness is content"):
        NCGM(**OURS | {"modalities": ["geometry"]})


def test_numbers_and_unseen_words_get_the_vectors_of_their_like(vectors):
    content = module(vectors).network.embeddings["content"]

    def slots(text):
        return content.look_up(torch.tensor(slot_keys(text)).view(SLOTS, 3))

    assert torch.equal(slots("12.5"), slots("98.7")) and not torch.equal(slots("12.5"), slots("1.25"))
    assert torch.equal(slots("qqxzj"), slots("zzqxj")) and not torch.equal(slots("qqxzj"), slots("total"))
    for text in ("qqxzj", "1234567890123", "表格", "☃"):
        assert slots(text)[-1].std() > 0.5, text


def test_a_users_vectors_are_taken(tmp_path):
    corpus = [["cat", "dog", "fish", "7"]] * 5
    path = tmp_path / "vectors.txt"
    path.write_text("3 4\ncat 1 0 0 2\ndog 1 0 0 2\nfish 0 3 1 0\n")
    vectors = token_vectors(lambda: corpus, 100, 4, str(path))
    assert np.allclose(vectors["cat"], vectors["dog"]) and not np.allclose(vectors["cat"], vectors["fish"])
    assert {"0", "<word>", "<number>"} <= vectors.keys()
    with pytest.raises(InputError, match=r"vectors\.txt.*--model\.vector_size 4"):
        token_vectors(lambda: corpus, 100, 8, str(path))
    path.write_text("not vectors")
    with pytest.raises(InputError, match=r"vectors\.txt: not readable"):
        token_vectors(lambda: corpus, 100, 4, str(path))


@pytest.mark.parametrize("scale", [1, 3])
def test_rules_between_words_are_found_at_any_resolution(scale):
    image = Image.new("RGB", (300, 100), "white")
    draw = ImageDraw.Draw(image)
    draw.line((0, 30, 130, 30), "black")  # under the first word alone
    draw.line((150, 0, 150, 100), "black")
    boxes = np.array(
        [(20, 10, 60, 22), (20, 40, 60, 52), (20, 60, 60, 72), (200, 10, 240, 22), (200, 40, 240, 52)], "f4"
    )
    for box in boxes:
        draw.text(box[:2].tolist(), "Total 11", "black")
    across, upright, underlined, overlined = (
        find_rulings(image.resize((300 * scale, 100 * scale)), boxes * scale, 12 * scale).pairs > 0
    )
    assert [across[0, 1], across[0, 2], across[1, 2], across[3, 4]] == [True, True, False, False]
    assert [upright[0, 3], upright[4, 1], upright[0, 1]] == [True, True, False]
    assert underlined[0].tolist() == [True, True, True, False, False]
    assert overlined[1].tolist() == underlined[0].tolist() and not overlined[4].any()


def test_dense_text_is_no_rule():
    noise = np.where(np.indices((100, 300)).sum(0) % 2, 0, 255).astype("u1")
    boxes = np.array([(20, 10, 60, 22), (200, 60, 240, 72)], "f4")
    assert not find_rulings(Image.fromarray(noise), boxes, 12).pairs.any()


def test_phrases_end_at_gaps_and_where_a_column_starts():
    def texts(*lines):
        words = [
            Word(text, (left, 12 * row, right, 12 * row + 10))
            for row, line in enumerate(lines)
            for text, left, right in line
        ]
        return sorted(" ".join(word.text for word in phrase) for phrase in phrases(words[::-1]))

    crowded = [("net", 0, 20), ("sales", 23, 57), ("12", 60, 70)]
    assert texts(crowded) == ["net sales 12"]
    assert texts(crowded, [("tax", 0, 20), ("3", 60, 66)]) == ["12", "3", "net sales", "tax"]
    spreadsheet = [[(f"a{row}", 5 * row, 30), (f"b{row}", 32, 50)] for row in range(3)]
    assert texts(*spreadsheet) == ["a0", "a1", "a2", "b0", "b1", "b2"]


def test_a_title_has_all_the_cells_under_it_as_neighbours():
    boxes = np.array([(1, 0, 9, 1), (0, 2, 3, 3), (7, 2, 10, 3), (0, 4, 3, 5)], "f4")
    left, right, above, below = (np.argwhere(side).tolist() for side in describe_layout(boxes, np.ones(4))[2])
    assert (left, right) == ([[2, 1]], [[1, 2]])
    assert (above, below) == ([[1, 0], [2, 0], [3, 1]], [[0, 1], [0, 2], [1, 3]])


def test_variation_keeps_rows_and_columns_in_their_order(samples, vectors):
    random, lost = np.random.default_rng(0), 0
    for graph in module(vectors, **OURS).pipeline.inputs(samples).graphs:
        varied = shorten(vary(graph, random), 60, random)
        lost += len(graph.boxes) - len(varied.boxes)
        inside = varied.places[:, 4] != Role.OUTSIDE
        places, centres = varied.places[inside], (varied.boxes[inside, :2] + varied.boxes[inside, 2:]) / 2
        for first, axis in ((0, 1), (2, 0)):
            before = places[:, None, first + 1] < places[:, first]
            assert (centres[:, None, axis] < centres[:, axis])[before].all()
        assert varied.rulings.pairs.shape[1:] == (len(varied.boxes),) * 2
    assert lost > 500


def test_pair_f1_pools_the_pairs_of_distinct_words():
    def links(*groups):
        return np.stack([np.equal.outer(groups, groups)] * 3)

    metric = PairF1()
    metric.update([links(0, 0, 0), links(0, 1)], [links(0, 0, 1), links(0, 0)])
    assert metric.compute()["pair_f1_row"] == pytest.approx(2 / 5)  # 1 hit, 2 false, 1 missed


def test_only_leaders_make_an_empty_table(samples, vectors):
    model = module(vectors, **OURS)
    dots = replace(samples[0], words=(Word("........", (0, 0, 50, 10)),))
    (recognition,) = model.pipeline.recognize(model.network, model.pipeline.inputs([dots]), [dots])
    assert not recognition.table.cells and recognition.table.unassigned == dots.words
