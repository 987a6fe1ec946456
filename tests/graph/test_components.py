import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from parametric.graph.components import components_of
from parametric.support.arrays import owners, starts_of


def test_random_graphs_agree_with_scipy():
    random = np.random.default_rng(1)
    for _ in range(300):
        size = random.integers(1, 30)
        start = starts_of(random.integers(0, 4, size))
        target = random.integers(0, size, start[-1]).astype(np.int32)
        component, order, offsets = components_of(start, target)
        matrix = csr_array((np.ones(len(target)), (owners(start), target)), (size, size))
        count, expected = connected_components(matrix, connection="strong")
        assert count == len(offsets) - 1 == len(set(zip(component, expected, strict=True)))
        assert (component[target] <= component[owners(start)]).all()
        assert sorted(order) == list(range(size))
        assert (component[order] == owners(offsets)).all()


def test_a_million_states_deep():
    size = 10**6
    start, target = np.arange(size + 1, dtype=np.int32), np.arange(1, size + 1, dtype=np.int32)
    assert len(components_of(start, np.minimum(target, size - 1)).start) == size + 1
    assert (components_of(start, target % size).order == np.arange(size)[::-1]).all()
