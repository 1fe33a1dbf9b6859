"""Counts the node tests that ONNX Runtime passes, and prints those that it answers otherwise.

python -m tests.e2e.operators.disputed
"""

import onnxruntime

from tests.e2e.operators.node_tests import CASES
from tests.e2e.support.calls import reference


def is_disputed(case):
    try:
        outputs = reference(case.model.SerializeToString()).run(None, case.feed)
    except (
        Exception
    ):  # It lacks the opset, the operator or the type. Its errors have no base class.
        return None
    try:
        for name, theirs in zip(case.expected, outputs, strict=True):
            case.assert_close(name, theirs)
    except AssertionError:
        return True
    return False


if __name__ == "__main__":
    verdicts = {name: is_disputed(case) for name, case in CASES.items()}
    for kind in sorted({case.kind for case in CASES.values()}):
        own = [verdicts[name] for name, case in CASES.items() if case.kind == kind]
        print(f"{kind}: it passes {own.count(False)} of {len(own)}, and disputes {own.count(True)}")
    ran = sum(verdict is not None for verdict in verdicts.values())
    print(f"ONNX Runtime {onnxruntime.__version__} runs {ran} of {len(CASES)}, and disputes:")
    print(*(name for name, verdict in verdicts.items() if verdict), sep="\n")
