"""From images and words to graphs and from relations to tables, for training and `Recognizer` alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from tsrlab.errors import InputError
from tsrlab.grid import GridRules, table_from_objects
from tsrlab.ncgm.batching import Graphs, groups, pad
from tsrlab.ncgm.decoder import confidence, decode
from tsrlab.ncgm.graph import Graph, text_height
from tsrlab.ncgm.network import CollaborativeGraph
from tsrlab.ncgm.nodes import graph_of, node_words
from tsrlab.ncgm.relations import Relations, true_places
from tsrlab.ncgm.rulings import find_rulings
from tsrlab.ncgm.settings import Design
from tsrlab.ncgm.variation import shorten, vary
from tsrlab.recognition import Recognition
from tsrlab.sample import Objects, Sample
from tsrlab.table import Table

MAX_WORDS = 6000


class Inputs(NamedTuple):
    """The graphs stay on the CPU until they are grouped."""

    graphs: list[Graph]

    def to(self, device: torch.device, non_blocking: bool = False) -> "Inputs":
        """Without this, Lightning searches every word for tensors to move."""
        return self


@dataclass(frozen=True)
class TrainingGroups:
    """Varies, shortens and pads a batch's graphs on the CPU, in the groups that suit `device`."""

    varies: bool
    most_words: int
    with_layout: bool
    device: torch.device

    def __call__(self, inputs: Inputs, seed: int) -> list[Graphs]:
        random = np.random.default_rng(seed)
        graphs = [vary(graph, random) if self.varies else graph for graph in inputs.graphs]
        graphs = [shorten(graph, self.most_words, random) for graph in graphs]
        return [
            pad([graphs[index] for index in group], self.with_layout, torch.device("cpu"))
            for group in groups(graphs, self.device)
        ]


@dataclass(frozen=True)
class Pipeline:
    design: Design
    image_size: tuple[int, int]  # height, width
    rules: GridRules | None = None
    needs_words = True

    def __post_init__(self) -> None:
        if min(self.image_size) < 32:
            raise InputError(f"image_size is {self.image_size}. Give a height and a width of 32 or more.")

    def check(self, sample: Sample) -> None:
        if not sample.words:
            raise InputError(
                "NCGM needs the table's words, and there are none. Give them with their boxes, use OCR, "
                "or take ConRTF, which finds the grid without them."
            )
        if len(sample.words) > MAX_WORDS and (count := len(node_words(sample.words))) > MAX_WORDS:
            raise InputError(f"{count:,} words are past NCGM's limit of {MAX_WORDS:,}. Split the table.")

    def inputs(self, samples: Sequence[Sample]) -> Inputs:
        return Inputs([self._graph(sample) for sample in samples])

    def _graph(self, sample: Sample) -> Graph:
        graph = graph_of(sample.words, sample.image.size, self.design.phrases)
        boxes = graph.boxes
        if len(sample.objects):
            truth = table_from_objects(sample.objects, sample.words)
            graph = graph._replace(places=true_places(truth, graph.first_words))
        if len(boxes) and self.design.sees("rulings"):
            graph = graph._replace(rulings=find_rulings(sample.image, boxes, text_height(boxes)))
        if self.design.sees("resnet"):
            size = self.image_size[1], self.image_size[0]
            regions = boxes * np.tile(np.divide(size, sample.image.size), 2).astype(np.float32)
            pixels = np.asarray(sample.image.resize(size, Image.Resampling.BILINEAR))
            graph = graph._replace(pixels=pixels, regions=regions)
        return graph

    @torch.no_grad()
    def recognize(
        self, network: CollaborativeGraph, inputs: Inputs, samples: Sequence[Sample]
    ) -> list[Recognition]:
        device = next(network.parameters()).device
        nothing = Objects.annotated([], [])
        recognitions = [Recognition(Table(unassigned=sample.words), nothing) for sample in samples]
        for group in groups(inputs.graphs, device):
            graphs = [inputs.graphs[index]._replace(places=None) for index in group]
            # As fast as bfloat16 at these sizes, and the same table on every machine.
            with torch.autocast(device.type, enabled=False):
                outputs = network(pad(graphs, self.design.layout, device))
            pairs, roles = (output.cpu().numpy() for output in outputs)
            for member, (index, graph) in enumerate(zip(group, graphs, strict=True)):
                count = len(graph.boxes)
                relations = Relations(pairs[member, :, :count, :count], roles[member, :count])
                recognitions[index] = self._recognition(relations, graph, samples[index])
        return recognitions

    def _recognition(self, relations: Relations, graph: Graph, sample: Sample) -> Recognition:
        objects = decode(relations, graph.boxes.astype(np.float64))
        table = table_from_objects(objects, sample.words, rules=self.rules)
        return Recognition(
            replace(table, confidence=confidence(relations, true_places(table, graph.first_words))),
            objects,
            relations.pairs > 0,
        )
