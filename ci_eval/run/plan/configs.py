"""Reads the config of the base and of the change."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ci_eval.config.commit_store import CommitStore
from ci_eval.config.git import git, repository_root, resolve_commit, split_paths
from ci_eval.config.schema import Config, GateOptions, load_config
from ci_eval.config.section import Section
from ci_eval.config.tree import FolderStore, Tree
from ci_eval.config.working_store import WorkingStore
from ci_eval.errors import ConfigError
from ci_eval.models import read_model
from ci_eval.models.base import ModelSpec
from ci_eval.results import GateRules
from ci_eval.run.plan.planned import Absence, MissingBase
from ci_eval.run.request import RunRequest
from ci_eval.suites import KINDS, import_kind
from ci_eval.suites.base import Suite
from ci_eval.suites.checks import refuse_checks_that_cannot_fail

_NOT_GIVEN = MissingBase(Absence.NOT_GIVEN, "No base was given, so these scores stand alone.")


@dataclass(frozen=True)
class SideConfig:
    config: Config
    models: Mapping[str, ModelSpec]
    suites: Mapping[str, Suite]
    # Why a suite could not be read. Only a base has any: a broken main must not block its own repair.
    faults: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Configs:
    head: SideConfig | None  # None if the change removes the config
    base: SideConfig | None = None
    base_root: Section | None = None  # the base's config as YAML, valid or not
    head_commit: str | None = None
    base_commit: str | None = None
    config_path: str  # from the repository's root
    missing_base: MissingBase = _NOT_GIVEN  # why `base` is None, if it is
    # Why nothing can be measured at all.
    obstacle: str = ""
    checkout: Tree | None = None  # the working tree, if the change is read from a commit instead

    def gate_alone(self, name: str, own: GateOptions) -> GateRules:
        """For a suite that has no baseline. Whatever can still be read of the base's gate holds for its repair."""
        ruling = self.base or self.head
        assert ruling
        common, root = ruling.config.options.gate, self.base_root
        if root and isinstance(root.value, dict):
            with suppress(ConfigError):
                common = root.at("gate").parse(GateOptions)
                is_new = root.at("suites", name).value is None
                return common.rules(own if is_new else root.at("suites", name, "gate").parse(GateOptions))
        rules = common.rules(own)
        is_repair = self.base is not None or self.missing_base.absence is Absence.BROKEN
        return rules.model_copy(update={"advisory": False}) if is_repair else rules

    def base_suite_names(self) -> Collection[str]:
        """Also of a config that is invalid, as far as it can be read."""
        if self.base:
            return self.base.config.suites
        match self.base_root and self.base_root.value:
            case {"suites": dict(suites)}:
                return suites
        return ()

    def uncommitted(self) -> list[str]:
        """Of the files that the change has used so far, those that are not in its commit, as a workflow writes them.

        With the base itself checked out, the working tree is the change.
        """
        store = self.head.config.tree.store if self.head else None
        return store.uncommitted() if isinstance(store, WorkingStore) and self.head_commit != self.base_commit else []


def read_side(config: Config, *, forgiving: bool = False, base: SideConfig | None = None) -> SideConfig:
    """With a `base`, the models take its prices."""
    models, suites, faults = {}, {}, {}
    model_faults = []
    for name, section in config.models.items():
        try:
            models[name] = read_model(name, section, config.tree)
            if base:
                models[name], _ = models[name].priced_by(tuple(base.models.values()))
        except ConfigError as error:
            if not forgiving:
                raise
            model_faults.append(str(error))
    for name, section in config.suites.items():
        try:
            suite = import_kind(section.choose("kind", KINDS)).load(section, config.tree, models)
            refuse_checks_that_cannot_fail(suite, section)
            suites[name] = suite
        except ConfigError as error:
            if not forgiving:
                raise
            faults[name] = model_faults[0] if model_faults else str(error)
    return SideConfig(config, models, suites, faults)


def read_configs(request: RunRequest) -> Configs:
    path = Path(os.path.abspath(request.config))
    root = repository_root(path.parent)
    if root is None and (request.base or request.head):
        raise ConfigError(f"{path.parent} is not in a git repository, so it has no base; run without --base")
    top = root or path.parent
    config_path = path.relative_to(top).as_posix()
    folder = config_path.rpartition("/")[0]
    head_commit = resolve_commit(top, request.head) if request.head else _checked_out(root)
    base_commit = resolve_commit(top, request.base) if request.base else None
    base_tree = Tree(CommitStore(top, base_commit), folder) if base_commit else None
    base_has_config = base_tree is not None and base_tree.exists(path.name)
    if request.head and head_commit:
        head_tree = Tree(CommitStore(top, head_commit), folder)
    else:
        head_tree = Tree(WorkingStore(top) if base_commit else FolderStore(top), folder)
    if not base_has_config and not head_tree.exists(path.name):
        raise ConfigError(f"there is no {request.config}; write one with `ci-eval init`, or name it with --config")

    head = base = base_root = None
    missing_base, obstacle = _NOT_GIVEN, ""
    if base_tree and base_has_config:
        try:
            base_root = Section.from_yaml(base_tree.read(path.name), base_tree.locate(path.name))
            base = read_side(load_config(base_tree, path.name), forgiving=True)
        except ConfigError as error:
            missing_base = MissingBase(Absence.BROKEN, f"The base's config is invalid: {error}.")
    elif base_commit and (moved := _vanished_config(top, base_commit, request.head and head_commit, head_tree)):
        obstacle = f"The change moves the config from {moved} to {config_path}, so the sides cannot be compared."
    elif base_commit:
        missing_base = MissingBase(Absence.NEW, f"The base has no {config_path}.")
    if head_tree.exists(path.name):
        head = read_side(load_config(head_tree, path.name), base=base)
    else:
        obstacle = f"The change removes or moves {config_path}, so nothing can be measured; put it back."
    return Configs(
        head=head,
        base=base,
        base_root=base_root,
        head_commit=head_commit,
        base_commit=base_commit,
        config_path=config_path,
        missing_base=missing_base,
        obstacle=obstacle,
        checkout=Tree(FolderStore(top), folder) if request.head else None,
    )


def _checked_out(root: Path | None) -> str | None:
    try:
        return resolve_commit(root, "HEAD") if root else None
    except ConfigError:
        return None  # nothing is committed yet


def _vanished_config(root: Path, base: str, head: str | None, head_tree: Tree) -> str | None:
    """A config that the base has and the change does not. Otherwise moving it would earn a free `no-baseline`."""
    commits = [base, head] if head else [base]
    listing = git(
        root, "diff", "--name-only", "-z", "--no-renames", "--diff-filter=DMT", *commits, "--", "*.yml", "*.yaml"
    )
    before, after = Tree(CommitStore(root, base)), Tree(head_tree.store)
    was_config = (name for name in split_paths(listing) if _is_config(before, name))
    return next((name for name in was_config if not _is_config(after, name)), None)


def _is_config(tree: Tree, name: str) -> bool:
    """A link or a note that stands where one stood is none."""
    try:
        suites = Section.from_yaml(tree.read(name), name).at("suites")
    except ConfigError:
        return False
    keys = suites.value if isinstance(suites.value, dict) and tree.store.link(name) is None else ()
    return any(suites.at(key, "kind").value in [*KINDS] for key in keys)
