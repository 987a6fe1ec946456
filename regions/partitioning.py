"""Coverage maps: a region cut into boxes that are proved safe, unsafe or invalid, and a rest."""

import threading
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Self, overload

from parametric.algebra.numbers import Number, enclose, exact
from parametric.algebra.wording import share_text
from parametric.errors import Error
from parametric.language.properties import Property
from parametric.statespace.model import Model
from parametric.statespace.points import read_point
from parametric.statespace.region_syntax import Region
from parametric.support.calls import check_cancelled, public
from parametric.support.files import FilePath
from parametric.support.progress import Progress
from parametric.support.showing import show
from parametric.support.text import list_names
from parametric.support.workers import Workers
from regions import storage
from regions.analysis import Analysis, Verdict, require_condition
from regions.boxes import Box, Point
from regions.checkpoints import DEFAULT_CHECKPOINT_SECONDS, Checkpoint
from regions.distribution import distributed, round_size
from regions.driver import DEFAULT_SECONDS, Budget, Stop, Task, drive
from regions.fingerprints import TOO_OLD, fingerprint, vouches
from regions.refinement import Goal, Leaves, Refinement
from regions.rethreshold import read_property, rebound

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PROVED = (Verdict.SAFE, Verdict.UNSAFE, Verdict.INVALID)


class BoxList(Sequence[Box]):
    """Boxes of a partition. They stay in arrays (`boxes`), and become `Box` objects one at a time.

    `lower` and `upper` bound the compared value on each box; they are infinite where no bound was needed.
    """

    def __init__(self, leaves: Leaves) -> None:
        self._leaves = leaves
        self.boxes = leaves.boxes
        self.lower = leaves.lower
        self.upper = leaves.upper

    @property
    def share(self) -> float:
        """The part of the region's volume, rounded down."""
        return enclose(self.boxes.share())[0]

    def __len__(self) -> int:
        return len(self.boxes)

    @overload
    def __getitem__(self, index: int) -> Box: ...
    @overload
    def __getitem__(self, index: slice) -> "BoxList": ...
    def __getitem__(self, index: int | slice) -> "Box | BoxList":
        return BoxList(self._leaves[index]) if isinstance(index, slice) else self.boxes.exact(index)

    def __add__(self, other: Sequence[Box]) -> list[Box]:
        return [*self, *other]

    def __radd__(self, other: Sequence[Box]) -> list[Box]:
        return [*other, *self]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence):
            return NotImplemented
        return len(self) == len(other) and all(mine == theirs for mine, theirs in zip(self, other, strict=True))

    def __repr__(self) -> str:
        return f"<{len(self):,} box{'es' * (len(self) != 1)}, {share_text(self.boxes.share())} of the region>"


class Partition:
    """What is proved about a region. `stopped` says why the last refinement ended."""

    def __init__(self, record: storage.Record, analysis: Analysis | None = None) -> None:
        self._analysis = analysis
        self._without_model = "this partition was loaded without its model; use Partition.load(path, model)"
        self._fingerprint = record.fingerprint
        self._refinement = record.refinement
        self._joined: tuple[Refinement, Leaves] | None = None
        self._lock = threading.Lock()
        self.property_text = record.property_text
        self.region = record.refinement.undecided.boxes.region
        self.stopped = record.stopped
        self.history = record.history  # Pairs of the seconds spent so far and the coverage then.
        self.notes: dict[str, Any] = record.notes  # Anything that JSON can hold; it is saved with the partition.
        self.logarithmic: tuple[str, ...] = ()  # The last `log` of a refinement, which pictures follow.

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.region.names

    @property
    def has_model(self) -> bool:
        """False if it was loaded without its model, so that it can be read and drawn but not refined."""
        return self._analysis is not None

    @property
    def analysis(self) -> Analysis:
        if self._analysis is None:
            raise Error(self._without_model)
        return self._analysis.explore()

    @property
    def coverage(self) -> float:
        """The share of the region's volume that is safe, unsafe or invalid, rounded down."""
        return enclose(self._refinement.coverage)[0]

    @property
    def checks(self) -> int:
        """How many boxes were examined."""
        return self._refinement.checks

    @property
    def leaves(self) -> Leaves:
        """All boxes, in arrays."""
        refinement, joined = self._refinement, self._joined
        if joined is None or joined[0] is not refinement:
            joined = self._joined = refinement, refinement.leaves()
        return joined[1]

    def boxes(self, verdict: Verdict | str) -> BoxList:
        if verdict not in (*_PROVED, Verdict.UNKNOWN):
            raise Error(f"a box is safe, unsafe, invalid or unknown, not {verdict!r:.60}")
        leaves = self.leaves
        return BoxList(leaves[leaves.verdict == Verdict(verdict).code])

    @property
    def safe(self) -> BoxList:
        return self.boxes(Verdict.SAFE)

    @property
    def unsafe(self) -> BoxList:
        return self.boxes(Verdict.UNSAFE)

    @property
    def invalid(self) -> BoxList:
        return self.boxes(Verdict.INVALID)

    @property
    def unknown(self) -> BoxList:
        return self.boxes(Verdict.UNKNOWN)

    @property
    def witnesses(self) -> dict[Verdict, Point]:
        """For each proved verdict that occurs, the centre of its largest box."""
        lists = {verdict: self.boxes(verdict) for verdict in _PROVED}
        return {verdict: found[int(found.boxes.depths().argmin())].centre for verdict, found in lists.items() if found}

    def classify(self, point: Mapping[str, Number] | None = None, /, **values: Number) -> Verdict:
        """What is proved at a point of the region."""
        if point is not None and values:
            raise Error("give the point as one mapping or as keywords, not both")
        numbers, leaves = read_point(self.parameters, values if point is None else point), self.leaves
        codes = leaves.verdict[leaves.boxes.containing(numbers)]
        if not len(codes):
            raise Error(f"the point lies outside the partition's region, {self.region!s:.200}")
        return list(Verdict)[int(codes.min())]

    def refine(
        self,
        coverage: Number = 0.99,
        *,
        log: bool | str | Collection[str] | None = None,
        time_limit: float | None = DEFAULT_SECONDS,
        max_depth: int | None = None,
        max_boxes: int | None = None,
        executor: object = None,
        checkpoint: FilePath | None = None,
        checkpoint_seconds: float = DEFAULT_CHECKPOINT_SECONDS,
    ) -> Self:
        """Go on, in place, until `coverage` or a limit is reached. Ctrl-C keeps the work done."""
        goal, budget = _read_goal(read_coverage(coverage), log, self.region), Budget(time_limit, max_depth, max_boxes)
        return self._refine(goal, budget, Workers(executor), checkpoint, checkpoint_seconds)

    def _refine(self, goal: Goal, budget: Budget, workers: Workers, path: FilePath | None, seconds: float) -> Self:
        self.logarithmic = tuple(self.parameters[axis] for axis in goal.logarithmic) or self.logarithmic
        progress = Progress("Partitioning", 100 * float(goal.coverage), "%")
        checkpoint = None if path is None else Checkpoint(path, seconds, self._record)
        self.stopped = Stop.INTERRUPTED
        try:
            steps = self._steps(goal, budget, workers, checkpoint)
            self.stopped = drive(steps, budget, progress, checkpoint.save_if_due if checkpoint else None)
        finally:
            if checkpoint:
                checkpoint.save()
        return self

    def _steps(self, goal: Goal, budget: Budget, workers: Workers, checkpoint: Checkpoint | None) -> Task:
        with self._lock, distributed(analysis := self.analysis, workers):
            if checkpoint and (further := checkpoint.open(analysis)):
                self._refinement, self.history = further.refinement, further.history
                self.notes = further.notes | self.notes
            earlier = self.history[-1][0] if self.history else 0.0
            while not self._refinement.meets(goal):
                yield 100 * min(self.coverage, float(goal.coverage))
                step = self._refinement.step(analysis.judge, goal, budget, round_size(analysis, workers))
                if isinstance(step, Stop):
                    return step
                check_cancelled()
                self._refinement = step
                self.history.append((earlier + budget.elapsed, float(step.coverage)))
        return Stop.DONE

    @public
    def with_threshold(self, threshold: Number) -> "Partition":
        """A new partition of the same boxes for another bound, decided by their stored bounds where they suffice."""
        with self._lock:
            analysis, refinement = rebound(self.analysis, self.leaves, exact(threshold, "the threshold"))
        moved = Partition(storage.Record(analysis.property.text, "", refinement, Stop.DONE, [], {}), analysis)
        moved._lock = self._lock  # The two share the reduced model.
        moved.logarithmic = self.logarithmic
        return moved

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw the map. Options: `fix`, `log`, `outlines`, `curve`, `witnesses`, `title` and `legend`."""
        return show("regions.plots.maps.plot_partition", self, ax, **options)

    def plot_progress(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw the coverage against time. Options: `log` and `label`."""
        return show("regions.plots.progress.plot_progress", self, ax, **options)

    def interact(self, **options: Any) -> Any:
        """Notebook sliders for threshold and slice. Options: `thresholds`, `time_limit`, and those of `plot`."""
        return show("regions.plots.widgets.interact", self, **options)

    def _repr_html_(self) -> str:
        return show("regions.plots.summaries.partition_html", self)

    def _record(self) -> storage.Record:
        if self._analysis is not None and not self._fingerprint:
            self._fingerprint = fingerprint(self.analysis)
        state = self._refinement, self.stopped, list(self.history), self.notes
        return storage.Record(self.property_text, self._fingerprint, *state)

    def __reduce__(self) -> tuple[type["Partition"], tuple[storage.Record]]:
        return Partition, (self._record(),)

    @public
    def save(self, path: FilePath) -> None:
        """Write versioned JSON, atomically."""
        storage.write_record(path, self._record())

    @staticmethod
    @public
    def load(path: FilePath, model: Model | None = None, property: str | Property | None = None) -> "Partition":
        """Read what `save` wrote. Refining needs the model, and the property if its text alone is not enough."""
        record = storage.read_record(path)
        if model is None:
            return Partition(record)
        property = property or read_property(model, record.property_text)
        analysis = Analysis(model, property, record.refinement.undecided.boxes.region)
        if (is_same := vouches(record.fingerprint, analysis.explore())) is None:
            readable = Partition(record)
            readable._without_model = f"{path} {TOO_OLD}; compute it again"
            return readable
        if not is_same:
            raise Error(f"{path} was computed for another model, other constants or another property")
        return Partition(record, analysis)

    @public
    def to_csv(self, path: FilePath) -> None:
        """Write a line for each box: its verdict, the exact ends of its sides, and the bounds on its value."""
        storage.write_csv(path, self.leaves)

    def __repr__(self) -> str:
        shares = ", ".join(
            f"{share_text(self.boxes(kind).boxes.share())} {kind}" for kind in (*_PROVED, Verdict.UNKNOWN)
        )
        reason = "" if self.stopped is Stop.DONE else f"; stopped early: {self.stopped}"
        return f"<Partition for {self.property_text:.120}: {shares}{reason}>"


def read_coverage(coverage: Number) -> Fraction:
    share = exact(coverage, "coverage")
    if not 0 <= share <= 1:
        raise Error(f"coverage is a share between 0 and 1, such as 0.95; got {coverage!r:.60}")
    return share


def _read_goal(coverage: Fraction, log: bool | str | Collection[str] | None, region: Box) -> Goal:
    if log is None or isinstance(log, bool):
        log = [name for name, (low, high) in region.items() if log and low < high]
    if not isinstance(log, Collection):
        raise Error(f"log takes the names of parameters; got {log!r:.60}")
    names = [log] if isinstance(log, str) else list(log)
    for name in names:
        if name not in region.names:
            raise Error(f"log names {name!r:.60}, which is no parameter; there are {list_names(region.names)}")
        if region[name][0] <= 0:
            raise Error(f"a logarithmic axis needs positive values, but the region lets {name} reach 0")
    return Goal(
        coverage, tuple(axis for axis, (n, (low, high)) in enumerate(region.items()) if n in names and low < high)
    )


def partition(
    model: Model,
    property: str | Property,
    region: Region | None = None,
    coverage: Number = 0.95,
    *,
    log: bool | str | Collection[str] | None = None,
    time_limit: float | None = DEFAULT_SECONDS,
    max_depth: int | None = None,
    max_boxes: int | None = None,
    executor: object = None,
    checkpoint: FilePath | None = None,
    checkpoint_seconds: float = DEFAULT_CHECKPOINT_SECONDS,
) -> Partition:
    """Cut a region into boxes until a share `coverage` of it is proved safe, unsafe or invalid.

    The coverage is also reached with the parameters named in `log` on logarithmic axes.
    A limit or Ctrl-C ends the call early, with what is proved so far and the reason in `.stopped`.
    An `executor` or a Dask client shares the boxes. The file `checkpoint` is kept up to date, and resumed if it exists.
    """
    share, budget = read_coverage(coverage), Budget(time_limit, max_depth, max_boxes)
    workers, analysis = Workers(executor), Analysis(model, property, region)
    require_condition(analysis.property)
    record = storage.Record(analysis.property.text, "", Refinement.start(analysis.region), Stop.DONE, [], {})
    return Partition(record, analysis)._refine(
        _read_goal(share, log, analysis.region), budget, workers, checkpoint, checkpoint_seconds
    )
