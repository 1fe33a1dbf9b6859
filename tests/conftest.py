import pytest


def pytest_addoption(parser):
    parser.addoption("--exports", action="store_true", help="also export models from PyTorch")
    parser.addoption("--deploy", action="store_true", help="also check the files in deploy/")
    parser.addoption("--browser", action="store_true", help="also test the page in Chromium")
    parser.addoption("--graphs", type=int, default=300, help="how many random graphs to check")
    parser.addoption("--require-hub", action="store_true", help="fail if downloads do, not skip")


def pytest_ignore_collect(collection_path, config):
    option = (
        "exports"
        if collection_path.name.startswith("test_exports")
        else {"deploy": "deploy", "test_browser.py": "browser"}.get(collection_path.name)
    )
    return True if option and not config.getoption(option) else None


pytest.register_assert_rewrite(
    "tests.e2e.support.calls", "tests.e2e.support.company", "tests.e2e.support.load", "tests.soak"
)
