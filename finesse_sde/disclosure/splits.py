"""Arranges a result's groups as a tree, so that each is printed once and none is nearly another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from finesse_sde.core.wording import listed
from finesse_sde.disclosure.derived_counts import correct_size, fit_size
from finesse_sde.disclosure.labels import Labels
from finesse_sde.results.kinds import EVERYONE, Grouping
from finesse_sde.results.members import any_of, level_masks


@dataclass(frozen=True, eq=False)
class Group:
    grouping: str
    name: str
    members: np.ndarray
    """`true_members` with a few people counted in or out, so that groups nest exactly."""
    size: int
    """The label of `members`."""
    true_members: np.ndarray
    printed_size: int
    """The label of `true_members`. It equals `size` unless that would be too far out."""
    term_count: int = 1
    """How many independently rounded counts each of its labels is derived from."""

    @property
    def is_altered(self) -> bool:
        return not np.array_equal(self.members, self.true_members)


@dataclass(frozen=True, eq=False)
class Split:
    parent: Group
    parts: list[Group]
    derived: int | None
    """The part that is printed as the parent less the others. None if the parts leave out many."""
    derived_size_bounds: tuple[int, float] = (0, math.inf)


@dataclass
class Tree:
    root: Group
    splits: list[Split] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)
    """In the order of the groupings and their levels, after the root."""
    repairs: list[str] = field(default_factory=list)

    def strata(self) -> np.ndarray:
        """A number for each person, shared by those who are in the same groups."""
        codes = np.zeros(len(self.root.members), np.int64)
        for group in self.groups:
            codes = 4 * codes + 2 * group.members + group.true_members
            codes = np.unique(codes, return_inverse=True)[1]
        return codes


def tree_of(people: pl.DataFrame, groupings: Sequence[Grouping], size: int, labels: Labels) -> Tree:
    everyone = np.ones(len(people), bool)
    tree = Tree(Group(EVERYONE, EVERYONE, everyone, size, everyone, size))
    for grouping in groupings:
        masks = level_masks(people, grouping)
        pools = pooled([[int(mask.sum())] for mask in masks.values()], labels, ordered=True)
        if len(pools) < len(masks):
            tree.repairs.append(f"{grouping.label}: small groups were pooled or left out.")
        if len(pools) > 1:
            names, members = list(masks), np.array(list(masks.values()))
            levels = {listed((names[i] for i in p), "or"): any_of(members[p]) for p in pools}
            _graft(tree, grouping.label, levels, labels)
    return tree


def pooled(counts: Sequence[Sequence[int]], labels: Labels, ordered: bool) -> list[list[int]]:
    """Joins levels until none has a small count in any group. Empty if they never stop having one.

    Ordered levels join the next in order. Other small levels join each other. What is left over
    joins the last pool, so the choice of partner never depends on a hidden count.
    """

    def is_large(pool: list[int]) -> bool:
        return bool(pool) and not labels.is_small(np.array(counts)[pool].sum(axis=0).min())

    pools: list[list[int]] = []
    waiting: list[int] = []
    for level in range(len(counts)):
        if ordered and is_large([*waiting, level]):
            pools, waiting = [*pools, [*waiting, level]], []
        elif not ordered and is_large([level]):
            pools.append([level])
        else:
            waiting.append(level)
    if is_large(waiting):
        return [*pools, waiting]
    return [*pools[:-1], sorted(pools[-1] + waiting)] if pools else []


def _graft(tree: Tree, grouping: str, levels: dict[str, np.ndarray], labels: Labels) -> None:
    """Each level goes under the smallest group that holds all but a few of its people."""
    children: dict[Group, dict[str, np.ndarray]] = {}
    for name, members in levels.items():
        holders = (
            group
            for group in tree.groups
            if labels.is_small((members & ~group.members).sum())
            and not labels.is_small((members & group.members).sum())
        )
        parent = min(holders, key=lambda group: group.members.sum(), default=tree.root)
        children.setdefault(parent, {})[name] = members
    splits = [_split(parent, grouping, parts, labels) for parent, parts in children.items()]
    parts = {part.name: part for split in splits for part in split.parts}
    tree.splits += splits
    tree.groups += [parts[name] for name in levels]
    tree.repairs += [
        f"{name}: a few people were counted in or out, so that it is not nearly another group."
        for name in levels
        if parts[name].is_altered
    ]


def _split(parent: Group, grouping: str, parts: dict[str, np.ndarray], labels: Labels) -> Split:
    members = [true_members & parent.members for true_members in parts.values()]
    sizes = [labels.rounded(int(mask.sum())) for mask in members]
    rest = parent.members & ~any_of(members)
    derived, term_counts, bounds = None, [1] * len(parts), (0, math.inf)
    if labels.is_small(rest.sum()):
        # The largest part takes in the few who are left, so nobody can subtract to find them.
        derived = int(np.argmax(sizes))
        members[derived] = members[derived] | rest
        term_counts[derived] = parent.term_count + len(parts) - 1
        remainder = parent.size - sum(sizes) + sizes[derived]
        sizes[derived], bounds = fit_size(remainder, members[derived], term_counts[derived], labels)
    groups = [
        Group(grouping, name, mask, size, true_mask, correct_size(size, true_mask, labels), terms)
        for (name, true_mask), mask, size, terms in zip(
            parts.items(), members, sizes, term_counts, strict=True
        )
    ]
    return Split(parent, groups, derived, bounds)
