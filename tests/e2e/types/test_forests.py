"""Random forests with every kind of branch, against a plain walk down each tree."""

import operator

import numpy as np
import pytest
from onnx.numpy_helper import from_array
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
AGGREGATES = {"SUM": np.sum, "AVERAGE": np.sum, "MIN": np.min, "MAX": np.max}
VALUES = np.float32([-np.inf, -1, -1e-45, -0.0, 0, 1e-45, 0.5, 2, np.inf, np.nan])
FEATURES, TARGETS = 3, 2


def grow(random, modes, depth=0):
    """A leaf has a weight for some of the targets, and a branch is a tuple."""
    if random.random() < 0.15 + depth / 8:
        return {target: random.normal() for target in range(TARGETS) if random.random() < 0.6}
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


def scores_of(trees, aggregate, row):
    leaves = [walk(tree, row) for tree in trees]
    weights = [[leaf[target] for leaf in leaves if target in leaf] for target in range(TARGETS)]
    return [
        AGGREGATES[aggregate](each or [0]) / (len(trees) if aggregate == "AVERAGE" else 1)
        for each in weights
    ]


def attributes_of(trees):
    nodes, weights = [], []

    def add(tree, node, number):
        if not isinstance(node, tuple):
            nodes.append((tree, number, "LEAF", 0, 0.0, 0, 0, 0))
            weights.extend((tree, number, *weight) for weight in node.items())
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


def save(path, op="TreeEnsembleRegressor", dtype="float32", features=FEATURES, **attributes):
    g = Graph()
    x = g.input("x", dtype, ["batch", features])
    return g.output("y", g.node(f"ai.onnx.ml.{op}", x, **{"n_targets": TARGETS} | attributes)).save(
        path
    )


@pytest.mark.parametrize("modes", [["LEQ"], ["LT", "GTE", "GT"], [*TESTS]], ids="-".join)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_row_reaches_the_leaves_of_a_plain_walk(tmp_path, modes, dtype):
    random = np.random.default_rng(len(modes))
    forests = {
        name: [grow(random, modes) for _ in range(random.integers(3, 40))] for name in AGGREGATES
    }
    for name, trees in forests.items():
        save(
            tmp_path / f"{name}.onnx", dtype=dtype, aggregate_function=name, **attributes_of(trees)
        )
    with LocalServer(tmp_path) as server, Client(server.grpc) as client:
        for name, trees in forests.items():
            for count in (1, 15, 600):
                rows = random.choice(VALUES, (count, FEATURES)).astype(dtype)
                expected = [scores_of(trees, name, row) for row in rows]
                np.testing.assert_allclose(
                    client.predict(name, rows)["y"].values, expected, atol=1e-5
                )


def predict(path, rows):
    with LocalServer(f"m={path}") as server, Client(server.grpc) as client:
        return client.predict("m", rows)["y"].values


def test_a_forest_whose_links_need_more_than_32_bits(tmp_path):
    features = 40_000
    random = np.random.default_rng(0)
    trees = [
        ("LEQ", i, 0.5, i % 2, {0: random.normal()}, {1: random.normal()}) for i in range(features)
    ]
    rows = random.choice(VALUES, (3, features))
    path = save(tmp_path / "m.onnx", features=features, **attributes_of(trees))
    np.testing.assert_allclose(
        predict(path, rows), [scores_of(trees, "SUM", row) for row in rows], atol=1e-3
    )


def test_a_threshold_between_two_floats_is_not_rounded(tmp_path):
    trees = [(mode, 0, 0.1, 0, {0: 2.0**i}, {}) for i, mode in enumerate(TESTS)]
    attributes = attributes_of(trees)
    attributes["nodes_values_as_tensor"] = from_array(np.float64(attributes.pop("nodes_values")))
    rows = np.float32(
        [[np.nextafter(np.float32(0.1), -1, dtype=np.float32)] * FEATURES, [0.1] * FEATURES]
    )
    expected = [scores_of(trees, "SUM", row) for row in np.float64(rows)]
    np.testing.assert_equal(predict(save(tmp_path / "m.onnx", **attributes), rows), expected)


def test_a_branch_finds_the_members_of_its_set(tmp_path):
    random = np.random.default_rng(0)
    count = 60
    sets = [random.choice(VALUES[:-1], i // 4) for i in range(count)]
    nan_is_member = [i % 2 for i in range(count)]
    places = list(range(count))
    path = save(
        tmp_path / "m.onnx",
        op="TreeEnsemble",
        n_targets=count,
        tree_roots=places,
        nodes_modes=from_array(np.full(count, 6, np.uint8)),
        nodes_featureids=[0] * count,
        nodes_splits=from_array(np.zeros(count, np.float32)),
        nodes_missing_value_tracks_true=nan_is_member,
        nodes_truenodeids=places,
        nodes_falsenodeids=[count] * count,
        nodes_trueleafs=[1] * count,
        nodes_falseleafs=[1] * count,
        membership_values=from_array(np.float32([x for each in sets for x in [*each, np.nan]])),
        leaf_targetids=[*places, 0],
        leaf_weights=from_array(np.float32([1] * count + [0])),
    )
    expected = [nan_is_member if np.isnan(x) else [x in each for each in sets] for x in VALUES]
    np.testing.assert_equal(predict(path, np.stack([VALUES] * FEATURES, axis=1)), expected)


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
    attributes = attributes_of([("LEQ", 0, 0.5, 0, {0: 1.0}, {1: 1.0})])
    attributes[name][0] = value
    assert "TreeEnsembleRegressor node" in complaint(save(tmp_path / "m.onnx", **attributes))
