"""Random LSTM, GRU and RNN nodes, and a naive reference for them."""

from dataclasses import dataclass, replace

import numpy as np

from tests.e2e.support.graphs import Graph

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
DEFAULTS = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
# How many of alpha and beta each takes, and the function.
ACTIVATIONS = {
    "Relu": (0, lambda x: np.maximum(x, 0)),
    "Tanh": (0, np.tanh),
    "Sigmoid": (0, lambda x: 1 / (1 + np.exp(-x))),
    "Softsign": (0, lambda x: x / (1 + abs(x))),
    "Softplus": (0, lambda x: np.logaddexp(x, 0)),
    "LeakyRelu": (1, lambda x, a: np.where(x < 0, a * x, x)),
    "ThresholdedRelu": (1, lambda x, a: np.where(x < a, 0, x)),
    "Elu": (1, lambda x, a: np.where(x < 0, a * np.expm1(x), x)),
    "Affine": (2, lambda x, a, b: a * x + b),
    "ScaledTanh": (2, lambda x, a, b: a * np.tanh(b * x)),
    "HardSigmoid": (2, lambda x, a, b: np.clip(a * x + b, 0, 1)),
}
INPUTS = ["X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"]


@dataclass
class Case:
    op: str
    attributes: dict
    weights: dict
    given: list
    """The inputs that come with a request. Those among the weights are then not constants."""
    dtype: str = "float32"

    @property
    def outputs(self):
        return 3 if self.op == "LSTM" else 2

    def variant(self, dtype, layout):
        return replace(self, dtype=dtype, attributes=self.attributes | {"layout": layout})

    def feed(self, random, steps, batch):
        """With the batch after the steps, whatever the layout."""
        directions, _, features = self.weights["W"].shape
        state = (directions, batch, self.attributes["hidden_size"])
        feed = self.weights | {
            "X": random.normal(size=(steps, batch, features)).astype(np.float32),
            "sequence_lens": random.integers(0, steps + 1, batch).astype(np.int32),
            "initial_h": random.uniform(-1, 1, state).astype(np.float32),
            "initial_c": random.uniform(-1, 1, state).astype(np.float32),
        }
        return {name: feed[name] for name in self.given}

    def convert(self, feed):
        """To this case's type and layout."""
        swapped = {"X", "initial_h", "initial_c"} if self.attributes.get("layout") else set()
        typed = {k: x if k == "sequence_lens" else x.astype(self.dtype) for k, x in feed.items()}
        return {k: x.swapaxes(0, 1).copy() if k in swapped else x for k, x in typed.items()}

    def graph(self):
        g = Graph()
        inputs = self.convert(self.weights)
        for name, x in self.convert(self.feed(g.random, 1, 1)).items():
            inputs[name] = g.input(name, x.dtype, [None] * x.ndim)
        listed = map(inputs.get, INPUTS[: 8 if self.op == "LSTM" else 6])
        for index, y in enumerate(
            g.node(self.op, *listed, outputs=self.outputs, **self.attributes)
        ):
            g.output(f"y{index}", y)
        return g


def random_case(seed):
    random = np.random.default_rng(seed)

    def coin(chance=0.5):
        return bool(random.random() < chance)

    op = list(GATES)[seed % 3]
    direction = str(random.choice(["forward", "reverse", "bidirectional"]))
    directions = 2 if direction == "bidirectional" else 1
    features, units = int(random.integers(1, 20)), int(random.choice([1, 5, 16, 23, 70]))
    attributes = {"direction": direction, "hidden_size": units}
    rows = GATES[op] * units
    shapes = {"W": (rows, features), "R": (rows, units)}
    if coin(0.8):
        shapes["B"] = (2 * rows,)
    if op == "LSTM" and coin():
        shapes["P"] = (3 * units,)
    if op != "RNN":
        attributes["input_forget" if op == "LSTM" else "linear_before_reset"] = int(coin())
    if coin(0.4):
        attributes["clip"] = 0.75
    if coin(0.4):
        names = random.choice(list(ACTIVATIONS), directions * len(DEFAULTS[op])).tolist()
        if op != "RNN":  # Gates that can exceed 1 would let the state grow without bound.
            names[:: len(DEFAULTS[op])] = random.choice(
                ["HardSigmoid", "Sigmoid"], directions
            ).tolist()
        attributes["activations"] = names
        for key, least in {"activation_alpha": 1, "activation_beta": 2}.items():
            # ONNX Runtime's RNN goes by the direction, where ONNX says to take them in order.
            count = (
                directions if op == "RNN" else sum(ACTIVATIONS[name][0] >= least for name in names)
            )
            if count:
                attributes[key] = (
                    [0.375] * count if op == "RNN" else (random.integers(2, 7, count) / 8).tolist()
                )
    elif op == "RNN" and coin():
        attributes["activations"] = ["Relu"] * directions

    weights = {
        name: (random.uniform(-0.5, 0.5, (directions, *shape)) / units**0.5).astype(np.float32)
        for name, shape in shapes.items()
    }
    optional = INPUTS[4 : 7 if op == "LSTM" else 6]
    given = ["X", *(name for name in optional if coin(0.6)), *(weights if coin(0.15) else ())]
    return Case(op, attributes, weights, given)


def functions_of(case):
    directions = len(case.weights["W"])
    alphas, betas = (iter(case.attributes.get(f"activation_{k}", [])) for k in ("alpha", "beta"))
    functions = []
    for name in case.attributes.get("activations", DEFAULTS[case.op] * directions):
        count, function = ACTIVATIONS[name]
        parameters = [next(values) for values in (alphas, betas)[:count]]
        functions.append(
            lambda x, function=function, parameters=parameters: function(x, *parameters)
        )
    return np.reshape(functions, (directions, -1))


def naive_step(case, functions, weights, x, h, c):
    def clipped(value):
        limit = case.attributes.get("clip", np.inf)
        return np.clip(value, -limit, limit)

    gates = GATES[case.op]
    biases = np.split(weights.get("B", np.zeros(2 * gates * len(h))), 2)
    a = np.split(weights["W"] @ x + biases[0], gates)
    b = np.split(weights["R"] @ h + biases[1], gates)
    f, *rest = functions
    if case.op == "RNN":
        return f(clipped(a[0] + b[0])), c
    if case.op == "GRU":
        keep, reset = f(clipped(a[0] + b[0])), f(clipped(a[1] + b[1]))
        late = np.split(weights["R"] @ (reset * h) + biases[1], gates)[2]
        recurrent = reset * b[2] if case.attributes["linear_before_reset"] else late
        return (1 - keep) * rest[0](clipped(a[2] + recurrent)) + keep * h, c
    peep = np.split(weights.get("P", np.zeros(3 * len(h))), 3)
    enter = f(clipped(a[0] + b[0] + peep[0] * c))
    stay = 1 - enter if case.attributes["input_forget"] else f(clipped(a[2] + b[2] + peep[2] * c))
    c = stay * c + enter * rest[0](clipped(a[3] + b[3]))
    return f(clipped(a[1] + b[1] + peep[1] * c)) * rest[1](c), c


def naive(case, feed):
    """In FP64, a sequence and a step at a time. It takes layout 0, and returns the case's."""
    steps, batch, _ = feed["X"].shape
    directions, units = len(case.weights["W"]), case.attributes["hidden_size"]
    y = np.zeros((steps, directions, batch, units))
    final = np.zeros((2, directions, batch, units))
    for direction, functions in enumerate(functions_of(case)):
        weights = {name: each[direction].astype(float) for name, each in case.weights.items()}
        backwards = direction == 1 or case.attributes["direction"] == "reverse"
        for n, length in enumerate(feed.get("sequence_lens", [steps] * batch)):
            h, c = (
                feed.get(f"initial_{k}", 0 * final[0])[direction, n].astype(float) for k in "hc"
            )
            for t in reversed(range(length)) if backwards else range(length):
                h, c = naive_step(case, functions, weights, feed["X"][t, n], h, c)
                y[t, direction, n], final[:, direction, n] = h, (h, c)
    if case.attributes.get("layout"):
        y, final = y.transpose(2, 0, 1, 3), final.swapaxes(1, 2)
    return [each.astype(case.dtype) for each in (y, *final)][: case.outputs]
