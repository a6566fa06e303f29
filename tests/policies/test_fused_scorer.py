import pytest
import torch

from covey.core.choices import ChoiceLayout
from covey.policies.networks import encoders
from covey.policies.networks.layers import Layers


@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize("widths", [[9], [32, 16]])
def test_the_compiled_scorer_has_torchs_logits_and_gradients(monkeypatch, widths, masked):
    torch.manual_seed(0)
    layout = ChoiceLayout(choices=21, features=5, context=3)
    network = encoders.ChoiceNetwork(layout, [8], Layers.of({}), widths)
    seen = torch.randn(401, layout.header + 3 + 21 * 5)
    legal, outer = (torch.rand(401, 21) < 0.5).to(torch.int8), torch.randn(401, 21)
    legal[5:9] = 0

    def outcome():
        logits = network.logits(seen, network.features(seen), legal if masked else None)
        kind, logits = logits.grad_fn.name(), encoders.mask_logits(logits, legal)
        return kind, logits, torch.autograd.grad(logits, [*network.parameters()], outer)

    kind, *found = outcome()
    monkeypatch.setattr(encoders, "can_fuse", lambda *_: False)
    other, *expected = outcome()
    assert kind == "_ScoresBackward" != other
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
