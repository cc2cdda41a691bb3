"""The same network in fewer operations, for inference."""

from copy import deepcopy
from itertools import pairwise
from typing import TypeVar

import torch
import torch.nn.functional as F
from timm.models import FeatureListNet, hgnet, resnet
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from tsrlab.conrtf.encoder import RepVGGBlock
from tsrlab.conrtf.int8 import has_fast_int8, quantize_blocks
from tsrlab.conrtf.layers import ConvNorm, GroupedConv

# In these, a norm that is listed right after a convolution is the only reader of its output.
CHAINS = (ConvNorm, hgnet.ConvBNAct, resnet.BasicBlock, resnet.Bottleneck, FeatureListNet, nn.Sequential)
CONVOLUTIONS = (nn.Conv2d, GroupedConv)
Network = TypeVar("Network", bound=nn.Module)


@torch.no_grad()
def folded(network: Network, int8: bool) -> Network:
    """A copy with norms and parallel branches merged into convolutions, and its weights rounded once."""
    network = deepcopy(network).eval().requires_grad_(False)
    for chain in [module for module in network.modules() if isinstance(module, CHAINS)]:
        for (conv_name, conv), (norm_name, norm) in pairwise(list(chain.named_children())):
            if isinstance(conv, nn.Conv2d) and type(conv) in CONVOLUTIONS and type(norm) is nn.BatchNorm2d:
                setattr(chain, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(chain, norm_name, nn.Identity())
    for name, block in list(network.named_modules()):
        if isinstance(block, RepVGGBlock):
            wide, point = block.wide.conv, block.point.conv
            assert wide.bias is not None and point.bias is not None
            wide.weight.add_(F.pad(point.weight, (1, 1, 1, 1)))
            wide.bias.add_(point.bias)
            network.set_submodule(name, nn.Sequential(wide, nn.SiLU()))
    device = next(network.parameters()).device
    if int8 and has_fast_int8(device):
        quantize_blocks(network)
    if torch.is_autocast_enabled(device.type):
        for module in network.modules():
            if type(module) in (*CONVOLUTIONS, nn.Linear):
                module.to(torch.get_autocast_dtype(device.type))
    return network
