"""NCGM's LightningModule."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from typing import Any, Literal

import numpy as np
from torch import Tensor, nn

from tsrlab.data_modules.tables import Batch
from tsrlab.errors import InputError
from tsrlab.lightning_modules.base import TableModule
from tsrlab.lightning_modules.soap import OptimizerName
from tsrlab.metrics.pairwise import PairF1
from tsrlab.ncgm.batching import Graphs
from tsrlab.ncgm.loss import Criterion
from tsrlab.ncgm.network import CollaborativeGraph
from tsrlab.ncgm.nodes import node_words
from tsrlab.ncgm.pipeline import Pipeline, TrainingGroups
from tsrlab.ncgm.relations import Role, true_links
from tsrlab.ncgm.settings import Appearance, Context, Design, Fusion, Modality
from tsrlab.ncgm.vectors import token_vectors
from tsrlab.recognition import Recognition

log = logging.getLogger(__name__)
VECTOR_TABLES = 20_000  # the most that word2vec reads, evenly spaced


class NCGM(TableModule):
    """A graph network that tells which words share a cell, a row or a column. The defaults are the paper's.

    Args:
        modalities: Any of geometry, appearance and content.
        fusion: Where the modalities meet: in every block (ccs), after the last, or before the first.
        context: Within a modality, attention over compressed edges (ece) or over the nodes.
        width: Of each modality.
        heads: Attention heads.
        blocks: Collaborative blocks.
        pair_widths: The hidden layers of each pair head.
        vocabulary: The most tokens that have vectors.
        vector_size: Their width.
        vectors: A word2vec file, text or .bin, to take them from. Null trains them on the training tables.
        appearance: ResNet-18 with RoIAlign, or our measures of the ruled lines and shading.
        init: The ResNet's first weights.
        image_size: The height and width that the ResNet sees.
        relative_geometry: Give attention and the pair heads the offsets between boxes, in text heights.
        layout: Give each node its neighbours, the gaps to them, and signs that its line wraps.
        separators: Give the pair heads a learned count of the row and column starts between two words.
        phrases: Make one node of words that only a space parts.
        likeness: Tell attention and the pair heads whether two nodes have the same tokens, or of the same kinds.
        dropout: In training, on the embeddings and on what each block adds.
        pair_samples: Linked partners drawn per word and relation in training, besides as many unlinked ones.
        hard_pairs: Favour the partners whose relation the boxes do not give away.
        class_weight: Of the classification loss.
        contrast_weight: Of the contrastive loss.
        margin: The mean squared distance past which unlinked words are left alone.
        role_weight: Of the loss that tells header, projected row header, body and outside.
        vary_tables: In training, drop rows, columns and captions, and disturb boxes and words.
        train_words: In training, longer tables lose rows until about this many nodes are left. A tenth keep
            three times as many.
        optimizer: SOAP costs more per step, and needs far fewer steps.
        lr: The optimiser's full rate.
        weight_decay: On weight matrices and kernels only.
        warmup_steps: At most a tenth of the run.
        cooldown: The last part of the run, over which the rate falls to zero.
        ema_decay: The most that the weight average keeps per step. 0 evaluates the raw weights.
    """

    name = "ncgm"
    fixed_settings = (*(field.name for field in fields(Design)), "vectors")
    start_settings = ("init", "optimizer")
    network: CollaborativeGraph
    pipeline: Pipeline

    def __init__(
        self,
        modalities: list[Modality] = ["geometry", "appearance", "content"],  # noqa: B006  (shown by --help)
        fusion: Fusion = "ccs",
        context: Context = "ece",
        width: int = 64,
        heads: int = 8,
        blocks: int = 3,
        pair_widths: list[int] = [256],  # noqa: B006
        vocabulary: int = 4000,
        vector_size: int = 32,
        vectors: str | None = None,
        appearance: Appearance = "resnet",
        init: Literal["imagenet", "random"] = "imagenet",
        image_size: tuple[int, int] = (512, 512),
        relative_geometry: bool = False,
        layout: bool = False,
        separators: bool = False,
        phrases: bool = False,
        likeness: bool = False,
        dropout: float = 0.0,
        pair_samples: int = 10,
        hard_pairs: bool = False,
        class_weight: float = 1.0,
        contrast_weight: float = 1.0,
        margin: float = 1.0,
        role_weight: float = 1.0,
        vary_tables: bool = False,
        train_words: int = 1500,
        optimizer: OptimizerName = "adamw",
        lr: float = 1e-3,
        weight_decay: float = 0.01,
        warmup_steps: int = 200,
        cooldown: float = 0.5,
        ema_decay: float = 0.999,
    ) -> None:
        if min(pair_samples, train_words) < 1:
            raise InputError("pair_samples and train_words must be 1 or more.")
        if min(class_weight, contrast_weight, role_weight, margin) < 0:
            raise InputError("The losses' weights and the margin must be 0 or more.")
        if not 0 <= dropout < 1:
            raise InputError(f"dropout is {dropout}. Give 0 or more, and less than 1.")
        super().__init__()
        for module in self.network.modules():
            if isinstance(module, nn.Dropout):
                module.p = dropout
        self.criterion = Criterion(
            pair_samples, hard_pairs, class_weight, contrast_weight, margin, role_weight
        )
        self.pair_f1 = PairF1()

    def load_initial_weights(self) -> None:
        if self.network.design.sees("resnet") and self.hparams["init"] == "imagenet":
            self.network.embeddings["appearance"].load_imagenet()  # type: ignore[operator]

    def on_fit_start(self) -> None:
        super().on_fit_start()
        if "content" in self.network.embeddings:
            contents: Any = [network.embeddings["content"] for network in (self.network, self.average)]  # type: ignore[index]
            if not contents[0].keys.any():
                settings = (self.hparams[name] for name in ("vocabulary", "vector_size", "vectors"))
                vectors = token_vectors(self._training_texts, *settings)
                log.info("%d tokens have vectors.", len(vectors))
                for content in contents:
                    content.set_vectors(vectors)

    def _training_texts(self) -> Iterator[list[str]]:
        tables = self.trainer.datamodule.split("train")  # type: ignore[attr-defined]
        for index in range(0, len(tables), -(-len(tables) // VECTOR_TABLES)):
            yield [word.text for word in node_words(tables.annotated(index).words)]

    def batch_finisher(self) -> TrainingGroups:
        settings = self.hparams
        return TrainingGroups(
            settings["vary_tables"], settings["train_words"], settings["layout"], self.device
        )

    def losses(self, inputs: list[Graphs]) -> dict[str, Tensor]:
        totals: Any = Counter()
        for graphs in inputs:
            totals.update(self.criterion(self.network, graphs))
        count = sum(len(graphs.real) for graphs in inputs)
        return {name: total / count for name, total in totals.items()}

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [
            {
                "params": [weight for weight in self.network.parameters() if (weight.ndim > 1) == decays],
                "lr": self.hparams["lr"],
                "weight_decay": self.hparams["weight_decay"] * decays,
                "stacks": True,
            }
            for decays in (True, False)
        ]

    def score_outputs(self, batch: Batch, recognitions: list[Recognition]) -> None:
        preds, targets = [], []
        for graph, recognition in zip(batch.inputs.graphs if recognitions else [], recognitions, strict=True):
            if recognition.links is not None:
                inside = graph.places[:, 4] != Role.OUTSIDE
                preds.append(recognition.links[:, inside][:, :, inside])
                targets.append(np.stack(true_links(graph.places[inside])))
        self.pair_f1.update(preds, targets)
