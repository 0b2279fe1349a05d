"""A fabric manager on loopback, with a reply that a test sets."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def host_port(host, leaf):
    return {"description": "Computer IB Port", "system_name": host, "peer_node_name": leaf}


def switch_port(switch, peer):
    return {"description": "Switch IB Port", "system_name": switch, "peer_node_name": peer}


class FabricServer(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.status, self.reply = 200, []
        """A status of None never answers."""
        self.requests = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        status, reply = server.status, server.reply
        server.requests.append((self.path, self.headers["Authorization"]))
        if status is None:
            server.closing.wait()
            return
        self.send_response(status)
        self.send_header("Location", f"{server.url}/elsewhere")
        self.end_headers()
        self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

    def log_message(self, *_):
        pass
