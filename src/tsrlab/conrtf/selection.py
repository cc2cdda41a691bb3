"""Query selection: the decoder's first queries and boxes, proposed from the encoder's maps."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tsrlab.conrtf.boxes import logit
from tsrlab.conrtf.layers import class_head, zero_head

LINE_LENGTH = 0.9
ROW_HEIGHT, COLUMN_WIDTH = 0.08, 0.15


class QuerySelection(nn.Module):
    """D-FINE proposes its most promising locations.

    `lines` adds that many row-shaped and column-shaped proposals, evenly spaced. A row has no one location
    that stands for it, so without them a short run spends most of its steps on agreeing on one.
    """

    def __init__(self, width: int, classes: int, lines: tuple[int, int]) -> None:
        super().__init__()
        self.lines = lines
        self.project = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.class_head = class_head(width, classes)
        self.box_head = zero_head(width, width, width, 4)
        nn.init.xavier_uniform_(self.project.get_parameter("0.weight"))
        self.line_projections = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(width, width, 3, padding=1), nn.GELU(), nn.Conv1d(width, width, 3, padding=1)
            )
            for _ in range(2 * any(lines))
        )

    def forward(self, levels: list[Tensor], count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Maps [B, D, H, W] -> queries [B, Q, D], logits [B, Q, classes], centred boxes [B, Q, 4]."""
        anchors = torch.cat([_squares(level, 0.05 * 2**index) for index, level in enumerate(levels)])
        usable = ((anchors > 0.01) & (anchors < 0.99)).all(-1, keepdim=True)
        memory = torch.cat([level.flatten(2).transpose(1, 2) for level in levels], dim=1)
        memory = self.project(memory * usable).float()
        with torch.no_grad():
            best = self.class_head(memory).amax(-1).topk(torch.sym_min(count, anchors.shape[0])).indices
        queries = memory.gather(1, best[..., None].expand(-1, -1, memory.shape[-1]))
        anchor_logits = logit(anchors).masked_fill(~usable, torch.inf)[best]
        if self.line_projections:
            line_queries, line_anchors = self._lines(levels[0])
            queries = torch.cat([line_queries, queries], dim=1)
            anchor_logits = torch.cat(
                [logit(line_anchors).expand(queries.shape[0], -1, -1), anchor_logits], dim=1
            )
        return queries, self.class_head(queries), (self.box_head(queries) + anchor_logits).sigmoid()

    def _lines(self, level: Tensor) -> tuple[Tensor, Tensor]:
        """The map [B, D, H, W] averaged along each line: queries [B, lines, D] and anchors [lines, 4]."""
        profiles = [
            project(F.interpolate(level.mean(along, dtype=torch.float32), count, mode="linear"))
            for project, along, count in zip(self.line_projections, (3, 2), self.lines, strict=True)
        ]
        queries = torch.cat(profiles, dim=2).transpose(1, 2).float()
        rows = level.new_tensor([0.5, 0, LINE_LENGTH, ROW_HEIGHT], dtype=torch.float32).repeat(
            self.lines[0], 1
        )
        columns = level.new_tensor([0, 0.5, COLUMN_WIDTH, LINE_LENGTH], dtype=torch.float32).repeat(
            self.lines[1], 1
        )
        rows[:, 1], columns[:, 0] = (_centres(count, level.device) for count in self.lines)
        return F.layer_norm(queries, queries.shape[-1:]), torch.cat([rows, columns])


def _centres(count: int, device: torch.device) -> Tensor:
    return (torch.arange(count, device=device) + 0.5) / count


def _squares(level: Tensor, side: float) -> Tensor:
    """One centred square [H * W, 4] per location."""
    ys, xs = torch.meshgrid([_centres(count, level.device) for count in level.shape[-2:]], indexing="ij")
    centres = torch.stack([xs, ys], dim=-1).flatten(0, 1)
    return torch.cat([centres, torch.full_like(centres, side)], dim=-1)
