"""A loopback HTTP server with the OpenAI, Anthropic and Gemini APIs, and scripted answers."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

_ERRORS = {
    "rate_limit": (429, "rate_limit_error", "RESOURCE_EXHAUSTED", "Rate limit reached."),
    "authentication": (401, "authentication_error", "UNAUTHENTICATED", "Invalid API key."),
    "server": (500, "api_error", "INTERNAL", "Internal error."),
    "overflow": (400, "invalid_request_error", "INVALID_ARGUMENT", ""),
}
_OVERFLOW_MESSAGES = {
    "openai": "This model's maximum context length is 4096 tokens.",
    "anthropic": "prompt is too long: 9000 tokens > 4096 maximum",
    "google": "The input token count (9000) exceeds the maximum number of tokens allowed (4096).",
}


class ErrorResponse(NamedTuple):
    kind: str
    retry_after: float | None = None


class RecordedRequest(NamedTuple):
    headers: dict
    body: str
    entries: list
    time: float

    def find_entry(self, text):
        return next(entry for entry in self.entries if text in entry["text"])


def build_answer(entry, quote=None, **data):
    citation = {"entry": entry["id"], "quote": entry["text"][:40] if quote is None else quote}
    return {"data": data or {"outcome": "pass"}, "citations": [citation]}


def cite_last_entry(request):
    return build_answer(request.entries[-1])


def _iter_entries(value):
    if isinstance(value, str) and value.startswith('{"id":'):
        yield from map(json.loads, value.split("\n"))
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _iter_entries(child)


def _build_success_body(api, text, input_tokens):
    if api == "anthropic":
        return {
            "id": "m", "type": "message", "role": "assistant", "model": "m",
            "content": [{"type": "text", "text": text}], "stop_reason": "end_turn",
            "usage": {"input_tokens": input_tokens, "output_tokens": 50},
        }  # fmt: skip
    if api == "google":
        content = {"role": "model", "parts": [{"text": text}]}
        usage = {"promptTokenCount": input_tokens, "candidatesTokenCount": 50}
        return {
            "candidates": [{"content": content, "finishReason": "STOP"}],
            "usageMetadata": usage,
        }
    message = {"role": "assistant", "content": text}
    return {
        "id": "c", "object": "chat.completion", "created": 1, "model": "m",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": input_tokens, "completion_tokens": 50,
            "total_tokens": input_tokens + 50,
        },
    }  # fmt: skip


def _build_error_body(api, kind):
    code, error_type, status, message = _ERRORS[kind]
    error = {"message": message or _OVERFLOW_MESSAGES[api], "type": error_type}
    if api == "google":
        error |= {"code": code, "status": status}
    elif api == "openai" and kind == "overflow":
        error["code"] = "context_length_exceeded"
    return code, {"type": "error", "error": error}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"])).decode()
        entries = list(_iter_entries(json.loads(body)))
        request = RecordedRequest(dict(self.headers), body, entries, time.monotonic())
        server.requests.append(request)
        api = "anthropic" if "/messages" in self.path else "google"
        api = "openai" if "/chat/" in self.path else api
        answer = server.script.pop(0) if server.script else server.default_answer
        answer = answer(request) if callable(answer) else answer
        if isinstance(answer, ErrorResponse):
            code, payload = _build_error_body(api, answer.kind)
        else:
            text = answer if isinstance(answer, str) else json.dumps(answer)
            input_tokens = min(len(body) // 4, server.max_input_tokens)
            code, payload = 200, _build_success_body(api, text, input_tokens)
        data = json.dumps(payload).encode()
        with suppress(ConnectionError):
            self.send_response(code)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            if isinstance(answer, ErrorResponse) and answer.retry_after:
                self.send_header("Retry-After-Ms", str(round(1000 * answer.retry_after)))
            self.end_headers()
            self.wfile.write(data)


class ModelServer(ThreadingHTTPServer):
    """Answers with each item of `script`, then with `default_answer`.

    An answer is text, JSON, an `ErrorResponse`, or a function of the request that returns one.
    """

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.script, self.default_answer = [], [], cite_last_entry
        self.max_input_tokens = 10**9
        self.release_event = threading.Event()

    def block_request(self, request):
        """Answer only once `release_event` is set."""
        self.release_event.wait(30)
        return cite_last_entry(request)

    def handle_error(self, request, client_address):
        """Ignore connections that a killed client has reset."""


@contextmanager
def run_model_server():
    with ModelServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield server
        finally:
            server.release_event.set()
            server.shutdown()
