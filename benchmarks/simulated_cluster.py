"""An API server over TLS whose pods start at once and run nothing, for more pods than one machine can hold."""

import asyncio
import json
import ssl
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

from aiohttp import web

from ci_eval.worker.core.frames import Unpacker, pack
from ci_eval.worker.pod.cipher import StreamCipher
from ci_eval.worker.pod.start import READY
from tests.support.engines import write_certificates

SURVEY = "\0".join(("x86_64", "True", "gzip", "git", "", "", "10001", "10001", "/", "", ""))
DONE = {"ending": "exited", "status": 0, "seconds": 0, "truncated": False, "stdout_bytes": 0}


class Server:
    def __init__(self):
        self.requests, self.pods, self.events, self.changed = 0, {}, [], asyncio.Condition()

    async def answer(self, request):
        self.requests += 1
        kind, name, action = [*request.path.split("/namespaces/default/")[-1].split("/"), "", ""][:3]
        if action in ("attach", "exec"):
            return await self.stream(request, action)
        if request.query.get("watch"):
            return await self.watch(request)
        if request.method == "GET":
            return web.json_response(
                {"items": list(self.pods.values()), "metadata": {"resourceVersion": len(self.events)}}
            )
        made = await request.json() | {"status": {"allowed": True}}
        if kind == "pods" and request.method == "DELETE":
            await self.publish("DELETED", self.pods.pop(name))
        elif kind == "pods" and not request.query.get("dryRun"):
            states = [{"name": each, "imageID": "a", "state": {"running": {}}} for each in ("loader", "job")]
            made["status"] = {"phase": "Running", "containerStatuses": states}
            await self.publish("ADDED", self.pods.setdefault(made["metadata"]["name"], made))
        return web.json_response(made | {"metadata": {"uid": "a"}})

    async def publish(self, kind, pod):
        async with self.changed:
            self.events.append(json.dumps({"type": kind, "object": pod}).encode() + b"\n")
            self.changed.notify_all()

    async def watch(self, request):
        response, sent = web.StreamResponse(), int(request.query["resourceVersion"])
        await response.prepare(request)
        while True:
            async with self.changed:
                await self.changed.wait_for(lambda sent=sent: len(self.events) > sent)
            await response.write(self.events[sent])
            sent += 1

    async def stream(self, request, action):
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"], compress=False)
        await socket.prepare(request)
        cipher, requests = None, Unpacker()
        async for message in socket:
            data = message.data[1:]
            if action == "exec":
                await socket.send_bytes(b"\1" + SURVEY.encode())
                await socket.send_bytes(b'\3{"status": "Success"}')
                break
            if request.query["container"] == "loader":
                if data == b"\n":
                    break
            elif not cipher:
                cipher = StreamCipher(json.loads(data)["key"])
                await socket.send_bytes(b"\1" + READY + cipher.apply(pack({"id": 0, "env": {}})))
            else:
                for header, _ in requests.feed(data):
                    await socket.send_bytes(b"\1" + cipher.apply(pack({"id": header["id"], **DONE})))
        await socket.close()
        return socket


@contextmanager
def simulated_cluster():
    """Gives the variables that lead to it, and a function that counts its requests."""
    server, loop = Server(), asyncio.new_event_loop()
    with tempfile.TemporaryDirectory() as folder:
        write_certificates(keys := Path(folder, "keys"))
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(keys / "cert.pem", keys / "key.pem")

        async def start():
            await (runner := web.ServerRunner(web.Server(server.answer, handler_cancellation=True))).setup()
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
            return runner.addresses[0][1]

        port = loop.run_until_complete(start())
        threading.Thread(target=loop.run_forever, daemon=True).start()
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(keys / "ca.pem")}
        config = {
            "current-context": "a",
            "clusters": [{"name": "a", "cluster": cluster}],
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        }
        (kubeconfig := Path(folder, "kubeconfig")).write_text(json.dumps(config))
        yield {"KUBECONFIG": str(kubeconfig)}, lambda: server.requests
