"""Slack on loopback: its Web API over HTTP, and Socket Mode over a WebSocket."""

import itertools
import json
import queue
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from websockets.sync.server import serve

TIMEOUT_SECONDS = 60


class FakeSlackServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), WebApiHandler)
        self.posted_messages, self._acknowledged, self._connected = queue.Queue(), queue.Queue(), threading.Event()
        self.sockets = serve(self._handle_socket, "127.0.0.1", 0, ping_interval=None, close_timeout=0.1)
        self._counter = itertools.count(1)

    def get_settings(self, **extra):
        url = f"http://127.0.0.1:{self.server_port}/api/"
        return {"bot_token": "xoxb-right", "app_token": "xapp-right", "api_url": url} | extra

    def build_event(self, text, user="U1", direct=False, **extra):
        event_type = {"type": "message", "channel_type": "im"} if direct else {"type": "app_mention"}
        message = {"text": text if direct else f"<@UBOT> {text}", "user": user, "ts": f"1.{next(self._counter):06}"}
        return event_type | message | {"channel": f"D{user}" if direct else "C1"} | extra

    def send(self, event, retry=0, **extra):
        assert self._connected.wait(TIMEOUT_SECONDS)
        envelope = f"e{next(self._counter)}"
        payload = {"type": "event_callback", "team_id": "T1", "event_id": f"Ev{event['ts']}", "event": event} | extra
        self._socket.send(
            json.dumps({"type": "events_api", "envelope_id": envelope, "payload": payload, "retry_attempt": retry})
        )
        assert self._acknowledged.get(timeout=TIMEOUT_SECONDS) == envelope

    def get_reply(self, event, **extra):
        self.send(event, **extra)
        return self.posted_messages.get(timeout=TIMEOUT_SECONDS)

    def _handle_socket(self, socket):
        self._socket = socket
        socket.send(json.dumps({"type": "hello"}))
        self._connected.set()
        try:
            for message in socket:
                self._acknowledged.put(json.loads(message)["envelope_id"])
        except Exception:  # the SDK hangs up without a closing frame
            self._connected.clear()


class WebApiHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, method = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.path.removeprefix("/api/")
        token = "xapp-right" if method == "apps.connections.open" else "xoxb-right"
        port = self.server.sockets.socket.getsockname()[1]
        reply = {"ok": True, "user_id": "UBOT", "bot_id": "B1", "team_id": "T1", "url": f"ws://127.0.0.1:{port}/link"}
        if self.headers["Authorization"] != f"Bearer {token}":
            reply = {"ok": False, "error": "invalid_auth"}
        elif method == "chat.postMessage":
            self.server.posted_messages.put(json.loads(body))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        """Suppress the access log."""


@contextmanager
def run_slack_server():
    with FakeSlackServer() as workspace, workspace.sockets:
        threading.Thread(target=workspace.serve_forever, args=(0.02,), daemon=True).start()
        threading.Thread(target=workspace.sockets.serve_forever, daemon=True).start()
        try:
            yield workspace
        finally:
            workspace.shutdown()
