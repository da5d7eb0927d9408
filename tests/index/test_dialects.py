"""TLS, credentials and the k-NN dialects, against a fake server."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import trustme

from citewell import CitewellError
from citewell.core.errors import UnavailableError
from citewell.core.records import ModelStamp
from citewell.index.cluster.client import ClusterClient
from citewell.index.cluster.index import ClusterIndex
from citewell.index.cluster.vectors import DIALECTS_BY_FIELD_TYPE

pytestmark = pytest.mark.integration

VALID_AUTHORIZATIONS = ("Basic Y2l0ZXdlbGw6cEBzcw==", "ApiKey abc")  # citewell:p@ss


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200 if self.headers["Authorization"] in VALID_AUTHORIZATIONS else 401)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.responses.get(self.path.partition("?")[0], {})).encode())

    do_PUT = do_POST = do_GET

    def log_message(self, *_):
        """Write no access log."""


@pytest.fixture
def server(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as fake_server:
        fake_server.socket = context.wrap_socket(fake_server.socket, server_side=True)
        fake_server.host, fake_server.responses, fake_server.ca_file = (
            f"127.0.0.1:{fake_server.server_port}",
            {},
            tmp_path / "ca.pem",
        )
        authority.cert_pem.write_to_path(fake_server.ca_file)
        fake_server.client = ClusterClient(f"https://{fake_server.host}", "abc", fake_server.ca_file)
        threading.Thread(target=fake_server.serve_forever, args=(0.02,), daemon=True).start()
        yield fake_server
        fake_server.shutdown()


def test_the_certificate_and_the_credentials_are_checked(server):
    assert ClusterClient(f"https://citewell:p%40ss@{server.host}/", None, server.ca_file).get_resource("") == {}
    for ca_file, cause in [(None, "certificate verify failed"), (server.ca_file, "refused the credentials")]:
        with pytest.raises(UnavailableError, match=cause) as raised:
            ClusterClient(f"https://citewell:hunter2@{server.host}", None, ca_file).get_resource("")
        assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("url", ["localhost:9200", "ftp://host", "https://user:hunter2@host:port"])
def test_an_invalid_url_is_not_echoed(url):
    with pytest.raises(CitewellError, match=r"^index_url must be like https://user:password@host:9200$"):
        ClusterClient(url, None, None)


def test_a_partial_result_is_an_error(server):
    server.responses["/rules/_search"] = {"_shards": {"failed": 1}, "hits": {"hits": []}}
    with pytest.raises(UnavailableError, match="only some of its shards"):
        server.client.search_index("rules", {})


@pytest.mark.parametrize(
    ("version", "plugins", "field", "setting"),
    [
        ({"number": "8.11.0"}, [], "dense_vector", {}),
        ({"number": "9.2.0"}, [], "dense_vector", {"mapping.exclude_source_vectors": False}),
        ({"number": "2.19.0", "distribution": "opensearch"}, ["opensearch-knn"], "knn_vector", {"knn": True}),
        ({"number": "3.5.0", "distribution": "opensearch"}, ["analysis-nori"], "binary", {}),
    ],
)
def test_the_vector_mapping_follows_the_server(server, version, plugins, field, setting):
    server.responses = {"/": {"version": version}, "/_cat/plugins": [{"component": plugin} for plugin in plugins]}
    ClusterIndex(server.client, "rules").create_generation(
        "first", ModelStamp(name="model", fingerprint="print", dimension=3)
    )
    request_body = json.loads(server.request_body)
    assert request_body["mappings"]["_meta"] == {"model": "model", "fingerprint": "print", "dimension": 3}
    assert request_body["mappings"]["properties"]["vector"]["type"] == field
    assert request_body["settings"]["index"].items() >= setting.items()


def test_the_scope_filter_is_inside_the_knn_query():
    direction, scope_filter = np.array([0.5, -1], np.float32), {"terms": {"segment": ["open"]}}
    assert (
        DIALECTS_BY_FIELD_TYPE["dense_vector"].build_query(direction, scope_filter, 5)["knn"]["filter"] == scope_filter
    )
    assert (
        DIALECTS_BY_FIELD_TYPE["knn_vector"].build_query(direction, scope_filter, 5)["query"]["knn"]["vector"]["filter"]
        == scope_filter
    )
