import hashlib
import http.server
import threading
import types

import pytest

from sgdsim.data import named


@pytest.fixture
def file(tmp_path):
    def file(text, name="rows.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return file


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serve some content on loopback, in place of a named data set."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            mishap = server.mishaps.pop(0) if server.mishaps else None
            self.send_response(503 if mishap == "busy" else 200)
            self.send_header("Content-Length", str(len(server.content)))
            self.end_headers()
            self.wfile.write(server.content[:-2] if mishap == "cut" else server.content)

    def publish(name, content):
        server.content, server.mishaps = content, []
        download = named.NAMED[name]._replace(
            address=f"http://127.0.0.1:{server.server_port}/{name}",
            sha256=hashlib.sha256(content).hexdigest(),
        )
        monkeypatch.setitem(named.NAMED, name, download)
        return server

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("SGDSIM_DATA", str(tmp_path / "cache"))
        monkeypatch.setattr("pooch.core.time", types.SimpleNamespace(sleep=lambda seconds: None))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield publish
        server.shutdown()
