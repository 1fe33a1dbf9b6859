"""Which opsets load, against the history of the schemas in the onnx package."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import defs

from tests.e2e.support.calls import complaint, planned_operators, run
from tests.e2e.support.graphs import Graph

NEWEST = defs.onnx_opset_version()
# The versions that have been compared with what Ragtime computes. Those in brackets are refused.
HISTORY = (Path(__file__).parent / "operator_versions.txt").read_text()
VERSIONS = {op: versions for op, *versions in map(str.split, HISTORY.splitlines())}
OLD_MEANINGS = [
    (op, int(version.strip("[]")))
    for op, versions in VERSIONS.items()
    for version in versions
    if version.startswith("[")
]


def one_node(op, opset):
    g = Graph(opset)
    return g.output("y", g.node(op, g.input("x", "float32", [2])))


def test_every_version_of_every_operator_has_been_compared():
    """When a new onnx fails this, compare the new versions with the code, and then list them."""
    served = set(re.findall(r"(?<![.\w])\w+", run("ragtime-server", "--operators").stdout))
    history = {}
    for schema in defs.get_all_schemas_with_history():
        if schema.domain == "" and schema.name in served | {"Constant"}:
            history.setdefault(schema.name, set()).add(schema.since_version)
    listed = {op: {int(each.strip("[]")) for each in versions} for op, versions in VERSIONS.items()}
    assert listed == history


def test_the_newest_opset_loads_and_the_next_does_not(tmp_path):
    assert planned_operators(one_node("Neg", NEWEST).save(tmp_path / "m.onnx")) == {"Neg": 1}
    for opset in (NEWEST + 1, 99):
        message = complaint(one_node("Neg", opset).save(tmp_path / "m.onnx"))
        assert "Neg node" in message
        assert f"opset {opset} of ai.onnx, but the newest that Ragtime knows is {NEWEST}" in message


@pytest.mark.parametrize(("op", "opset"), OLD_MEANINGS)
def test_an_old_meaning_is_refused(tmp_path, op, opset):
    oldest = next(version for version in VERSIONS[op] if version.isdigit())
    message = complaint(one_node(op, opset).save(tmp_path / "m.onnx"))
    assert f"{op} node" in message
    assert (
        f"it uses opset {opset}, but this operator is supported from opset {oldest} on" in message
    )


def test_an_old_batch_norm_must_say_that_it_does_not_train(tmp_path):
    def save(**attributes):
        g = Graph(6)
        x, ones = g.input("x", "float32", ["n", 2]), np.ones(2, "f")
        y = g.BatchNormalization(x, ones, ones, ones, ones, **attributes)
        return g.output("y", y).save(tmp_path / "m.onnx")

    assert planned_operators(save(is_test=1))
    assert "only for inference" in complaint(save())


@pytest.mark.parametrize(
    ("domain", "op", "inputs", "newest"),
    [
        ("com.microsoft", "Gelu", 1, 1),
        ("ai.ragtime", "BinaryConvolve", 2, 1),
        ("qonnx.custom_op.general", "BipolarQuant", 2, 2),
        ("finn.custom_op.general", "BipolarQuant", 2, 1),
        ("onnx.brevitas", "BipolarQuant", 2, 1),
    ],
)
@pytest.mark.parametrize("in_branch", [False, True])
def test_other_domains_have_a_newest_opset_too(tmp_path, domain, op, inputs, newest, in_branch):
    g = Graph()
    x = g.input("x", "float32", ["n", 1, 3])

    def node(s):
        return [s.node(op, *[x, np.ones((1, 1, 1), "f")][:inputs], domain=domain)]

    if in_branch:
        branches = {name: g.subgraph({}, node) for name in ("then_branch", "else_branch")}
        g.output("y", g.If(g.input("condition", "bool", []), **branches))
    else:
        g.output("y", *node(g))

    def save(version):
        opsets = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid(domain, version)]
        onnx.save(onnx.helper.make_model(g.proto, opset_imports=opsets), tmp_path / "m.onnx")
        return tmp_path / "m.onnx"

    assert planned_operators(save(newest))
    assert f"{newest + 1} of {domain}, but the" in complaint(save(newest + 1))


def test_a_new_opset_of_a_domain_that_no_node_uses_does_no_harm(tmp_path):
    model = one_node("Neg", 21).model()
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 99))
    onnx.save(model, tmp_path / "m.onnx")
    assert planned_operators(tmp_path / "m.onnx") == {"Neg": 1}
