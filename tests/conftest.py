import pytest


def pytest_addoption(parser):
    parser.addoption("--exports", action="store_true", help="also export models from PyTorch")
    parser.addoption("--deploy", action="store_true", help="also check the files in deploy/")
    parser.addoption("--browser", action="store_true", help="also test the page in Chromium")
    parser.addoption("--release", action="store_true", help="also install the files in dist/")
    parser.addoption("--graphs", type=int, default=300, help="how many random graphs to check")
    parser.addoption("--require-hub", action="store_true", help="fail if downloads do, not skip")


def pytest_ignore_collect(collection_path, config):
    flagged = {"deploy": "deploy", "release": "release", "test_browser.py": "browser"}
    name = collection_path.name
    option = "exports" if name.startswith("test_exports") else flagged.get(name)
    return True if option and not config.getoption(option) else None


pytest.register_assert_rewrite(
    "tests.e2e.support.calls", "tests.e2e.support.company", "tests.e2e.support.load", "tests.soak"
)
