"""The page, in Debian's Chromium."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from ragtime_client import Client
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select

from examples.local_server import LocalServer
from tests.e2e.generation.folders import PAGED, save, save_writer
from tests.e2e.support.calls import post
from tests.e2e.support.load import eventually, metric
from tests.e2e.text import folders

MARKUP = "<b>cat</b>"


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    # The sandbox cannot run as root.
    for flag in (
        "--headless",
        "--no-sandbox",
        "--no-proxy-server",
        "--disable-background-networking",
    ):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def texts_of(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
    return browser.execute_script(script, selector)


def try_texts(browser, model, text):
    eventually(lambda: model in texts_of(browser, "option"))
    Select(browser.find_element(By.ID, "model")).select_by_value(model)
    browser.find_element(By.ID, "texts").clear()
    browser.find_element(By.ID, "texts").send_keys(text)
    browser.find_element(By.CSS_SELECTOR, "#try button").click()
    return eventually(lambda: texts_of(browser, ".result, #error:not(:empty)"))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("embedder", "cosine to the first text 1.0000; 24 values"),
        ("tagger", "cat: PET"),
        ("sentiment", "so-so 0."),
        ("reranker", "score 0."),
    ],
)
def test_the_page_shows_tokens_the_mask_and_the_result(browser, text_server, model, words):
    browser.get(f"http://{text_server.http}/")
    assert words in try_texts(browser, model, "The cat\ndog")[0]
    assert texts_of(browser, "section:first-child bdi")[-3:] == ["The", "cat", "[SEP]"]
    assert [mask[-3:] for mask in texts_of(browser, ".mask")] == ["111", "110"]
    assert texts_of(browser, "#models td:nth-child(3)") == ["READY"] * 5
    loaded = browser.execute_script(
        "return performance.getEntriesByType('resource').map((each) => each.name)"
    )
    assert all(url.startswith(f"http://{text_server.http}/") for url in loaded)
    assert browser.get_log("browser") == []


@pytest.mark.parametrize("method", ["times_input", "integrated"])
def test_the_page_colours_tokens_by_their_scores(browser, text_server, method):
    browser.get(f"http://{text_server.http}/")
    try_texts(browser, "sentiment", "The cat")
    assert texts_of(browser, ".score") == []
    Select(browser.find_element(By.ID, "explain")).select_by_value(method)
    browser.find_element(By.CSS_SELECTOR, "#try button").click()
    shown = eventually(lambda: texts_of(browser, ".score"))
    body = {"model": "sentiment", "texts": ["The cat"], "gradient": {"method": method}}
    (spans,) = post(text_server, "/ragtime/v1/predict", body).json()["attributions"]
    assert shown == [f"{span['score']:.3f}" for span in spans]
    assert spans[0]["label"] in texts_of(browser, ".legend")[0]
    strongest = max(range(len(spans)), key=lambda i: abs(spans[i]["score"]))
    box = browser.find_elements(By.CSS_SELECTOR, ".token")[strongest]
    hue = "255, 130, 0" if spans[strongest]["score"] < 0 else "40, 120, 255"
    assert box.value_of_css_property("background-color") == f"rgba({hue}, 0.7)"
    assert browser.get_log("browser") == []


def test_markup_stays_text_and_a_token_is_asked_for(browser, tmp_path, keys):
    folder = folders.classifier(tmp_path / "labels", [MARKUP, "other"])
    (tmp_path / "broken.onnx").write_text("no model")
    with LocalServer(
        f"{MARKUP}={folder}", tmp_path / "broken.onnx", f"--token-file={keys}/token"
    ) as server:
        browser.get(f"http://{server.http}/")
        eventually(browser.find_element(By.ID, "token").is_displayed)
        browser.find_element(By.ID, "token").send_keys("s3cret\n")
        assert MARKUP in try_texts(browser, MARKUP, MARKUP)[0]
        assert "".join(texts_of(browser, "bdi")[1:-1]) == MARKUP
        assert texts_of(browser, "#models td:nth-child(3)") == ["READY", "UNAVAILABLE"]
        browser.find_element(By.ID, "texts").send_keys(" cat" * 40)
        browser.find_element(By.CSS_SELECTOR, "#try button").click()
        eventually(lambda: f"{MARKUP}: text 0: it has" in texts_of(browser, "#error")[0])
        assert texts_of(browser, "b") == []


def test_the_page_chats_stops_and_shows_errors(browser, tmp_path):
    save(tmp_path / "brief", PAGED["rotary"](), forced_decoder_ids=[[40, 257], [70, 257]])
    save_writer(tmp_path / "writer")

    def say(text):
        browser.find_element(By.ID, "message").send_keys(text + "\n")

    with LocalServer(tmp_path) as server, Client(server.grpc) as client:
        browser.get(f"http://{server.http}/")
        eventually(browser.find_element(By.ID, "message").is_displayed)
        messages = []
        for text in (MARKUP, "Hi"):
            messages.append({"role": "user", "content": text})
            messages.append(
                {"role": "assistant", "content": client.generate("brief", messages).text}
            )
            say(text)
            eventually(
                lambda: texts_of(browser, ".turn") == [each["content"] for each in messages], 10
            )
            eventually(lambda: texts_of(browser, "#stop:disabled"))
        assert texts_of(browser, "b") == []
        say("x" * 400)
        eventually(lambda: "context of 400" in texts_of(browser, "#chat-error")[0])

        Select(browser.find_element(By.ID, "chat-model")).select_by_value("writer")
        say("Go on for ever.")
        eventually(lambda: len("".join(texts_of(browser, ".turn.assistant"))) > 50)
        browser.find_element(By.ID, "stop").click()
        eventually(lambda: metric(server, "ragtime_generations") == 0, timeout=10)
        assert texts_of(browser, "#chat-error") == [""]


def test_a_page_of_another_origin_runs_no_model(browser, text_folder, tmp_path):
    other = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=other.serve_forever, daemon=True).start()
    with other, LocalServer(text_folder / "embedder") as server:
        browser.get(f"http://127.0.0.1:{other.server_port}/")
        options = {"method": "POST", "mode": "no-cors", "body": '{"inputs": "cat"}'}
        script = "return fetch(...arguments).then(() => true)"
        assert browser.execute_script(script, f"http://{server.http}/embed", options)
        assert metric(server, "ragtime_requests_total", outcome="PERMISSION_DENIED") == 1
        assert metric(server, "ragtime_requests_total", outcome="OK") == 0
        other.shutdown()
