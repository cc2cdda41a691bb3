"""Table metrics: plain functions of a predicted and a true `Table`, and torchmetrics classes over them."""

from typing import TYPE_CHECKING

from tsrlab.lazy import lazy_exports

if TYPE_CHECKING:
    from tsrlab.metrics.adjacency import adjacency_f1, adjacency_precision, adjacency_recall
    from tsrlab.metrics.edges import edge_errors
    from tsrlab.metrics.grits import exact, grits_con, grits_loc, grits_top
    from tsrlab.metrics.modules import BoxAP, EdgeErrors, TableScores
    from tsrlab.metrics.tree_edit import teds, teds_struct

__all__ = [
    "BoxAP",
    "EdgeErrors",
    "TableScores",
    "adjacency_f1",
    "adjacency_precision",
    "adjacency_recall",
    "edge_errors",
    "exact",
    "grits_con",
    "grits_loc",
    "grits_top",
    "teds",
    "teds_struct",
]
__getattr__ = lazy_exports(
    __name__,
    {
        "adjacency": ["adjacency_f1", "adjacency_precision", "adjacency_recall"],
        "edges": ["edge_errors"],
        "grits": ["exact", "grits_con", "grits_loc", "grits_top"],
        "modules": ["BoxAP", "EdgeErrors", "TableScores"],
        "tree_edit": ["teds", "teds_struct"],
    },
)
