"""Stands in for OpenAI with model-written replies, so that the example needs no key: python3 stand_in.py [PORT]"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANSWERS = {
    "largest": "max(numbers)",
    "mean": "sum(numbers) / len(numbers)",
    "range": "max(numbers) - min(numbers)",
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        instructions, task = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        answer = next(code for word, code in ANSWERS.items() if word in task["content"])
        guard = " if numbers else None" if "empty list" in instructions["content"] else ""
        message = {"role": "assistant", "content": f"def execute(numbers):\n    return {answer}{guard}"}
        usage = {"prompt_tokens": 40, "completion_tokens": 20}
        body = json.dumps({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": usage})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8765), Handler).serve_forever()
