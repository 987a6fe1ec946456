"""What one step assigns, in terms of the state before it. Assignments run in the order of their indices."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from parametric.errors import Error, Position
from parametric.language.jani import arrays
from parametric.language.jani.document import Item
from parametric.language.jani.expressions import Environment, convert
from parametric.language.operators import build, first_match, require_plain
from parametric.language.syntax import FALSE, TRUE, Assignment, Branch, Expression, Fault, Op, Type, Variable
from parametric.language.traversal import conjunction, disjunction


@dataclass(frozen=True)
class Targets:
    """What an automaton can assign to. `state` holds the state variables by key, and other keys are transient."""

    owner: str
    environment: Environment
    variables: Mapping[str, arrays.Keys]
    state: Mapping[str, Variable]
    local: Collection[str]

    def slot(self, key: str) -> tuple[str | None, str]:
        return self.owner if arrays.variable_of(key) in self.local else None, key


@dataclass(frozen=True)
class Destination:
    targets: Targets
    weight: Expression
    moves: tuple[Assignment, ...]  # To the next location.
    entries: Sequence[Item]

    @cached_property
    def levels(self) -> dict[int, list[Item]]:
        levels: dict[int, list[Item]] = {}
        for entry in self.entries:
            level = index.value if (index := entry.get("index")) else 0
            if not isinstance(level, int):
                raise entry["index"].error("expected a whole number")
            levels.setdefault(level, []).append(entry)
        return levels


class Accesses(NamedTuple):
    """The first level at which some destinations write each global variable, and the last at which they mention it."""

    written: dict[str, int]
    state: set[str]  # Those written that are not transient.
    mentioned: dict[str, int]

    @classmethod
    def of(cls, destinations: Sequence[Destination]) -> "Accesses":
        found = cls({}, set(), {})
        for destination in destinations:
            targets = destination.targets
            for level, entries in destination.levels.items():
                for entry in entries:
                    if (name := _reference(entry["ref"])[0].text()) not in targets.local:
                        found.written[name] = min(level, found.written.get(name, level))
                    for word in targets.environment.mentions(entry).difference(targets.local):
                        found.mentioned[word] = max(level, found.mentioned.get(word, level))
        found.state.update(found.written.keys() & map(arrays.variable_of, destinations[0].targets.state))
        return found

    def meets(self, other: "Accesses") -> bool:
        """Whether the assignments of one cannot be worked out without those of the other."""
        return bool(self.state & other.state) or self._precedes(other) or other._precedes(self)

    def _precedes(self, other: "Accesses") -> bool:
        return any(other.mentioned.get(name, level) > level for name, level in self.written.items())


class _Write(NamedTuple):
    targets: Targets
    condition: Expression
    value: Expression
    position: Position


def assigned(
    entry: Item, variables: Mapping[str, arrays.Keys], environment: Environment, what: str = "variable"
) -> Iterator[tuple[str, Expression, Expression]]:
    """For a "ref" and a "value": each key that may be set, the condition for that, and the value."""
    variable, indices = _reference(entry["ref"])
    keys, value = variables[variable.one_of(variables, what)], environment.data(entry["value"])
    for key, condition, scalar in arrays.writes(keys, list(map(environment.index, indices)), value, entry.position):
        yield key, condition, convert(scalar, environment.scalar(key).type, f"the value of '{key}'", entry.position)


def step(destinations: Sequence[Destination], position: Position) -> tuple[Branch, dict[str, Expression]]:
    """The branch that takes these destinations together, and the values it gives to global transient variables."""
    store: dict[tuple[str | None, str], _Write] = {}
    for level in sorted({level for destination in destinations for level in destination.levels}):
        pending: dict[tuple[str | None, str], list[_Write]] = {}
        for destination in destinations:
            targets, entries = destination.targets, destination.levels.get(level, [])
            seen = {slot[1]: write.value for slot, write in store.items() if targets.slot(slot[1]) == slot}
            environment = targets.environment.with_names(seen) if seen and entries else targets.environment
            for entry in entries:
                for key, condition, value in assigned(entry, targets.variables, environment):
                    pending.setdefault(targets.slot(key), []).append(_Write(targets, condition, value, entry.position))
        for slot, writes in pending.items():
            before = store[slot].value if slot in store else writes[0].targets.environment.scalar(slot[1])
            store[slot] = writes[-1]._replace(value=_combined(slot[1], writes, before))
    assignments, transient = [move for destination in destinations for move in destination.moves], {}
    for (owner, key), (targets, _, value, place) in store.items():
        if variable := targets.state.get(key):
            value = require_plain(value, variable.type, f"the value of '{key}'", place)
            assignments.append(Assignment(variable.name, value, place))
        elif owner is None:
            transient[key] = value
    weights = [destination.weight for destination in destinations]
    weight = weights[0] if len(weights) == 1 else build(Op.MULTIPLY, weights, position)
    return Branch(weight, tuple(assignments)), transient


def _combined(key: str, writes: Sequence[_Write], before: Expression) -> Expression:
    """Writes at one level must agree, except that what several automata add to a transient number is summed."""
    value, taken = before, disjunction()
    for number, (targets, condition, new, position) in enumerate(writes):
        cases = [(condition, new)]
        if (both := conjunction(taken, condition)) is not FALSE:
            earlier = [write for write in writes[:number] if write.targets is targets]
            if condition is TRUE and any(write.condition is TRUE for write in earlier) and key in targets.variables:
                raise Error(f"'{key}' is assigned twice", position)
            if earlier or key in targets.state or new.type is Type.BOOL:
                clash = Fault(new.type, f"'{key}' is assigned two values at once", position=position)
                joint = build(Op.IF, (build(Op.EQUAL, (value, new), position), new, clash), position)
            else:
                joint = build(Op.ADD, (value, new, build(Op.NEGATE, (before,), position)), position)
            cases.insert(0, (both, joint))
        value, taken = first_match(cases, value, position), disjunction(taken, condition)
    return value


def _reference(item: Item) -> tuple[Item, list[Item]]:
    """The variable that is assigned to, and the indices after it."""
    indices: list[Item] = []
    while item.op == "aa":
        indices.insert(0, item["index"])
        item = item["exp"]
    if not isinstance(item.value, str):
        raise item.unsupported("assignments to parts of datatypes are")
    return item, indices
