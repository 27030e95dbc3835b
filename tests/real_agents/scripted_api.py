"""A model API that answers from a script. Each CLI has a script of its own, under /NAME/."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.real_agents.protocols import BY_ENDPOINT
from tests.real_agents.steps import refuse, say

# Every command gets a network of its own, so one port serves all workers.
HOST, PORT = "127.0.0.1", 8790
CLOSED_URL = f"http://{HOST}:{PORT + 1}"
DUMMY_KEY = "dummy-key-for-the-scripted-api"


def base_url(name):
    return f"http://{HOST}:{PORT}/{name}"


class ScriptedApi(ThreadingHTTPServer):
    def __init__(self, scripts):
        super().__init__((HOST, PORT), Handler)
        self.scripts = scripts
        self.requests = {name: [] for name in scripts}

    def next_step(self, name, request):
        self.requests.setdefault(name, []).append(request)
        script = self.scripts.get(name)
        if not script:
            return refuse(400, "invalid_request_error", f"The script for {name} has run out.")
        return script[0] if "status" in script[0] else script.pop(0)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        name, _, endpoint = urlsplit(self.path).path.lstrip("/").partition("/")
        if endpoint not in BY_ENDPOINT:
            self.send_error(404)
            return
        request = json.loads(body)
        step = self.choose_step(name, request)
        if "status" in step:
            error = json.dumps({"type": "error", "error": step["error"]})
            self.answer(step["status"], {"Content-Type": "application/json", **step["headers"]}, error)
            return
        events = BY_ENDPOINT[endpoint](step, len(self.server.requests.get(name, [])), request)
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        self.answer(200, {"Content-Type": "text/event-stream"}, stream)

    def choose_step(self, name, request):
        if not any(DUMMY_KEY in value for value in self.headers.values()):
            return refuse(401, "authentication_error", "The key is not valid.")
        if "messages" in request and not request.get("tools"):
            return say("A side request, such as one for a title, uses up no step.")
        return self.server.next_step(name, request)

    def answer(self, status, headers, text):
        body = text.encode()
        self.send_response(status)
        for header, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(header, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Stay silent: stderr belongs to the command under test."""
