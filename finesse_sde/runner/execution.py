"""Runs the steps that are out of date, so that a step's outputs appear whole or not at all."""

import errno
import itertools
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

import filelock

from finesse_sde.core.errors import DataRefused, FinesseError, UsageError, redacted
from finesse_sde.core.permissions import restrict_access, restrict_umask
from finesse_sde.core.workspace import StudyFolder
from finesse_sde.runner.fingerprints import hash_directory_listing, hash_files, signature
from finesse_sde.runner.manifest import Manifest
from finesse_sde.runner.outputs import adopt_outputs, clear_cache, clear_staging, list_input_paths
from finesse_sde.runner.progress import Progress
from finesse_sde.runner.step import CACHE, Step, StepContext
from finesse_sde.settings.job import Job

_MOST_THREADS = 4
_SECONDS_BETWEEN_SAVES = 2


@dataclass
class RunSummary:
    ran: list[str] = field(default_factory=list)
    current: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@contextmanager
def holding(folder: StudyFolder) -> Iterator[None]:
    """Keep other processes out of one job's folder. A process may hold it more than once.

    Whatever is created meanwhile is closed to other accounts.
    """
    folder.root.mkdir(parents=True, exist_ok=True)
    try:
        with (
            filelock.FileLock(folder.root / ".lock", timeout=0, is_singleton=True),
            restrict_umask(folder.root),
        ):
            folder.restricted.mkdir(exist_ok=True)
            # A default ACL overrides the umask, and earlier releases left these open.
            for zone in (folder.identifiable, folder.restricted, folder.review, folder.checking):
                restrict_access(zone)
            for name in ("ledger", "audit"):
                restrict_access(folder.workspace / name)
            yield
    except filelock.Timeout:
        raise UsageError(
            f"Another command is working on the job `{folder.name}`. Try again when it has ended."
        ) from None


def run_steps(
    job: Job,
    plan: Sequence[Step],
    until: str | None = None,
    quiet: bool = False,
    whole_plan: bool = True,
) -> RunSummary:
    """Bring `plan` up to date: all of it, or the step `until` and those that it needs.

    If `plan` is the job's whole plan, the outputs of steps that it no longer has are removed.
    """
    steps = _needed_for(until, plan) if until else plan
    if whole_plan:
        names = {step.name for step in steps}
        names |= {s.name for s in plan if s.never_left_behind and names.issuperset(s.needs)}
        steps = [step for step in plan if step.name in names]
    with holding(job.folder):
        progress = Progress(job.folder.restricted / "run.log", quiet)
        try:
            inputs = [path for step in steps for path in step.inputs.values()]
            manifest = Manifest(job.folder, [*inputs, *list_input_paths(job)])
            with redacted(), manifest.hashes.working_ahead(inputs):
                return _Run(job, plan, progress, manifest).bring_up_to_date(steps, whole_plan)
        except FinesseError as error:
            progress.log(f"stopped {error}")
            raise


def _needed_for(until: str, plan: Sequence[Step]) -> list[Step]:
    if until not in {step.name for step in plan}:
        names = ", ".join(step.name for step in plan if not step.group)
        raise UsageError(f"This job has no step called `{until}`. Its steps are {names}.")
    needed = {until}
    for step in reversed(plan):
        if step.name in needed:
            needed.update(step.needs)
    return [step for step in plan if step.name in needed]


def _act(context: StepContext) -> None:
    module, _, function = context.step.action.partition(":")
    try:
        getattr(import_module(module), function)(context)
    except SystemExit as stop:
        # A library that ends the process must not pass for a finished job.
        raise RuntimeError from stop
    except Exception as error:
        # Polars does not always say that it ran out of room.
        if shutil.disk_usage(context.job.folder.root).free == 0:
            raise OSError(errno.ENOSPC, "") from error
        raise


def _gathered[T](items: Iterable[T], seconds: float) -> Iterator[list[T]]:
    """The items in lists, each of those that came within about so many seconds."""
    waiting, due = [], time.monotonic() + seconds
    for item in items:
        waiting.append(item)
        if time.monotonic() > due:
            yield waiting
            waiting, due = [], time.monotonic() + seconds
    yield waiting


class _Run:
    def __init__(
        self, job: Job, plan: Sequence[Step], progress: Progress, manifest: Manifest
    ) -> None:
        self._job = job
        self._plan = plan
        self._progress = progress
        self._manifest = manifest

    def bring_up_to_date(self, steps: Sequence[Step], whole_plan: bool) -> RunSummary:
        summary = RunSummary()
        for title, group in itertools.groupby(steps, lambda step: step.group or step.title):
            members = list(group)
            stale = [step for step in members if self._manifest.why_stale(step)]
            if stale:
                with self._progress.working(title) as advance:
                    self._run(stale, advance)
            else:
                self._progress.say("current", title, "dim")
            for step in members:
                (summary.ran if step in stale else summary.current).append(step.name)
                summary.warnings += self._manifest.steps[step.name]["warnings"]
        if whole_plan:
            planned = {step.name for step in self._plan}
            self._withdraw(self._unplanned(planned))
            for cache in (self._job.folder.restricted / CACHE).glob("*"):
                if cache.name not in planned:
                    clear_cache(cache)
        self._manifest.save()
        self._manifest.written.compact()
        summary.warnings = list(dict.fromkeys(summary.warnings))
        for warning in summary.warnings:
            self._progress.say("warning", warning, "yellow")
        summary.warnings += self._manifest.written.notices
        return summary

    def _run(self, steps: Sequence[Step], advance: Callable[[str], None]) -> None:
        # A killed run leaves its staging folders behind.
        clear_staging(self._job.folder)
        pool = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1))
        each = pool.map if all(step.concurrent for step in steps) else map
        try:
            staged = each(partial(self._stage, advance=advance, shared={}), steps)
            # The manifest grows with the steps, so saving it for each of thousands would be slow.
            for finished in _gathered(staged, _SECONDS_BETWEEN_SAVES):
                for context, causes in finished:
                    self._commit(context, causes)
                self._manifest.save()
        finally:
            pool.shutdown(cancel_futures=True)
            clear_staging(self._job.folder)

    def _stage(
        self, step: Step, advance: Callable[[str], None], shared: dict[Any, Any]
    ) -> tuple[StepContext, dict[str, object]]:
        if step.group:
            advance(step.title)
        context = StepContext(self._job, step, advance, shared)
        before = {label: signature(path) for label, path in step.inputs.items()}
        with ThreadPoolExecutor(1) as hashing:
            causes = hashing.submit(self._manifest.causes, step)
            _act(context)
        for label, path in step.inputs.items():
            if signature(path) != before[label]:
                raise DataRefused(
                    f"{label} changed while it was being read. Run the job again once it has "
                    "been saved or copied in full."
                )
        return context, causes.result()

    def _commit(self, context: StepContext, causes: dict[str, object]) -> None:
        manifest, name = self._manifest, context.step.name
        root, outputs, file_digests = self._job.folder.root, {}, {}
        for relative, staged in sorted(context.staged.items()):
            digests = hash_files(staged)
            outputs[relative] = digests.get(staged) or hash_directory_listing(staged, digests)
            file_digests[relative] = {
                root / relative / file.relative_to(staged): digest
                for file, digest in digests.items()
            }
            manifest.written.refuse_to_replace_inputs(root / relative, file_digests[relative])
        unchanged = manifest.steps.get(name, {}).get("outputs") == outputs
        # What was built on the old outputs goes first: it would look finished, and it may hold
        # someone who has since opted out.
        keeps = unchanged or context.step.preparatory
        self._withdraw([name] if keeps else [name, *manifest.dependants(name)])
        if not keeps:
            self._clear_caches_built_on(context.step)
        for relative, staged in context.staged.items():
            manifest.written.install(staged, root / relative, file_digests[relative])
        manifest.output_hashes(outputs)
        manifest.steps[name] = causes | {"outputs": outputs, "warnings": context.warnings}

    def _clear_caches_built_on(self, changed: Step) -> None:
        for step in self._plan:
            if step.pooled_cache and changed in _needed_for(step.name, self._plan):
                clear_cache(self._job.folder.restricted / CACHE / step.name)

    def _unplanned(self, planned: set[str]) -> list[str]:
        dropped = [name for name in self._manifest.steps if name not in planned]
        return [n for name in dropped for n in (name, *self._manifest.dependants(name))]

    def _withdraw(self, names: Sequence[str]) -> None:
        for name in reversed(names):
            record = self._manifest.steps.pop(name, {})
            owned = {out for other in self._manifest.steps.values() for out in other["outputs"]}
            adopt_outputs(self._manifest.written, self._job.folder.root, record.get("outputs", {}))
            for relative in set(record.get("outputs", {})) - owned:
                self._manifest.written.discard(self._job.folder.root / relative)
