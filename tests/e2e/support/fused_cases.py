"""Nodes that ONNX's node tests leave out: com.microsoft's, and Einsum at large."""

from itertools import product

import numpy as np

from tests.e2e.support.case import Case, values

EQUATIONS = {
    "bhqd,bhkd->bhqk": [(2, 3, 4, 5), (2, 3, 6, 5)],
    "ij,jk,kl": [(2, 3), (3, 4), (4, 5)],
    "...ij,...j->...i": [(2, 1, 3, 4), (2, 5, 4)],
    "abcd,dbe->eca": [(2, 3, 4, 5), (5, 3, 6)],
    "i,j->ji": [(3,), (4,)],
    "iij,jk->k": [(3, 3, 2), (2, 4)],
    "Ba,a->B": [(2, 3), (3,)],
    "ij,ij->": [(2, 3), (2, 3)],
}


def einsum():
    for equation, shapes in EQUATIONS.items():
        yield Case("Einsum", *(values(*shape) / 2 for shape in shapes), equation=equation)


def transformers():
    x, skip, scale, shift, bias = values(2, 5, 8), values(2, 5, 8), values(8), values(8), values(8)
    yield Case("com.microsoft.Gelu", x)
    yield Case("com.microsoft.BiasGelu", x, bias)
    yield Case("com.microsoft.FastGelu", x, bias)
    yield Case("com.microsoft.QuickGelu", x)
    yield Case("com.microsoft.SkipLayerNormalization", x, skip, scale, shift, bias, epsilon=1e-5)
    yield Case("com.microsoft.SkipSimplifiedLayerNormalization", x, skip, scale, epsilon=1e-5)
    for a, b in product([0, 1], [0, 1]):
        yield Case(
            "com.microsoft.FusedMatMul",
            values(2, 3, 3),
            values(2, 3, 3),
            alpha=0.5,
            transA=a,
            transB=b,
        )
    yield Case("com.microsoft.FusedMatMul", values(3, 2, 4), values(2, 4, 5), transBatchA=1)

    ids, flags = np.int32([[1, 6, 2, 0, 0], [3, 3, 4, 5, 0]]), np.int32([[1, 1, 1, 0, 0], [1] * 5])
    tables = values(7, 8), values(9, 8), values(2, 8)
    yield Case(
        "com.microsoft.EmbedLayerNormalization", ids, flags, *tables, scale, shift, flags, outputs=2
    )
    weights, biases, relative = values(8, 24) / 8, values(24) / 2, values(1, 2, 5, 5)
    for keys, causal in product([None, flags, np.int32([3, 5])], [0, 1]):
        options = {"num_heads": 2, "unidirectional": causal}
        yield Case("com.microsoft.Attention", x, weights, biases, keys, None, relative, **options)
        yield Case(
            "com.microsoft.MultiHeadAttention",
            x / 2,
            skip / 2,
            x,
            biases,
            keys,
            relative,
            **options,
        )
    yield Case(
        "com.microsoft.Attention",
        x,
        weights,
        biases,
        num_heads=2,
        qkv_hidden_sizes=[6, 6, 12],
        scale=0.3,
    )


CASES = [*einsum(), *transformers()]
