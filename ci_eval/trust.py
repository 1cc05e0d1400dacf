"""What the base lets a run reach. Endpoints, sources and set-up all ask here, and nothing else grants."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import get_args

from ci_eval.config.schema import Endpoint, Network, SandboxOptions
from ci_eval.config.tree import Store, Tree
from ci_eval.masking import Secrets


@dataclass(frozen=True, kw_only=True)
class Trust:
    """The default is that of someone who runs their own config, with no change to compare."""

    # With the networks and the credentials that set-up may have.
    sandbox: SandboxOptions = field(default_factory=SandboxOptions)
    secrets: Secrets = field(default_factory=Secrets)
    # None allows any: no base has a say, and the change is not a stranger's.
    endpoints: tuple[Endpoint, ...] | None = None
    is_stranger: bool = False
    # The base grants credentials that this run withholds, so a set-up that fails here may well work on the base.
    withholds_grants: bool = False
    base_files: Store | None = None
    is_public: bool = False  # anyone can read what the run reports
    public_sources: frozenset[str] = frozenset()  # private ones that may be reported on all the same
    # Unlisted parts of a request that may be sent, each with the URL that it is for, or None for any.
    fields: frozenset[tuple[str | None, str]] = frozenset()
    widest_network: Network = "all"

    def network(self, wanted: Network) -> Network:
        return min(wanted, self.widest_network, key=get_args(Network).index)

    def vouches_for(self, name: str, url: str, own_params: Collection[str]) -> bool:
        """An entry's own parameters count only where no base has a say."""
        is_own = self.endpoints is None and name in own_params
        return is_own or not self.fields.isdisjoint({(None, name), (url.rstrip("/"), name)})

    def unlisted_endpoint(self, endpoints: Iterable[Endpoint]) -> Endpoint | None:
        """A listed URL may also be called with no key, or with fewer headers."""
        if self.endpoints is None:
            return None
        allowed = {grant for each in self.endpoints for grant in each.grants}
        return next((each for each in endpoints if not each.grants <= allowed), None)

    def why_not_private(self, names: Collection[str], tree: Tree) -> str | None:
        """Why a source that the side with this tree names must be read with no credential. None if it need not."""
        if self.is_stranger and tree.store is not self.base_files:
            return (
                "a change from a fork or from Dependabot cannot have it read; merge its entry in a change of your own"
            )
        if self.is_public and self.public_sources.isdisjoint(name.lower() for name in names):
            return (
                "its code would show in the reports of this public repository; to accept that, first merge "
                f"`- {{source: {next(iter(names))}}}` under `allow`"
            )
        return None
