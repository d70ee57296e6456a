import hashlib
import http.server
import threading

import pytest

from sgdsim.data import named


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serve some content on loopback, in place of a named data set."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(server.content)))
            self.end_headers()
            self.wfile.write(server.content)

    def publish(name, content):
        server.content = content
        download = named.NAMED[name]._replace(
            address=f"http://127.0.0.1:{server.server_port}/{name}",
            sha256=hashlib.sha256(content).hexdigest(),
        )
        monkeypatch.setitem(named.NAMED, name, download)
        return server

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("SGDSIM_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield publish
        server.shutdown()
