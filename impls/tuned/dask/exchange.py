"""The graph that moves every entry to the part for its range, and brings its rank back.

Sending a piece from every part to every range takes parts × ranges tasks. Rounds of a limited fan-out
take parts × fan-out × rounds, and each round's merges drop duplicates before they travel on.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from dask.task_spec import TaskRef

from . import parts, ranges
from .graph import Graph, Ref
from .limits import FAN_OUT


@dataclass
class Node:
    """A part, and what it takes to hand ranks back to those that it was made from."""

    stage: str
    part: Ref
    routes: Ref | None
    sources: int = 1
    sent_to: list[tuple[Node, int]] = field(default_factory=list)
    """For each of its pieces in order: the node that took it, and as which of its sources."""
    ranks: TaskRef | None = None
    """Known for the last nodes; the others get theirs from `sent_to`."""
    handed: list[Ref] = field(default_factory=list)
    """The ranks for each of its sources."""


class Exchange:
    def __init__(self, graph: Graph, rules: parts.GroupingOptions) -> None:
        self.graph, self.rules = graph, rules

    def merge(self, stage: str, pieces: Sequence[tuple[Node, Ref]]) -> Node:
        """Each piece comes with the node that it was cut from. A node's pieces must be merged in order."""
        merge = parts.merge_and_route if self.rules.inverse else parts.merge
        grouped = self.graph.add(f"{stage}-merge", merge, [piece for _, piece in pieces], self.rules)
        merged = Node(stage, grouped, None)
        if self.rules.inverse:
            part, routes = self.graph.items(f"{stage}-merged", grouped, 2)
            merged = Node(stage, part, routes, len(pieces))
        for position, (source, _) in enumerate(pieces):
            source.sent_to.append((merged, position))
        return merged

    def balance(self, stage: str, nodes: Sequence[Node]) -> list[Node]:
        """As many nodes, with consecutive ranges that take in about as many entries each."""
        count, add = len(nodes), self.graph.add
        if count == 1:
            return list(nodes)
        samples = [
            add(f"{stage}-sample", ranges.sample, node.part, self.rules, number, count)
            for number, node in enumerate(nodes)
        ]
        return self.spread(stage, nodes, add(f"{stage}-splitters", ranges.splitters, samples, count), count)

    def spread(self, stage: str, nodes: Sequence[Node], splitters: TaskRef, count: int) -> list[Node]:
        """A node for each of the `count` ranges between `splitters`."""
        if count == 1:
            return [self.merge(stage, [(node, node.part) for node in nodes])]
        return self._round(stage, nodes, splitters, range(count))

    def _round(self, stage: str, nodes: Sequence[Node], splitters: TaskRef, span: range) -> list[Node]:
        """Divides `span` into bands, gives each band a node for each of its ranges, and goes on within it."""
        if len(span) == 1:
            return list(nodes)
        bands = [span[share] for share in shares(len(span), _fan_out(len(span)))]
        starts = tuple(band.start for band in bands[1:])
        inboxes: list[list[list[tuple[Node, Ref]]]] = [[[] for _ in band] for band in bands]
        for slab, share in enumerate(shares(len(nodes), len(bands))):
            for position, node in enumerate(nodes[share]):
                cut = self.graph.add(f"{stage}-split", ranges.split, node.part, splitters, starts, self.rules)
                pieces = self.graph.items(f"{stage}-piece", cut, len(bands))
                for band, boxes in enumerate(inboxes):
                    # A node hears from distant blocks, so sorted or periodic data does not pile up on one.
                    box = boxes[(position + (slab - band) * len(boxes) // len(bands)) % len(boxes)]
                    box.append((node, pieces[band]))
        found = []
        for numbers, boxes in zip(bands, inboxes, strict=True):
            merged = [self.merge(stage, box) for box in boxes if box]
            found += self._round(f"{stage}-sub", merged, splitters, numbers)
        return found

    def ranks(self, node: Node) -> list[Ref]:
        """The final ranks of the node's entries, in pieces."""
        return [node.ranks] if node.ranks else [self._handed(to)[source] for to, source in node.sent_to]

    def _handed(self, node: Node) -> list[Ref]:
        if not node.handed:
            back = self.graph.add(f"{node.stage}-back", parts.hand_back, node.routes, self.ranks(node))
            node.handed = self.graph.items(f"{node.stage}-return", back, node.sources)
        return node.handed


def shares(length: int, count: int) -> list[slice]:
    bounds = (length * share // count for share in range(count + 1))
    return list(itertools.starmap(slice, itertools.pairwise(bounds)))


def _fan_out(count: int) -> int:
    """The least that reaches `count` ranges in as few rounds as FAN_OUT does."""
    rounds = next(rounds for rounds in itertools.count(1) if FAN_OUT**rounds >= count)
    return next(fan_out for fan_out in range(2, FAN_OUT + 1) if fan_out**rounds >= count)
