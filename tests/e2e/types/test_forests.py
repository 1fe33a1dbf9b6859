"""Random forests with every kind of branch, against a plain walk down each tree."""

import operator

import numpy as np
import pytest
from ragtime_client import Client

from examples.local_server import LocalServer
from tests.e2e.support.calls import complaint
from tests.e2e.support.graphs import Graph

TESTS = {
    "LEQ": operator.le,
    "LT": operator.lt,
    "GTE": operator.ge,
    "GT": operator.gt,
    "EQ": operator.eq,
    "NEQ": operator.ne,
}
AGGREGATES = {"SUM": np.sum, "AVERAGE": np.mean, "MIN": np.min, "MAX": np.max}
VALUES = np.float32([-np.inf, -1, -0.0, 0, 0.5, 2, np.inf])
FEATURES, TARGETS = 3, 2


def grow(random, modes, depth=0):
    """A leaf is an array of weights, and a branch is a tuple."""
    if random.random() < 0.15 + depth / 8:
        return random.normal(size=TARGETS).astype(np.float32)
    test = (
        random.choice(modes),
        int(random.integers(FEATURES)),
        float(random.choice(VALUES)),
        int(random.integers(2)),
    )
    return (*test, grow(random, modes, depth + 1), grow(random, modes, depth + 1))


def walk(node, row):
    while isinstance(node, tuple):
        mode, feature, threshold, nan_is_true, if_true, if_false = node
        passes = TESTS[mode](row[feature], threshold) or (nan_is_true and np.isnan(row[feature]))
        node = if_true if passes else if_false
    return node


def attributes_of(trees):
    nodes, weights = [], []

    def add(tree, node, number):
        if not isinstance(node, tuple):
            nodes.append((tree, number, "LEAF", 0, 0.0, 0, 0, 0))
            weights.extend(
                (tree, number, target, float(weight)) for target, weight in enumerate(node)
            )
            return
        nodes.append(
            (tree, number, f"BRANCH_{node[0]}", *node[1:4], 2 * number + 1, 2 * number + 2)
        )
        for child in (1, 2):
            add(tree, node[3 + child], 2 * number + child)

    for tree, root in enumerate(trees):
        add(tree, root, 0)
    names = (
        "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    )
    names = [f"nodes_{name}" for name in names.split()] + [
        f"target_{name}" for name in "treeids nodeids ids weights".split()
    ]
    columns = [*zip(*nodes, strict=True), *zip(*weights, strict=True)]
    return {name: list(column) for name, column in zip(names, columns, strict=True)}


def save(path, **attributes):
    g = Graph()
    x = g.input("x", "float32", ["batch", FEATURES])
    return g.output(
        "y", g.node("ai.onnx.ml.TreeEnsembleRegressor", x, n_targets=TARGETS, **attributes)
    ).save(path)


@pytest.mark.parametrize("modes", [["LEQ"], ["LT", "GTE", "GT"], [*TESTS]], ids="-".join)
def test_each_row_reaches_the_leaves_of_a_plain_walk(tmp_path, modes):
    random = np.random.default_rng(len(modes))
    forests = {
        name: [grow(random, modes) for _ in range(random.integers(1, 40))] for name in AGGREGATES
    }
    for name, trees in forests.items():
        save(tmp_path / f"{name}.onnx", aggregate_function=name, **attributes_of(trees))
    with LocalServer(tmp_path) as server, Client(server.grpc) as client:
        for name, trees in forests.items():
            for count in (1, 15, 70):
                rows = random.choice([*VALUES, np.nan], (count, FEATURES)).astype(np.float32)
                expected = [
                    AGGREGATES[name]([walk(tree, row) for tree in trees], axis=0) for row in rows
                ]
                np.testing.assert_allclose(
                    client.predict(name, rows)["y"].values, expected, atol=1e-5
                )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("nodes_truenodeids", 0),
        ("nodes_falsenodeids", 9),
        ("nodes_featureids", 3),
        ("nodes_featureids", -1),
        ("target_ids", 2),
    ],
)
def test_a_broken_tree_is_refused(tmp_path, name, value):
    attributes = attributes_of([("LEQ", 0, 0.5, 0, np.ones(TARGETS), np.zeros(TARGETS))])
    attributes[name][0] = value
    assert "TreeEnsembleRegressor node" in complaint(save(tmp_path / "m.onnx", **attributes))
