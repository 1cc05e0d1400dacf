"""The keys that every repository in a config has, whatever is done with it."""

from __future__ import annotations

from pydantic import Field

from ci_eval.sources import Snapshot, Source
from ci_eval.toolchains.base import Project, ProjectOptions, SetupOptions


class RepositoryOptions(SetupOptions):
    source: Source
    name: str | None = Field(None, min_length=1)
    """In place of the source's own name, in ids and tables."""

    @property
    def label(self) -> str:
        return self.name or self.source.label

    def project(self, snapshot: Snapshot) -> Project:
        options = ProjectOptions(**self.model_dump(include=set(ProjectOptions.model_fields)))
        return Project(name=self.label, files=snapshot.files, options=options, src_path=snapshot.src_path)
