import pytest


def pytest_addoption(parser):
    parser.addoption("--exports", action="store_true", help="also export models from PyTorch")
    parser.addoption("--require-hub", action="store_true", help="fail if downloads do, not skip")


def pytest_ignore_collect(collection_path, config):
    if collection_path.name == "test_exports.py" and not config.getoption("exports"):
        return True
    return None


pytest.register_assert_rewrite("tests.e2e.calls")
