import io

import pytest
import torch

from tsrlab.lightning_modules import soap
from tsrlab.lightning_modules.soap import Soap


def descend(optimizer, loss, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    return loss().item()


def test_without_bases_it_is_adamw(monkeypatch):
    monkeypatch.setattr(soap, "MAX_SIDE", 0)
    torch.manual_seed(0)
    ours = [torch.randn(shape, requires_grad=True) for shape in ((3,), (3,), (4, 2), (2, 3, 2, 2))]
    theirs = [weight.detach().clone().requires_grad_() for weight in ours]
    settings = {"lr": 0.02, "weight_decay": 0.1}
    reference = torch.optim.AdamW(theirs, betas=(soap.MOMENTUM, soap.MEMORY), eps=soap.EPSILON, **settings)
    descend(Soap([{"params": ours} | settings]), lambda: sum((w - 9).abs().pow(3).sum() for w in ours), 3)
    descend(reference, lambda: sum((w - 9).abs().pow(3).sum() for w in theirs), 3)
    torch.testing.assert_close(ours, theirs, atol=3e-4, rtol=0)


def regression(shape):
    """Least squares whose inputs are correlated, so that no rate per weight can suit them."""
    torch.manual_seed(0)
    inputs = torch.linalg.qr(torch.randn(12, 12)).Q * torch.logspace(0, -2, 12)
    weight, wanted = torch.zeros(shape, requires_grad=True), torch.randn(shape)
    return weight, lambda: ((weight - wanted).reshape(-1, 12) @ inputs).square().mean()


@pytest.mark.parametrize(("shape", "stacks"), [((6, 12), False), ((6, 3, 2, 2), False), ((2, 6, 12), True)])
def test_it_beats_adam_on_correlated_inputs(shape, stacks):
    weight, loss = regression(shape)
    ours = descend(Soap([{"params": [weight], "lr": 0.05, "stacks": stacks}]), loss, 200)
    weight, loss = regression(shape)
    assert ours < descend(torch.optim.Adam([weight], 0.05, (soap.MOMENTUM, soap.MEMORY)), loss, 200) / 3


def test_a_restored_state_takes_the_same_steps():
    weight, loss = regression((6, 12))
    whole = descend(Soap([{"params": [weight]}]), loss, 30)
    weight, loss = regression((6, 12))
    first, second, file = Soap([{"params": [weight]}]), Soap([{"params": [weight]}]), io.BytesIO()
    descend(first, loss, 15)
    torch.save(first.state_dict(), file)
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert descend(second, loss, 15) == whole
