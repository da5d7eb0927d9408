"""A plain HTTP client, because neither Elasticsearch's nor OpenSearch's own client supports both servers."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import urllib3
from pydantic_core import to_json

from citewell.core.errors import CitewellError, UnavailableError
from citewell.core.messages import Message

type Json = dict[str, Any]

QUERY_TIMEOUT = urllib3.Timeout(connect=2, read=10)
BULK_TIMEOUT = urllib3.Timeout(connect=5, read=300)
BULK_BATCH_BYTES = 8 * 2**20
SCAN_PAGE_SIZE = 1000
MAX_REASON_CHARS = 300
# A connection that the server closed while idle fails once. Every request here is safe to retry.
_RETRY = urllib3.Retry(1, allowed_methods=None, redirect=False, raise_on_redirect=False)


class ClusterClient:
    def __init__(self, url: str, api_key: str | None, ca_file: Path | None) -> None:
        try:
            parsed = urllib3.util.parse_url(url)
        except ValueError:
            parsed = urllib3.util.Url()  # the parser's error would reveal the password
        if parsed.scheme not in ("http", "https") or not parsed.host:
            raise CitewellError("index_url must be like https://user:password@host:9200")
        self._address = parsed._replace(auth=None, query=None, fragment=None).url.rstrip("/")
        user_password = unquote(parsed.auth) if parsed.auth else None
        self._headers = urllib3.make_headers(basic_auth=user_password, basic_auth_encoding="utf-8")
        if api_key:
            self._headers["authorization"] = f"ApiKey {api_key}"
        self._pool = urllib3.PoolManager(maxsize=32, ca_certs=ca_file and str(ca_file), retries=_RETRY)

    def get_resource(self, path: str) -> Any:
        """Return None for HTTP 404."""
        return self._send_request("GET", path, None, QUERY_TIMEOUT, allow_missing=True)

    def modify_resource(self, method: str, path: str, body: Json | None = None) -> Any:
        reply = self._send_request(
            method, path, to_json(body) if body else None, BULK_TIMEOUT, allow_missing=method == "DELETE"
        )
        return self._require_complete(reply or {})

    def get_documents(self, index: str, ids: list[str]) -> dict[str, Json]:
        documents = self._send_request("POST", f"{index}/_mget", to_json({"ids": ids}), BULK_TIMEOUT)["docs"]
        for document in documents:
            if "error" in document and not _is_missing_index(document["error"]):
                raise self._create_error(_extract_reason(document["error"]))
        return {document["_id"]: document["_source"] for document in documents if document.get("found")}

    def search_index(self, index: str, body: Json) -> Json:
        return self._require_complete(
            self._send_request("POST", f"{index}/_search", to_json(body | {"track_total_hits": False}), QUERY_TIMEOUT)
        )

    def scan_index(self, index: str, body: Json) -> Iterator[Json]:
        """Yield every hit, beyond the 10,000 that offset paging allows. `body` must specify a total sort order."""
        cursor: Json = {}
        while hits := self.search_index(index, body | cursor | {"size": SCAN_PAGE_SIZE})["hits"]["hits"]:
            yield from hits
            cursor = {"search_after": hits[-1]["sort"]}

    def write_documents(self, index: str, documents: Iterable[tuple[str, Json]]) -> None:
        batch = bytearray()
        for document_id, document in documents:
            batch += b"%s\n%s\n" % (to_json({"index": {"_id": document_id}}), to_json(document))
            if len(batch) >= BULK_BATCH_BYTES:
                self._flush_batch(index, batch)
        if batch:
            self._flush_batch(index, batch)

    def _flush_batch(self, index: str, batch: bytearray) -> None:
        path = f"{index}/_bulk?filter_path=items.*.error"
        reply = self._send_request("POST", path, bytes(batch), BULK_TIMEOUT, content_type="application/x-ndjson")
        if failures := reply.get("items"):  # the status is 200 even if items failed
            raise self._create_error(
                f"{len(failures)} documents were not stored: {_extract_reason(failures[0]['index']['error'])}"
            )
        batch.clear()

    def _send_request(
        self,
        method: str,
        path: str,
        body: bytes | None,
        timeout: urllib3.Timeout,
        *,
        content_type: str = "application/json",
        allow_missing: bool = False,
    ) -> Any:
        headers = self._headers | {"content-type": content_type}
        try:
            response = self._pool.urlopen(
                method, f"{self._address}/{path}", False, body=body, headers=headers, timeout=timeout
            )
        except urllib3.exceptions.MaxRetryError as error:
            raise self._create_error(f"it cannot be reached ({error.reason})") from error
        if response.status in (401, 403) and b"cluster_block_exception" not in response.data:
            raise self._create_error(f"it refused the credentials (HTTP {response.status})")
        try:
            reply = json.loads(response.data)
        except ValueError:
            raise self._create_error(f"it answered HTTP {response.status}, and not in JSON") from None
        if response.status == 404 and allow_missing:
            return None
        if response.status >= 300:
            raise self._create_error(_extract_reason(reply.get("error", response.status)))
        return reply

    def _require_complete(self, reply: Json) -> Json:
        """A partial result also has status 200."""
        if reply.get("timed_out") or reply.get("_shards", {}).get("failed"):
            raise self._create_error("only some of its shards answered")
        return reply

    def _create_error(self, cause: str) -> UnavailableError:
        return UnavailableError(
            Message("The index at {address} is not available: {cause}", address=self._address, cause=cause)
        )


def _is_missing_index(error: Json) -> bool:
    return error.get("type") == "index_not_found_exception"


def _extract_reason(error: Any) -> str:
    cause = (error.get("root_cause") or [error])[0] if isinstance(error, dict) else {"reason": error}
    return str(cause.get("reason") or cause.get("type"))[:MAX_REASON_CHARS]
