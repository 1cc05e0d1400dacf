#!/usr/bin/env python3
"""A stand-in for llm-ls. `stand_in(release)` gives this file as an executable that speaks as that release does.

tests/models/test_llm_ls.py puts the same questions to it and to the real servers named in LLM_LS_BIN. It has no
syntax tree, so it always completes one line. These words before the cursor make it misbehave: HANG, CRASH, GARBLE,
FAIL, and FLAKY:<path>, which crashes unless that file exists, and makes it.
"""

import json
import os
import re
import sys
import time
import urllib.request
from pathlib import Path

RELEASE = "main"


def stand_in(release):
    return Path(__file__).read_bytes().replace(b'RELEASE = "main"', f'RELEASE = "{release}"'.encode(), 1)


def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    sys.stdout.buffer.flush()


def misbehave(before):
    if "HANG" in before:
        time.sleep(3600)
    if "GARBLE" in before:
        print("thread panicked", flush=True)
    if (flaky := re.search(r"FLAKY:(\S+)", before)) and not os.path.exists(flaky[1]):
        Path(flaky[1]).touch()
        sys.exit(101)
    if "CRASH" in before:
        sys.exit("thread panicked")
    if "FAIL" in before:
        raise RuntimeError("out of bounds")


def build_prompt(before, after, fim, window):
    earlier, later = before.splitlines(True)[::-1], after.splitlines(True) if fim["enabled"] else []
    window -= 3 * (fim["enabled"] and RELEASE != "0.4.0")
    taken = {"before": "", "after": ""}
    turns = [
        (side, lines[n])
        for n in range(len(earlier) + len(later))
        for side, lines in (("before", earlier), ("after", later))
        if n < len(lines)
    ]
    for side, line in turns:
        if (window := window - len(line.encode())) < 0:
            break
        taken[side] = line + taken[side] if side == "before" else taken[side] + line
    if not fim["enabled"]:
        return taken["before"]
    return fim["prefix"] + taken["before"] + fim["suffix"] + taken["after"] + fim["middle"]


def ask_backend(params, prompt):
    if RELEASE == "0.4.0":
        url, backend, body = params["model"], "huggingface", {"parameters": params["request_params"]}
    else:
        url, backend, body = params["url"], params["backend"], params["requestBody"]
    if backend == "llamacpp" and RELEASE == "0.5.2":
        raise KeyError("backend")
    if backend in ("huggingface", "tgi"):
        body |= {"inputs": prompt, "parameters": body.get("parameters", {}) | {"return_full_text": False}}
    elif backend == "llamacpp" and RELEASE == "0.5.3":
        body |= {"prompt": prompt}
    else:
        body |= {"prompt": prompt, "model": params["model"], "stream": False}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode())) as response:
        reply = json.load(response)
    if backend in ("huggingface", "tgi"):
        return (reply[0] if isinstance(reply, list) else reply)["generated_text"]
    if backend == "ollama":
        return reply["response"]
    return reply["content"] if backend == "llamacpp" and RELEASE == "0.5.3" else reply["choices"][0]["text"]


def complete(params, documents):
    def setting(name):
        return params[name if RELEASE == "0.4.0" else re.sub(r"_(.)", lambda match: match[1].upper(), name)]

    text, position = documents[params["textDocument"]["uri"]], params["position"]
    breaks = "\n\r\v\f\x85\u2028\u2029" if RELEASE == "0.4.0" else "\n\r"
    starts = [0, *(match.end() for match in re.finditer(f"\r\n|[{breaks}]", text))]
    if position["line"] >= len(starts):
        time.sleep(3600)  # the real one panics in one task, and lives on without answering
    cursor = starts[position["line"]] + position["character"]
    misbehave(text[:cursor])
    if text[cursor].strip():
        return []
    if (tokenizer := setting("tokenizer_config")) and '"model"' not in Path(tokenizer["path"]).read_text():
        log = Path.home() / ".cache/llm_ls/llm-ls.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text("error loading tokenizer from file")
    answer = ask_backend(params, build_prompt(text[:cursor], text[cursor:], params["fim"], setting("context_window")))
    for token in setting("tokens_to_clear"):
        answer = answer.replace(token, "")
    return [{"generated_text": answer.partition("\n")[0]}]


def main():
    documents = {}
    while header := sys.stdin.buffer.readline():
        sys.stdin.buffer.readline()
        message = json.loads(sys.stdin.buffer.read(int(header.removeprefix(b"Content-Length: "))))
        params = message["params"]
        if message["method"] == "initialize":
            capabilities = {"textDocumentSync": 1 if RELEASE == "0.4.0" else 2}
            capabilities |= {"positionEncoding": "utf-16"} if RELEASE in ("0.5.3", "main") else {}
            send(id=message["id"], result={"capabilities": capabilities})
        elif message["method"] == "textDocument/didOpen":
            documents[params["textDocument"]["uri"]] = params["textDocument"]["text"]
            send(method="window/logMessage", params={"type": 3, "message": "opened"})
        elif message["method"] == "llm-ls/getCompletions":
            try:
                send(id=message["id"], result={"request_id": "0", "completions": complete(params, documents)})
            except Exception as error:
                send(
                    id=message["id"],
                    error={"code": -32602 if type(error) is KeyError else -32603, "message": repr(error)},
                )


if __name__ == "__main__":
    main()
