"""Loopback servers that say who a client is and how it came, and the certificates for them."""

import base64
import contextlib
import ipaddress
import json
import select
import socket
import socketserver
import ssl
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from volcano_py.sandbox.certificates import write_key
from volcano_py.sandbox.process import LOOPBACK

PROXIED = "0.0.0.0"
"""Linux connects this address to loopback, yet clients do not exempt it from HTTPS_PROXY."""
SERVER_NAME = "api.cluster.test"


def id_token(subject, seconds_left):
    claims = json.dumps({"sub": subject, "exp": int(time.time()) + seconds_left}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln"


class LoginLab(contextlib.ExitStack):
    """`folder` holds NAME.crt and NAME.key of root, ca (an intermediate), stranger, ann and bob."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.revoked = set()
        """Authorization headers and certificates' names that get 401."""
        self.requests, self.tunnels = [], []
        self.renewed_id_token = id_token("renewed", 3600)
        ca = self._issue("ca", self._issue("root"))
        self._issue("stranger")
        for name in ("server", "ann", "bob"):
            self._issue(name, ca)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "root.crt")
        tls.load_verify_locations(folder / "ca.crt")
        tls.load_cert_chain(folder / "server.crt", folder / "server.key")
        tls.verify_mode = ssl.CERT_OPTIONAL
        self.port = self._serve(_WhoAmI, tls)
        self.http_proxy = self._serve(_HttpProxy)
        self.https_proxy = self._serve(_HttpProxy, tls)
        self.socks_proxy = self._serve(_SocksProxy)

    def _serve(self, handler, tls=None):
        server = self.enter_context(_Server((LOOPBACK, 0), handler))
        server.lab, server.tls = self, tls
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        self.callback(server.shutdown)
        return server.server_address[1]

    def _issue(self, name, issuer=None):
        key, now = write_key(self.folder / f"{name}.key"), datetime.now(UTC)
        subject = x509.Name.from_rfc4514_string(f"CN={name}")
        issuer_name, issuer_key = issuer or (subject, key)
        hosts = [x509.IPAddress(ipaddress.ip_address(each)) for each in (LOOPBACK, PROXIED)]
        signs = name in ("root", "ca", "stranger")
        certificate = (
            x509.CertificateBuilder(issuer_name, subject, key.public_key(), 1 + sum(name.encode()))
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(x509.SubjectAlternativeName([*hosts, x509.DNSName(SERVER_NAME)]), False)
            .add_extension(x509.BasicConstraints(ca=signs, path_length=None), critical=True)
            .sign(issuer_key, hashes.SHA256())
        )
        pem = certificate.public_bytes(serialization.Encoding.PEM)
        (self.folder / f"{name}.crt").write_bytes(pem)
        return subject, key


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def finish_request(self, request, address):
        with (
            contextlib.suppress(OSError),  # A client that distrusts the certificate hangs up.
            self.tls.wrap_socket(request, server_side=True) if self.tls else request as link,
        ):
            super().finish_request(link, address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


class _WhoAmI(_Handler):
    """It is an OIDC issuer too."""

    def do_GET(self):
        lab = self.server.lab
        if self.path.endswith("/openid-configuration"):
            return self.answer(200, {"token_endpoint": f"https://{LOOPBACK}:{lab.port}/token"})
        peer = self.connection.getpeercert()
        acting = [(unquote(k).lower(), v) for k, v in self.headers.items() if "Impersonate" in k]
        seen = {
            "authorization": self.headers["Authorization"],
            "certificate": peer and peer["subject"][0][0][1],
            "as": sorted(f"{key.removeprefix('impersonate-')}={value}" for key, value in acting),
        }
        lab.requests.append({key: value for key, value in seen.items() if value})
        refused = lab.revoked & {seen["authorization"], seen["certificate"]}
        return self.answer(401 if refused else 200, {})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if form["refresh_token"] != "first":
            return self.answer(400, {"error": "invalid_grant"})
        tokens = {"id_token": self.server.lab.renewed_id_token, "refresh_token": "second"}
        return self.answer(200, tokens | {"access_token": "unused", "token_type": "Bearer"})


class _HttpProxy(_Handler):
    def do_CONNECT(self):
        login = base64.b64decode(self.headers.get("Proxy-Authorization", "").removeprefix("Basic "))
        if login.endswith(b":wrong"):
            return self.answer(407, {})
        self.server.lab.tunnels.append(f"http {login.decode()}".strip())
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.close_connection = True
        return _tunnel(self.connection, self.server.lab.port)


class _SocksProxy(socketserver.StreamRequestHandler):
    def handle(self):
        self.rfile.read(1)
        with_password, login = 2 in self._counted(), b""
        self.wfile.write(bytes([5, 2 if with_password else 0]))
        if with_password:
            self.rfile.read(1)
            login = self._counted() + b":" + self._counted()
            self.wfile.write(bytes([1, login.endswith(b":wrong")]))
        if request := self.rfile.read(4):
            host = self._counted() if request[3] == 3 else self.rfile.read(4) and b"an address"
            self.rfile.read(2)
            self.server.lab.tunnels.append(f"socks to {host.decode()} {login.decode()}".strip())
            self.wfile.write(bytes([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]))
            _tunnel(self.connection, self.server.lab.port)

    def _counted(self):
        return self.rfile.read(self.rfile.read(1)[0])


def _tunnel(client, port):
    """It leads to the lab's server, whatever the client asked for."""
    with socket.create_connection((LOOPBACK, port)) as server:
        while True:
            for source in select.select([client, server], [], [])[0]:
                if not (data := source.recv(65536)):
                    return
                (server if source is client else client).sendall(data)
