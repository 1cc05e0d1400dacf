"""GitHub on loopback, laid out as an Enterprise Server. Its requests and replies are checked against the schema.

What the schema does not state is added by hand: size limits, permissions, paging, GraphQL's `viewer`, and git itself.
"""

import base64
import json
import os
import re
import subprocess
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support import github_schema as schema

REPOSITORY = "octocat/Hello-World"
REPOSITORY_ID = 1296269
BOT = "github-actions[bot]"
# Token -> (login, whether it can write).
TOKENS = {"write-token": (BOT, True), "read-token": (BOT, False), "own-token": ("hubot", True)}
TOKENS["app-token"] = ("gatekeeper[bot]", True)


@dataclass
class Fault:
    """Answers so many requests that match `METHOD path` with an error. Status 0 hangs up."""

    pattern: str
    status: int
    times: int = 1
    headers: dict = field(default_factory=lambda: {"Retry-After": "0"})
    message: str = "scripted failure"
    after_storing: bool = False


class GitHub:
    def __init__(self, git_root=None):
        self.git_root = git_root
        self.pulls = {}
        self.comments = []
        self.statuses = {}  # commit -> newest first
        self.permissions = {}
        self.faults = []
        self.requests = []
        self.violations = []
        self._ids = count(1)
        self._lock = threading.Lock()
        schema.description()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.server_url = f"http://127.0.0.1:{self._server.server_port}"
        self.api_url = f"{self.server_url}/api/v3"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert not self.violations, self.violations

    def put_pull(self, number, head, base, *, branch="change", base_branch="main", fork=None, author="octocat"):
        pull = self._example("pull-request") | {"number": number, "url": self._url(f"pulls/{number}")}
        pull |= {"labels": [], "requested_teams": []}  # the published example of these lags behind the schema
        pull["user"]["login"] = author
        pull["head"] |= {"sha": head, "ref": branch, "label": f"{fork or 'octocat'}:{branch}"}
        pull["base"] |= {"sha": base, "ref": base_branch}
        if fork:
            pull["head"]["repo"]["id"] += 1
            pull["head"]["repo"]["owner"]["login"] = fork
        self.pulls[number] = pull
        return pull

    def add_comment(self, number, login, body):
        comment = self._example("issue-comment") | {"id": next(self._ids), "body": body}
        comment |= {"url": self._url(f"issues/comments/{comment['id']}"), "issue_url": self._url(f"issues/{number}")}
        comment["user"] |= {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}
        self.comments.append(comment)
        return comment

    def bodies(self, login=BOT):
        return [comment["body"] for comment in self.comments if comment["user"]["login"] == login]

    def status(self, commit, context="ci-eval/ci-eval.yml"):
        return next((each for each in self.statuses.get(commit, ()) if each["context"] == context), None)

    def answer(self, method, target, token, body):
        path, query = urlsplit(target).path.removeprefix("/api/v3"), dict(parse_qsl(urlsplit(target).query))
        with self._lock:
            self.requests.append(line := f"{method} {path}")
            if line == "POST /api/graphql":
                return 200, {"data": {"viewer": {"login": TOKENS[token][0]}}}, {}
            operation = schema.find_operation(method, path)
            faults = schema.request_faults(operation, query, body) if operation else ["no such operation"]
            fault = next((each for each in self.faults if each.times and re.search(each.pattern, line)), None)
            if faults:
                status, reply, headers = 422, {"message": "Validation Failed"}, {}
            elif token not in TOKENS:
                status, reply, headers = 401, {"message": "Bad credentials"}, {}
            elif method != "GET" and not TOKENS[token][1]:
                status, reply = 403, {"message": "Resource not accessible by integration"}
                headers = {"X-Accepted-GitHub-Permissions": "pull_requests=write"}
            elif not fault or fault.after_storing:
                status, reply = self._route(line.replace(f"/repos/{REPOSITORY}/", ""), query, body, TOKENS[token][0])
                reply, headers = self._page(path, query, reply) if isinstance(reply, list) else (reply, {})
                faults = schema.reply_faults(operation, status, reply)
            self.violations += [f"{line}: {each}" for each in faults]
            if fault:
                fault.times -= 1
                return fault.status, {"message": fault.message}, fault.headers
            return status, reply, headers

    def _route(self, line, query, body, login):
        method, *steps = re.split("[ /]+", line)
        if body and len(body.get("body", "").encode("utf-16-le")) > 2 * 65536:
            self.violations.append(f"{line}: the body is too long")
        match method, *steps:
            case "GET", "user":
                if login.endswith("[bot]"):
                    return 403, {"message": "Resource not accessible by integration"}
                return 200, self._example("private-user-response-with-public-profile-information") | {"login": login}
            case "GET", "pulls":
                return 200, [pull for pull in self.pulls.values() if pull["head"]["label"] == query["head"]]
            case "GET", "pulls", number if int(number) in self.pulls:
                return 200, self.pulls[int(number)]
            case "GET", "issues", number, "comments":
                return 200, [each for each in self.comments if each["issue_url"].endswith(f"/{number}")]
            case "POST", "issues", number, "comments":
                return 201, self.add_comment(number, login, body["body"])
            case "PATCH", "issues", "comments", number:
                comment = next(each for each in self.comments if each["id"] == int(number))
                comment.update(body)
                return 200, comment
            case "DELETE", "issues", "comments", number:
                self.comments[:] = [each for each in self.comments if each["id"] != int(number)]
                return 204, None
            case "GET", "commits", commit, "statuses":
                return 200, self.statuses.get(commit, [])
            case "POST", "statuses", commit:
                if len(body["description"]) > 140 or max(body["description"]) > "\uffff":
                    self.violations.append(f"{line}: GitHub refuses this description")
                self.statuses.setdefault(commit, []).insert(0, self._example("status") | body)
                return 201, self.statuses[commit][0]
            case "GET", "collaborators", name, "permission" if name in self.permissions:
                reply = self._example("repository-collaborator-permission-response-if-user-has-admin-permissions")
                reply["user"]["role_name"] = self.permissions[name]  # which the published example lacks
                return 200, reply | {"permission": self.permissions[name], "role_name": self.permissions[name]}
        return 404, {"message": "Not Found"}

    def _page(self, path, query, items):
        size, page = min(100, int(query.get("per_page", 30))), int(query.get("page", 1))
        link = f'<{self.api_url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        return items[(page - 1) * size : page * size], {"Link": link} if page * size < len(items) else {}

    def _example(self, name):
        text = json.dumps(schema.example(name)).replace("https://api.github.com", self.api_url)
        return json.loads(text.replace("https://github.com", self.server_url))

    def _url(self, path):
        return f"{self.api_url}/repos/{REPOSITORY}/{path}"


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        github = self.server.github
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.path.startswith("/api/"):
            return self.serve_git(data)
        token = self.headers.get("Authorization", "").rpartition(" ")[2]
        status, reply, headers = github.answer(self.command, self.path, token, json.loads(data) if data else None)
        data = b"" if reply is None else json.dumps(reply).encode()
        return status and self.send(status, {"Content-Type": "application/json", **headers}, data)

    do_GET = do_POST = do_PATCH = do_DELETE = answer

    def serve_git(self, data):
        """A private repository, which takes exactly one token."""
        sent = [base64.b64decode(each.split()[1]).decode() for each in self.headers.get_all("Authorization", ())]
        token = sent[0].removeprefix("x-access-token:") if len(sent) == 1 else None
        if token not in TOKENS or ("receive-pack" in self.path and not TOKENS[token][1]):
            return self.send(403, {}, b"")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.github.git_root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "PATH_INFO": urlsplit(self.path).path,
            "QUERY_STRING": urlsplit(self.path).query,
            "REMOTE_USER": token,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=data, env=variables, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        return self.send(200, dict(line.split(": ", 1) for line in head.decode().splitlines()), body)

    def send(self, status, headers, data):
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
