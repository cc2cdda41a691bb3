"""The same network in fewer operations, for inference."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from timm.models import FeatureListNet, hgnet, resnet
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from tsrlab.conrtf.encoder import RepVGGBlock
from tsrlab.conrtf.layers import ConvNorm, GroupedConv

# In these, a norm that is listed right after a convolution is the only reader of its output.
CHAINS = (ConvNorm, hgnet.ConvBNAct, resnet.BasicBlock, resnet.Bottleneck, FeatureListNet, nn.Sequential)
CONVOLUTIONS = (nn.Conv2d, GroupedConv)


@torch.no_grad()
def fold(network: nn.Module) -> None:
    """Merge norms and parallel branches into convolutions, and round now what autocast would in every pass."""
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
    device = next(network.parameters()).device.type
    if torch.is_autocast_enabled(device):
        for module in network.modules():
            if type(module) in (*CONVOLUTIONS, nn.Linear):
                module.to(torch.get_autocast_dtype(device))
