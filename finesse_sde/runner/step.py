"""What a step declares, and what it is handed when it runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any

from finesse_sde.core.permissions import restrict_access
from finesse_sde.settings.job import Job

STAGING = ".staging"
CACHE = "cache"
SCORES = "scores"

_MAKING = Lock()


@dataclass(frozen=True)
class Step:
    """A step is out of date when its settings, inputs, code or needs' outputs have changed."""

    name: str
    title: str
    action: str
    """`module:function`, imported only when the step runs. It takes a `StepContext`."""
    needs: tuple[str, ...] = ()
    inputs: Mapping[str, Path] = field(default_factory=dict)
    """The user's files and folders, each under the label that the manifest shows."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Every setting that the action reads, as JSON values."""
    group: str | None = None
    """Neighbouring steps with one group share a line on the screen."""
    concurrent: bool = False
    """Whether it may run in a thread, beside the others of its group."""
    preparatory: bool = False
    """Whether its outputs are only working files. Results built on the old ones then stand until
    they are rebuilt, so that a refused delivery destroys nothing."""
    never_left_behind: bool = False
    """Whether a run that stops early takes it along, if it runs all that the step needs. It is for
    a side branch that lists people, who may have opted out."""
    publishes: bool = False
    """Whether it writes typed results to `restricted/results/<name>`, for the reports and pack."""
    pooled_cache: bool = False
    """Whether its cache mixes patients, as a model's checkpoint does. Nobody can be taken out of
    such a cache, so it goes as soon as this step, or one that it is built on, has new outputs."""


@dataclass
class StepContext:
    job: Job
    step: Step
    progress: Callable[[str], None] = lambda detail: None
    """Says how far a long step has got."""
    shared: dict[Callable[[Job], Any], Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    """Shown after every run until the step runs again. No identifiers or cell values."""
    staged: dict[str, Path] = field(default_factory=dict)

    def once[T](self, make: Callable[[Job], T]) -> T:
        """What every step of a group needs, made by the first and dropped after the last."""
        with _MAKING:
            if make not in self.shared:
                self.shared[make] = make(self.job)
            return self.shared[make]

    def output(self, relative: str) -> Path:
        """Where to write a file or folder, which moves to `NAME/relative` if the step succeeds."""
        zone = "identifiable" if relative.startswith("identifiable/") else "restricted"
        path = self.job.folder.root / zone / STAGING / self.step.name / relative
        if not path.parent.is_dir():
            (self.job.folder.root / zone).mkdir(parents=True, exist_ok=True)
            restrict_access(self.job.folder.root / zone)
        path.parent.mkdir(parents=True, exist_ok=True)
        return self.staged.setdefault(relative, path)

    @property
    def scratch(self) -> Path:
        """A folder for pseudonymised working files, emptied when the step ends."""
        path = self.job.folder.restricted / STAGING / self.step.name / "scratch"
        path.mkdir(parents=True, exist_ok=True)
        return path

    @property
    def cache(self) -> Path:
        """A folder for pseudonymised files that outlive a run, even a killed one.

        It goes when the job no longer has the step. The step removes anyone who has left.
        """
        path = self.job.folder.restricted / CACHE / self.step.name
        path.mkdir(parents=True, exist_ok=True)
        return path
