"""The keys that every repository in a config has, whatever is done with it."""

from __future__ import annotations

from dataclasses import replace

from pydantic import Field

from ci_eval.languages.layout import is_under
from ci_eval.sources import Snapshot, Source
from ci_eval.sources.local import LocalSource
from ci_eval.toolchains.base import Project, ProjectOptions, SetupOptions


class RepositoryOptions(SetupOptions):
    """A project of a holes, agent or optimizer suite."""

    source: Source
    """Where its files come from."""
    name: str | None = Field(None, min_length=1)
    """In place of the source's own name, in ids and tables."""

    @property
    def label(self) -> str:
        return self.name or self.source.label

    def project(self, snapshot: Snapshot) -> Project:
        """With what its own files declare, where these options are silent. Raises `ConfigError`."""
        from ci_eval.projects.declared.completion import completed

        options = ProjectOptions(**self.model_dump(include=set(ProjectOptions.model_fields)))
        # A guess at the source must not rule out the folder that the project's own workflow tests in.
        given = snapshot.src_path if self.source.src_path is not None else ""
        project = completed(Project(name=self.label, files=snapshot.files, options=options, src_path=given))
        is_inside = project.in_workdir is project or is_under(snapshot.src_path, str(project.options.workdir))
        is_moving = isinstance(self.source, LocalSource)
        return replace(project, src_path=snapshot.src_path if is_inside else given, is_moving=is_moving)
