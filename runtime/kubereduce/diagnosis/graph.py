"""Lay a job's steps out as a graph, in which all the rounds of a loop share their boxes."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from kubereduce.diagnosis.timeline import JobTimeline, Span
from kubereduce.protocol import Phase, StepSize

BOX_WIDTH, BOX_HEIGHT = 184, 68
_INPUT_WIDTH = 104
_GAP, _ROW_GAP, _MARGIN = 44, 16, 30


@dataclass(eq=False)
class Node:
    """This is an input, or a step with its plan for each round by the step's number."""

    title: str
    plans: dict[int, StepSize] = field(default_factory=dict)
    sources: list[Node] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    column: int = 0
    x: int = 0
    y: int = 0

    @property
    def width(self) -> int:
        return BOX_WIDTH if self.plans else _INPUT_WIDTH

    @property
    def latest(self) -> StepSize:
        return self.plans[max(self.plans)]

    @property
    def seconds(self) -> float:
        """Return the time from each round's first start to its last end, in all."""
        starts, ends = dict[int, float](), dict[int, float]()
        for span in self.spans:
            starts.setdefault(step := span.task.step, span.start)
            ends[step] = max(ends.get(step, 0), span.end)
        return sum(ends.values()) - sum(starts.values())


class Edge(NamedTuple):
    path: str
    goes_back: bool


class Graph:
    def __init__(self, timeline: JobTimeline) -> None:
        self.by_step: dict[int, Node] = {}
        self._by_source: dict[str | int, Node] = {}
        plans = timeline.winners(Phase.PLAN)
        for step, (span,) in plans.items():
            if size := span.result.planned:
                self._add(step, size, span.result.sources)
        for span in timeline.spans:
            if span.task.step in self.by_step and span.task.phase != Phase.COMMIT:
                self.by_step[span.task.step].spans.append(span)
        self.nodes = [*dict.fromkeys(self._by_source.values())]
        rows = Counter[int]()
        for node in self.nodes:
            is_input = not node.column
            node.x = (
                1 if is_input else 1 + _INPUT_WIDTH - BOX_WIDTH + node.column * (BOX_WIDTH + _GAP)
            )
            node.y = _MARGIN + rows[node.column] * (BOX_HEIGHT + _ROW_GAP)
            rows[node.column] += 1
        self.width = max((node.x + node.width + 1 for node in self.nodes), default=0)
        self.height = max((node.y for node in self.nodes), default=0) + BOX_HEIGHT + _MARGIN
        self.edges = [_edge(source, node) for node in self.nodes for source in node.sources]

    def _add(self, step: int, size: StepSize, names: list[str | int]) -> None:
        for name in names:
            if isinstance(name, str):
                self._by_source.setdefault(name, Node(name))
        sources = [self._by_source[name] for name in names if name in self._by_source]
        if (node := self._in_round_before(step, size)) is None:
            number = len(set(self.by_step.values())) + 1
            title = ": ".join(filter(None, (size.loop, size.name))) or f"step {step + 1}"
            if size.round and not size.name:
                title = f"{size.loop or 'loop'}: step {number}"
            node = Node(title, column=1 + max((each.column for each in sources), default=0))
        node.plans[step] = size
        node.sources += [each for each in sources if each not in node.sources]
        self.by_step[step] = self._by_source[step] = node

    def _in_round_before(self, step: int, size: StepSize) -> Node | None:
        """Return the box of the same step in the loop's previous round."""
        found = None
        # Going back, this round's steps come first. Their boxes have moved on to this round.
        for earlier in range(step - 1, -1, -1) if size.round > 1 else ():
            node = self.by_step.get(earlier)
            plan = node.plans[earlier] if node else None
            if not (node and plan and plan.loop == size.loop and 0 <= size.round - plan.round <= 1):
                break
            if node.latest.round < size.round:
                found = node
        return found


def _edge(source: Node, target: Node) -> Edge:
    if source.column >= target.column:
        x1, y1 = source.x + source.width * 2 // 3, source.y + BOX_HEIGHT
        x2, y2 = target.x + target.width // 3, target.y + BOX_HEIGHT + 2
        return Edge(f"M{x1},{y1} C{x1},{y1 + 34} {x2},{y2 + 34} {x2},{y2}", True)
    x1, y1 = source.x + source.width, source.y + BOX_HEIGHT // 2
    x2, y2 = target.x - 2, target.y + BOX_HEIGHT // 2
    if target.column == source.column + 1:
        return Edge(f"M{x1},{y1} C{x1 + 22},{y1} {x2 - 26},{y2} {x2},{y2}", False)
    # This goes above the boxes in between.
    top = source.y - _ROW_GAP // 2
    over = f"C{x1 + 30},{y1} {x1 + 8},{top} {x1 + 38},{top} H{x2 - 40}"
    return Edge(f"M{x1},{y1} {over} C{x2 - 10},{top} {x2 - 34},{y2 - 14} {x2},{y2 - 14}", False)
