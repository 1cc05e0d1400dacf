"""Starts a job's pod: loads its files, has it prove that its network is closed, and carries its stream."""

from __future__ import annotations

import itertools
import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

from ci_eval.sandbox.base import JobLost
from ci_eval.sandbox.kubernetes import network as job_network
from ci_eval.sandbox.kubernetes.archives import Archive
from ci_eval.sandbox.kubernetes.cluster import Cluster
from ci_eval.sandbox.kubernetes.images import Image
from ci_eval.sandbox.kubernetes.network import JobNetwork
from ci_eval.sandbox.kubernetes.pod import ContainerFailed
from ci_eval.sandbox.kubernetes.specs import LOADER, PodPlan, Reach
from ci_eval.worker.pod.cipher import StreamCipher
from ci_eval.worker.pod.network import CANNOT_CLOSE
from ci_eval.worker.pod.start import IS_OPEN, READY


class JobPod:
    """A `Transport`."""

    def __init__(
        self, cluster: Cluster, network: JobNetwork, plan: PodPlan, image: Image, files: Sequence[tuple[str, Archive]]
    ) -> None:
        """Each of `files` has its place in the pod's volume."""
        must_be_closed, key = plan.reach is Reach.NONE, secrets.token_hex(32)
        probe = network.probe() if must_be_closed else None
        self.pod = cluster.create(plan)
        try:
            self._load(files)
            self._stream = self.pod.attach()
            image.check(self.pod.image_id)
            test = {"probe": probe and probe.address, "seconds": job_network.POLICY_SECONDS}
            with suppress(OSError):
                self.write(json.dumps({"key": key, "must_be_closed": must_be_closed, **test}).encode() + b"\n")
            chunks = self._stream.read()
            first = next(chunks, b"")
            if not first.startswith(READY):
                raise network.found_open() if first == IS_OPEN else self.pod.loss()
            if probe:
                probe.confirm()
        except BaseException as error:
            self.pod.close()
            if isinstance(error, ContainerFailed) and error.status == CANNOT_CLOSE and not network.why_links_stay_up:
                network.why_links_stay_up = "the pod's runtime does not let its links be taken down"
                raise JobLost(network.why_links_stay_up) from error
            raise
        self._chunks = map(StreamCipher(key).apply, itertools.chain([first.removeprefix(READY)], chunks))

    def write(self, data: bytes) -> None:
        try:
            self._stream.write(data)
        except OSError:
            self._stream.close()  # so that the reader finds out why
            raise

    def read(self) -> Iterator[bytes]:
        yield from self._chunks
        raise self.pod.loss()

    def last_words(self) -> str:
        return self._stream.errors.decode(errors="replace")

    def close(self) -> None:
        self.pod.close()

    def _load(self, files: Sequence[tuple[str, Archive]]) -> None:
        """If this breaks, the loader fails, and the pod's status says why."""
        with closing(self.pod.attach(LOADER)) as stream, suppress(OSError, ValueError):
            for place, archive in files:
                stream.write(f"{archive.size} {place}\n".encode())
                for chunk in archive.chunks():
                    stream.write(chunk)
            stream.write(b"\n")
            list(stream.read())
