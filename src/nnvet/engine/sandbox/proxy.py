"""The sandbox's way out: an HTTP proxy that carries out downloads, and holds back the rest.

To tell the two apart under HTTPS, it has a certificate authority that only the sandbox trusts.
The authority's key stays in memory, and each real server's certificate is verified as usual.
"""

import os
import shutil
import socket
import ssl
import threading
import urllib.request
from contextlib import suppress
from functools import cached_property
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import SplitResult, urlsplit

import trustme

from nnvet.engine.sandbox.held_back import Journal
from nnvet.engine.sandbox.network import Network, authority
from nnvet.model.effects import Effect

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE")
_HOP_HEADERS = ("connection", "keep-alive", "proxy-authorization", "proxy-connection")
_CHUNK = 1 << 16  # about what a socket's buffer holds


class Proxy(ThreadingTCPServer):
    """It takes the user's own proxy and certificates from the environment, as it is made."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, folder: Path, network: Network, journal: Journal) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.network, self.journal, self.issuer = network, journal, trustme.CA()
        self._users_proxy = urllib.request.ProxyHandler()
        self._users_bundles = {os.environ.get(name, "") for name in _BUNDLE_VARIABLES}
        self._bundle = folder / "certificates.pem"
        # A host that the user has named shows its real certificate.
        real = {*self._users_bundles, ssl.get_default_verify_paths().cafile or ""}
        texts = [Path(file).read_bytes() for file in real if Path(file).is_file()]
        self._bundle.write_bytes(b"\n".join([self.issuer.cert_pem.bytes(), *texts]))

    @property
    def environment(self) -> dict[str, str]:
        proxies = dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{self.server_address[1]}")
        proxies["no_proxy"] = ""
        return {
            **proxies,
            **{name.upper(): value for name, value in proxies.items()},
            **dict.fromkeys(_BUNDLE_VARIABLES, str(self._bundle)),
        }

    @cached_property
    def opener(self) -> urllib.request.OpenerDirector:
        """It leaves redirections and errors to the client."""
        context = ssl.create_default_context()
        for file in filter(os.path.isfile, self._users_bundles):
            context.load_verify_locations(file)
        opener = urllib.request.OpenerDirector()
        opener.add_handler(self._users_proxy)
        opener.add_handler(urllib.request.HTTPHandler())
        opener.add_handler(urllib.request.HTTPSHandler(context=context))
        return opener

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """The client sees its connection break. Standard error is the script's."""


class _Handler(BaseHTTPRequestHandler):
    """Answers one request, and closes the connection."""

    protocol_version = "HTTP/1.1"
    server: Proxy
    _origin = ""  # of the tunnel that the request came through

    def __getattr__(self, name: str) -> Any:
        if name.startswith("do_"):
            return self._answer
        raise AttributeError(name)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_CONNECT(self) -> None:
        url = urlsplit(f"https://{self.path}")
        host, port = url.hostname or "", url.port or 443
        self.close_connection = True
        self.send_response_only(HTTPStatus.OK)
        self.end_headers()
        if self.server.network.allows(host, port):
            self._splice(host, port, b"")
            return
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.issuer.issue_cert(host).configure_cert(context)
        self._origin, self.command = url.geturl(), ""
        try:
            with context.wrap_socket(self.connection, server_side=True) as self.request:
                self.setup()
                self.handle_one_request()
                self.finish()
        finally:
            if not self.command:  # another protocol, or a client with certificates of its own
                self.server.journal.note(Effect.CONNECTION, authority(host, port))

    def _answer(self) -> None:
        url, headers = urlsplit(self._origin + self.path), self.headers
        host, port = url.hostname or "", url.port or 80
        passed = {name: text for name, text in headers.items() if name.lower() not in _HOP_HEADERS}
        has_body = headers["Transfer-Encoding"] or int(headers["Content-Length"] or 0)
        self.close_connection = True
        if not self._origin and self.server.network.allows(host, port):
            target = url._replace(scheme="", netloc="").geturl() or "/"
            lines = [f"{self.command} {target} {self.request_version}", "Connection: close"]
            lines += [f"{name}: {text}" for name, text in passed.items()]
            self._splice(host, port, "\r\n".join([*lines, "", ""]).encode("latin-1"))
        elif self.command in ("GET", "HEAD") and not has_body and not headers["Upgrade"]:
            self._download(url, passed)
        else:
            self.server.journal.note(Effect.REQUEST, f"{self.command} {authority(host, url.port)}")
            self._pretend()

    def _download(self, url: SplitResult, headers: dict[str, str]) -> None:
        request = urllib.request.Request(url.geturl(), headers=headers, method=self.command)
        try:
            response: HTTPResponse = self.server.opener.open(request)
        except (OSError, HTTPException) as error:
            reason = ascii(str(getattr(error, "reason", error)))
            self.send_error(HTTPStatus.BAD_GATEWAY, f"cannot reach {url.hostname}: {reason}")
            return
        with response:
            self.send_response_only(response.status, response.reason)
            for name, text in response.getheaders():
                if name.lower() not in _HOP_HEADERS:
                    self.send_header(name, text)
            self.send_header("Connection", "close")
            self.end_headers()
            if not response.chunked or self.command == "HEAD":
                shutil.copyfileobj(response, self.wfile)
                return
            # In chunks again, so that the client can tell a download that breaks off.
            while chunk := response.read1(_CHUNK):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

    def _pretend(self) -> None:
        """With a success, the script goes on to what follows its upload."""
        left = int(self.headers["Content-Length"] or 0)
        while left and (chunk := self.rfile.read(min(left, _CHUNK))):
            left -= len(chunk)
        while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
            self.rfile.read(size + 2)
        if self.headers["Transfer-Encoding"]:
            while self.rfile.readline().strip():  # the trailers
                pass
        body = b"{}" if "json" in f"{self.headers['Content-Type']}{self.headers['Accept']}" else b""
        self.send_response_only(HTTPStatus.OK, "Held back by nnvet")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def _splice(self, host: str, port: int, head: bytes) -> None:
        def send() -> None:
            with suppress(OSError, ValueError):
                while chunk := self.rfile.read1(_CHUNK):
                    upstream.sendall(chunk)
                upstream.shutdown(socket.SHUT_WR)

        with socket.create_connection((host, port)) as upstream:
            upstream.sendall(head)
            threading.Thread(target=send, daemon=True).start()
            try:
                while chunk := upstream.recv(_CHUNK):
                    self.wfile.write(chunk)
            finally:
                self.connection.shutdown(socket.SHUT_RDWR)
