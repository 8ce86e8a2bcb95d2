"""A mock of Lichess, chess.com and TWIC on the loopback address, with fault injection."""

import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

PAGE = b"<!DOCTYPE html>\n<html><body>Please log in</body></html>"


class Request(NamedTuple):
    path: str
    query: dict
    headers: dict


class LoopbackServer(ThreadingHTTPServer):
    """`faults[path]` is used up a request at a time: a status, (status, headers), "html", "html 404" or "half".

    A fault may also be a slice of the body, which is then sent with no length, so that it looks whole.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.players = {}
        self.faults = {}
        self.requests = []
        self.honours_range = True
        self.max_analysed_games = 10_000
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def get_requests(self, path):
        return [request for request in self.requests if request.path == path]

    def build_response(self, request):
        name = request.path.rpartition("/")[2]
        if request.path == f"/api/user/{name}" and name in self.players:
            return 200, {}, json.dumps({"id": name, "count": {"all": len(self.players[name])}}).encode()
        if request.path == f"/api/games/user/{name}" and name in self.players:
            return 200, {}, _export_games(self.players[name], request.query, self.max_analysed_games)
        if request.path not in self.files:
            return 404, {"Content-Type": "application/json"}, b'{"error":"Not found"}'
        body = self.files[request.path]
        etag = f'"{hashlib.sha256(body).hexdigest()}"'
        if request.headers.get("If-None-Match") == etag:
            return 304, {}, b""
        if "Range" in request.headers and self.honours_range:
            start = int(request.headers["Range"].removeprefix("bytes=").rstrip("-"))
            if start >= len(body):
                return 416, {}, b""
            return 206, {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}, body[start:]
        return 200, {"ETag": etag}, body


def _export_games(games, query, max_analysed_games):
    since = int(query.get("since", 0))
    until = int(query.get("until", 2**62))
    until_field = "lastMoveAt" if query.get("analysed") == "true" else "createdAt"
    games = [game for game in games if since <= game["createdAt"] and game.get(until_field, game["createdAt"]) < until]
    games = [game for game in games if game["status"] != "started" or query.get("ongoing") == "true"]
    games = [game for game in games if "analysis" in game or query.get("analysed") != "true"]
    games.sort(key=lambda game: game["createdAt"], reverse=query.get("sort") != "dateAsc")
    return "".join(
        json.dumps(game) + "\n" for game in games[: max_analysed_games if query.get("analysed") else None]
    ).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        request = Request(url.path, dict(parse_qsl(url.query)), dict(self.headers))
        self.server.requests.append(request)
        status, headers, body = self.server.build_response(request)
        fault = (self.server.faults.get(url.path) or [None]).pop(0)
        if fault in ("html", "html 404"):
            status = 200 if fault == "html" else 404
            headers = {"Content-Type": "text/html"}
            body = PAGE
        elif isinstance(fault, int | tuple):
            status, headers, body = *(fault if isinstance(fault, tuple) else (fault, {})), b""
        self.send_response(status)
        body, length = (body[fault], {}) if isinstance(fault, slice) else (body, {"Content-Length": len(body)})
        for name, value in (headers | length).items():
            self.send_header(name, str(value))
        self.end_headers()
        with suppress(ConnectionError):  # a client may hang up once it has enough
            self.wfile.write(body[: len(body) // 2] if fault == "half" else body)

    def log_message(self, *arguments):
        pass
