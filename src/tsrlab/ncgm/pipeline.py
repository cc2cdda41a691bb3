"""From images and words to graphs and from relations to tables, for training and `Recognizer` alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from tsrlab.errors import InputError
from tsrlab.grid import GridRules, table_from_objects
from tsrlab.ncgm.batching import groups, pad
from tsrlab.ncgm.decoder import confidence, decode
from tsrlab.ncgm.graph import Graph, node_words, text_height
from tsrlab.ncgm.network import CollaborativeGraph
from tsrlab.ncgm.relations import Relations, true_places
from tsrlab.ncgm.rulings import find_rulings
from tsrlab.ncgm.settings import Design
from tsrlab.ncgm.tokens import SLOTS, slot_keys
from tsrlab.recognition import Recognition
from tsrlab.sample import Objects, Sample
from tsrlab.table import Table

MAX_WORDS = 6000


class Inputs(NamedTuple):
    """The graphs stay on the CPU until they are varied and grouped."""

    graphs: list[Graph]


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
        words = node_words(sample.words)
        boxes = np.array([word.box for word in words], np.float32).reshape(-1, 4)
        keys = np.array([slot_keys(word.text) for word in words], np.int64).reshape(-1, SLOTS, 3)
        graph = Graph(boxes, keys, sample.image.size)
        if len(sample.objects):
            graph = graph._replace(
                places=true_places(table_from_objects(sample.objects, sample.words), words)
            )
        if words and self.design.sees("rulings"):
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
            pairs, roles = (
                output.cpu().numpy() for output in network(pad(graphs, self.design.layout, device))
            )
            for member, (index, graph) in enumerate(zip(group, graphs, strict=True)):
                count = len(graph.boxes)
                relations = Relations(pairs[member, :, :count, :count], roles[member, :count])
                recognitions[index] = self._recognition(relations, samples[index])
        return recognitions

    def _recognition(self, relations: Relations, sample: Sample) -> Recognition:
        words = node_words(sample.words)
        objects = decode(relations, np.array([word.box for word in words]))
        table = table_from_objects(objects, sample.words, rules=self.rules)
        return Recognition(
            replace(table, confidence=confidence(relations, true_places(table, words))),
            objects,
            relations.pairs > 0,
        )
