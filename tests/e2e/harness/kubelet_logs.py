"""The one route of a kubelet that `logs` needs, which the sandbox's kubelets do not serve."""

import contextlib
import queue
import ssl
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from volcano_py.sandbox import manifests
from volcano_py.sandbox.process import LOOPBACK


class LogServer(ThreadingHTTPServer):
    """A pod that has no entry in `written` has lost its log."""

    def __init__(self, certificate):
        super().__init__((LOOPBACK, 0), _Handler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.written = {}
        self.coming = defaultdict(queue.Queue)
        """By pod, what a follower gets next. None ends the log."""

    def node(self, name, **options):
        node = manifests.node(name, **options)
        node["status"]["addresses"] = [{"type": "InternalIP", "address": LOOPBACK}]
        node["status"]["daemonEndpoints"] = {"kubeletEndpoint": {"Port": self.server_port}}
        return node


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        pod, query = url.path.split("/")[3], parse_qs(url.query)
        if pod not in self.server.written:
            self.send_error(500, "the disk is gone")
            return
        self.send_response(200)
        self.end_headers()
        lines = self.server.written[pod].splitlines(keepends=True)
        self.wfile.write(b"".join(lines[-int(query.get("tailLines", [len(lines)])[0]) :]))
        while "follow" in query and (more := self.server.coming[pod].get(timeout=120)):
            self.wfile.write(more)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving_logs(certificate):
    with LogServer(certificate) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
