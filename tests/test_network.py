import pytest
import torch
from torch import nn

from transformers_dfine import transformers_dfine
from tsrlab import InputError
from tsrlab.conrtf.boxes import Targets
from tsrlab.conrtf.denoising import noisy_queries
from tsrlab.conrtf.network import DFine
from tsrlab.conrtf.pretrained import initialize
from tsrlab.conrtf.sizes import SIZES


def random_pixels(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


@torch.no_grad()
def randomised(model, pixels):
    """Leave no tensor at its initial value, and fit the batch norms so that the signal survives."""
    for name, parameter in model.named_parameters():
        if name.endswith((".up", ".reg_scale")):
            continue
        if parameter.ndim > 1:
            parameter.normal_(std=0.7 * parameter[0].numel() ** -0.5)
        elif name.endswith("normalization.bias"):
            parameter.normal_(mean=1.5, std=0.1)  # or a deep random backbone blows rounding errors up
        elif name.endswith("lab.bias"):
            parameter.fill_(-1.5)  # negative features show how the stem pads
        else:
            parameter.normal_(mean=float(name.endswith(("weight", "scale"))), std=0.1)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    model.train()(pixel_values=pixels / 255)
    return model.eval()


@pytest.mark.parametrize("size", ["n", "x"])
def test_imported_dfine_gives_the_outputs_of_transformers(size, tmp_path):
    torch.manual_seed(0)
    pixels = random_pixels(2, 3, 160, 224)
    theirs = randomised(transformers_dfine(size, num_queries=30, freeze_backbone_batch_norms=False), pixels)
    theirs.save_pretrained(tmp_path)
    ours = DFine(size, queries=30)
    initialize(ours, str(tmp_path))

    with torch.no_grad():
        expected, found = theirs(pixel_values=pixels / 255), ours.eval()(pixels).predictions
        assert expected.logits.std(1).min() > 0.01
        torch.testing.assert_close(found.logits[-1], expected.logits, atol=2e-3, rtol=0)
        torch.testing.assert_close(found.boxes[-1], expected.pred_boxes, atol=2e-4, rtol=0)

        # Training also uses the proposals and every earlier layer.
        expected, found = theirs.train().model(pixel_values=pixels / 255), ours.train()(pixels).predictions
        for mine, other in [
            (found.logits[0], expected.enc_topk_logits),
            (found.boxes[0], expected.enc_topk_bboxes),
            (found.logits[1:], expected.intermediate_logits.transpose(0, 1)),
            (found.boxes[1:], expected.intermediate_reference_points.transpose(0, 1)),
            (found.edge_logits.flatten(-2), expected.intermediate_predicted_corners.transpose(0, 1)),
        ]:
            torch.testing.assert_close(mine, other, atol=2e-3, rtol=0)


@pytest.mark.parametrize(("size", "backbone"), [("n", "resnet18"), ("s", None), ("n", "resnet26")])
@torch.no_grad()
def test_the_folded_network_has_no_norms_and_the_same_features(size, backbone):
    torch.manual_seed(0)
    network, pixels = DFine(size, backbone, queries=20), random_pixels(2, 3, 96, 128)
    for norm in (module for module in network.modules() if isinstance(module, nn.BatchNorm2d)):
        norm.momentum = 1.0
        norm.weight.normal_(1, 0.1), norm.bias.normal_(1, 0.1)
    network(pixels)
    before = {name: value.clone() for name, value in network.eval().state_dict().items()}
    folded = network.folded()
    assert not [module for module in folded.modules() if isinstance(module, nn.BatchNorm2d)]
    expected, found = (one.encoder(one.backbone(pixels)) for one in (network, folded))
    assert expected[0].std() > 0.1
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=0)
    torch.testing.assert_close(network.state_dict(), before, atol=0, rtol=0)

    with torch.autocast("cpu", torch.bfloat16):
        cast = network.folded()
        assert cast.encoder.inputs[0].conv.weight.dtype == torch.bfloat16
        torch.testing.assert_close(cast(pixels), folded(pixels), atol=0, rtol=0)


def test_coco_weights_load_all_but_their_class_heads(tmp_path):
    theirs = transformers_dfine("n", classes=80)
    theirs.save_pretrained(tmp_path)
    ours = DFine("n")
    initialize(ours, str(tmp_path))
    assert torch.equal(
        ours.decoder.position.layers[0].weight, theirs.model.decoder.query_pos_head.layers[0].weight
    )
    assert ours.selection.class_head.bias.sigmoid().tolist() == pytest.approx([0.01] * 6, rel=1e-3)
    with pytest.raises(InputError, match=r"does not fit.*--model\.size"):
        initialize(DFine("s"), str(tmp_path))


def test_table_transformer_backbone_gives_the_features_of_transformers(tmp_path):
    from transformers import ResNetConfig, TableTransformerConfig, TableTransformerForObjectDetection

    resnet = ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], out_indices=[3, 4]
    )
    theirs = TableTransformerForObjectDetection(
        TableTransformerConfig(backbone_config=resnet, encoder_layers=1, decoder_layers=1)
    ).eval()
    theirs.save_pretrained(tmp_path)
    ours = DFine("n", "resnet18").eval()
    initialize(ours, str(tmp_path))

    pixels = random_pixels(1, 3, 64, 96)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    expected = theirs.model.backbone.conv_encoder.model((pixels / 255 - mean) / std).feature_maps
    assert expected[-1].std() > 0.01
    torch.testing.assert_close(ours.backbone(pixels), list(expected), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("size", "millions"), [("n", 4), ("s", 10), ("m", 19), ("l", 31), ("x", 62)])
def test_sizes_have_the_published_parameter_counts(size, millions):
    with torch.device("meta"):
        network = DFine(size)
    assert sum(parameter.numel() for parameter in network.parameters()) / 1e6 == pytest.approx(
        millions, abs=0.6
    )
    assert len(network.decoder.layers) == SIZES[size].decoder_layers


@pytest.mark.parametrize("shape", [(64, 64), (97, 333), (416, 130)])
def test_any_input_size_gives_float32_boxes_under_bfloat16(shape):
    with torch.autocast("cpu", torch.bfloat16):
        predictions = DFine("n").train()(random_pixels(2, 3, *shape)).predictions
    assert {tensor.dtype for tensor in predictions} == {torch.float32}
    assert predictions.boxes.isfinite().all()
    assert not torch.equal(predictions.boxes, predictions.boxes.bfloat16().float())


def test_line_queries_start_as_evenly_spaced_rows_and_columns():
    proposals = (
        DFine("n", queries=5, line_queries=(4, 2)).train()(random_pixels(2, 3, 64, 96)).predictions.boxes[0]
    )
    assert proposals.shape == (2, 11, 4)
    rows, columns = proposals[0, :4], proposals[0, 4:6]
    assert rows[:, 1].tolist() == pytest.approx([0.125, 0.375, 0.625, 0.875])
    assert columns[:, 0].tolist() == pytest.approx([0.25, 0.75])
    assert (rows[:, 2] > 5 * rows[:, 3]).all() and (columns[:, 3] > 5 * columns[:, 2]).all()


def test_denoising_leaks_nothing_into_the_ordinary_queries():
    torch.manual_seed(0)
    network, pixels = DFine("n", queries=20).train(), random_pixels(2, 3, 96, 96)
    targets = Targets(torch.rand(2, 3, 4) * 0.4 + 0.2, torch.randint(6, (2, 3)), (3, 1))
    noisy = noisy_queries(targets, 6, budget=6)
    with_noise = network(pixels, noisy)
    torch.testing.assert_close(with_noise.predictions, network(pixels).predictions, atol=1e-4, rtol=0)

    other_first_group = noisy._replace(boxes=torch.cat([noisy.boxes[:, :6] * 0.5, noisy.boxes[:, 6:]], dim=1))
    changed = (
        (network(pixels, other_first_group).denoised.logits - with_noise.denoised.logits).abs().amax((0, 3))
    )
    assert changed[0, :6].min() > 1e-4 > changed[0, 6:].max()


@pytest.mark.parametrize(("freeze", "trains_body"), [("stem", True), ("backbone", False)])
def test_frozen_parts_stay_as_they_are(freeze, trains_body):
    network = DFine("n", freeze=freeze).train()
    before = {name: value.clone() for name, value in network.backbone.state_dict().items()}
    network(random_pixels(2, 3, 64, 64)).predictions.logits.sum().backward()
    torch.testing.assert_close(network.backbone.state_dict(), before, atol=0, rtol=0)
    learning = [name for name, parameter in network.backbone.named_parameters() if parameter.grad is not None]
    assert bool(learning) == trains_body
    assert not [name for name in learning if ".stem." in name or ".bn." in name]
