"""Each recipe's parameters, and its FLOPs for one image (two per multiply-add)."""

import torch
import yaml
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from tsrlab.experiments.recipes import RECIPES
from tsrlab.lightning_modules import ConRTF

for name, path in RECIPES.items():
    if not name.startswith("conrtf"):
        continue
    model = ConRTF(**yaml.safe_load(path.read_text())["model"]["init_args"])
    pixels = torch.zeros(1, 3, *model.pipeline.image_size)
    # The counter does not see inside the fused attention kernel.
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH), torch.no_grad():
        model.average.eval()(pixels)
    parameters = sum(parameter.numel() for parameter in model.network.parameters())
    print(f"{name:10} {parameters / 1e6:5.1f} M parameters {counter.get_total_flops() / 1e9:6.1f} GFLOPs")
