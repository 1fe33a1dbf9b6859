"""Who may use the HTTP and HTTPS ports."""

import ssl

import httpx
import openai
import pytest
import yaml

from examples.local_server import LocalServer
from tests.e2e.support.calls import http_get, post, run, tls_flags

EMBED = {"model": "embedder", "input": "cat"}
TOKEN = {"Authorization": "Bearer s3cret"}
PAGE = ["/", "/page.css", "/page.js"]


def context(keys, client=None):
    made = ssl.create_default_context(cafile=keys / "ca.pem")
    if client:
        made.load_cert_chain(keys / f"{client}.pem", keys / f"{client}.key")
    return made


def test_the_token_covers_every_route_but_the_probes_and_the_page(text_folder, keys):
    with LocalServer(text_folder, f"--token-file={keys}/token") as server:
        paths = yaml.safe_load(http_get(server.http, "/openapi.yaml", TOKEN)[1])["paths"]
        routes = [(method, path) for path, methods in paths.items() for method in methods]
        routes += [("post", "/"), ("get", "/openapi.yaml"), *(("get", path) for path in PAGE)]
        with httpx.Client(base_url=f"http://{server.http}") as client:
            codes = {
                (method, path): client.request(method, path.format(model="embedder")).status_code
                for method, path in routes
            }
        probes = ["/health", "/v2/health/live", "/v2/health/ready", "/v2/models/{model}/ready"]
        assert {route: code for route, code in codes.items() if code != 401} == {
            ("get", path): 200 for path in probes + PAGE
        }

        sdk = openai.OpenAI(base_url=f"http://{server.http}/v1", api_key="s3cret")
        assert len(sdk.embeddings.create(**EMBED).data) == 1
        with pytest.raises(openai.AuthenticationError):
            sdk.with_options(api_key="s3creT").embeddings.create(**EMBED)


def test_with_tls_only_the_https_port_infers(text_folder, keys):
    with LocalServer(text_folder, *tls_flags(keys), "--https-port=0", "--allow-load") as server:
        https = server.wait_for(r"HTTPS on (\S+)")[1]
        with httpx.Client(base_url=f"https://{https}", verify=context(keys), timeout=60) as client:
            assert client.get("/").status_code == 200
            many = client.post("/v1/embeddings", json=EMBED | {"input": ["the cat sat"] * 20_000})
            assert len(many.json()["data"]) == 20_000
        for path in ("/v1/embeddings", "/tokenize", "/v2/repository/models/embedder/unload"):
            reply = post(server, path, EMBED)
            assert (reply.status_code, f"port {https.split(':')[1]}" in reply.text) == (403, True)
        assert [
            http_get(server.http, path)[0] for path in ("/", "/v2/models/embedder", "/health")
        ] == [403, 200, 200]
    with LocalServer(text_folder, *tls_flags(keys)) as server:
        assert "start the server with --https-port" in post(server, "/v1/embeddings", EMBED).text
    assert "needs --tls-cert" in run("ragtime-server", text_folder, "--https-port=0").stderr


def test_https_needs_the_certificate_that_grpc_needs(text_folder, keys):
    with LocalServer(
        text_folder, *tls_flags(keys), f"--tls-client-ca={keys}/ca.pem", "--https-port=0"
    ) as server:
        url = f"https://{server.wait_for('HTTPS on (.+)')[1]}/v1/embeddings"
        assert httpx.post(url, json=EMBED, verify=context(keys, "client")).status_code == 200
        for client in (None, "stranger"):
            with pytest.raises(httpx.TransportError):
                httpx.post(url, json=EMBED, verify=context(keys, client))


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("localhost:8000", None, 200),
        ("localhost:8000", "http://localhost:8000", 200),
        ("[::1]:8000", "http://[::1]:8000", 200),
        ("localhost:8000", "http://localhost:3000", 403),
        ("127.0.0.1:8000", "https://other.example", 403),
        ("127.0.0.1:8000", "null", 403),
        # Another site has pointed its own name at this machine.
        ("other.example:8000", "http://other.example:8000", 403),
        ("other.example:8000", None, 403),
        # A proxy may pass its own name on, or not.
        ("ml.example", "https://ml.example", 200),
        ("127.0.0.1:8000", "https://ml.example", 200),
    ],
)
def test_another_origin_cannot_call(text_server, host, origin, status):
    headers = {"Host": host, "Content-Type": "text/plain"} | ({"Origin": origin} if origin else {})
    reply = post(text_server, "/v1/embeddings", EMBED, headers)
    assert (reply.status_code, "access-control-allow-origin" in reply.headers) == (status, False)
    assert http_get(text_server.http, "/v1/models", headers)[0] == status
    assert http_get(text_server.http, "/health", headers)[0] == 200


def test_what_a_user_sends_stays_text_in_the_log(text_folder):
    with LocalServer(text_folder, "--log-level=debug") as server:
        post(server, "/v1/embeddings", EMBED | {"model": "a\nforged \x1b[2J"})
        post(server, "/v1/embeddings", EMBED | {"input": {"b\nforged": 1}, "prompt_name": "c"})
        post(server, "/v1/embeddings", b'{"input": "\nforged')
        server.wait_for("not valid JSON")
    assert "\\nforged" in server.log
    assert "\nforged" not in server.log
    assert "\x1b" not in server.log
