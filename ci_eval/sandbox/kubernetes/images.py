"""What an image holds, as found by a pod of it. The API cannot inspect one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ci_eval.cache import Cache, digest
from ci_eval.errors import SandboxError
from ci_eval.sandbox.base import JobLost, SystemPackage
from ci_eval.sandbox.containers import LAYOUT, USER_ID
from ci_eval.sandbox.kubernetes.cluster import Cluster
from ci_eval.sandbox.kubernetes.specs import PodPlan

_SURVEY = r"""
python=$(python3 -c 'import ctypes, sys; print(sys.version_info >= (3, 10))' 2>/dev/null)
printf '%s\0' "$(uname -m)" "$python" "$(command -v tar >/dev/null && command -v gzip)" "$(command -v git)" \
  "$(cat /etc/passwd)" "$(cat /etc/group)" "$(id -u)" "$(id -g)" "$PWD" "$(env)"
"""
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


@dataclass(kw_only=True)
class Image:
    name: str
    id: str
    architecture: str  # as nodes are labelled
    has_python: bool
    has_git: bool
    passwd: str
    group: str
    user: str
    workdir: str
    env: dict[str, str]  # those of its own variables that a job would otherwise replace

    def check(self, found: str) -> None:
        """Nodes may have different images under one tag, and a set-up fits only the one on which it was made."""
        if self.name == self.id or _digest_of(found) == _digest_of(self.id):
            return
        fault = f"the cluster's nodes have different images under the name {self.name}"
        if "@" not in self.id:
            raise SandboxError(f"{fault}; give it by its digest")
        self.name = self.id
        raise JobLost(fault)


def survey(cluster: Cluster, name: str, *, as_own_user: bool) -> Image:
    with cluster.running(PodPlan(image=name, user=None if as_own_user else USER_ID)) as pod:
        answers = b"".join(pod.run_script(_SURVEY)).decode(errors="replace").split("\0")
        machine, python, tar, git, passwd, group, uid, gid, workdir, variables, _ = answers
        if not tar:
            raise SandboxError(f"the image {name} lacks `tar` or `gzip`, which a pod needs; give one that has both")
        account = next((each for line in passwd.splitlines() if (each := line.split(":"))[2:4] == [uid, gid]), None)
        env = dict(line.partition("=")[::2] for line in variables.splitlines())
        if env.get("HOME") == (account[5] if account else "/"):  # the runtime set that
            del env["HOME"]
        return Image(
            name=name,
            id=pod.image_id,
            architecture=_ARCHITECTURES.get(machine, machine),
            has_python=python == "True",
            has_git=bool(git),
            passwd=passwd,
            group=group,
            user=uid if account else f"{uid}:{gid}",
            workdir=workdir,
            env={key: value for key, value in env.items() if key in LAYOUT.variables()},
        )


def has_packages(cluster: Cluster, cache: Cache, image: Image, packages: Sequence[SystemPackage]) -> bool:
    """Found without root, which a namespace may forbid."""
    script = " && ".join(f"({each.is_installed}) >/dev/null 2>&1" for each in packages)

    def look() -> str:
        with cluster.running(PodPlan(image=image.name)) as pod:
            return b"".join(pod.run_script(f"{script} && echo yes || echo no")).decode(errors="replace").strip()

    return not packages or cache.fetch("image", digest(image.id, script), look) == "yes"


def _digest_of(image_id: str) -> str:
    return image_id.rpartition("@")[2]
