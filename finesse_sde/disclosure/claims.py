"""What a pack tells its reader about counts of people, in terms that every table shares.

Claims name nobody, so the ledger can keep them and set them beside those of a later pack.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

EVER = 1e6
"""Later than any follow-up, so an outcome's count by then is its total."""
WHOLE_GROUP = 2e6
"""Later still: by then a count has taken in those without the event, and is the group's size."""
WHOLE_RESULT = "the whole result"
"""The repair for a claim that has no milder one."""


class Count(NamedTuple):
    """The people of a group whose outcome came after `start` and by `end`."""

    group: str
    outcome: str = ""
    """Its events, as `definition_from` joins them."""
    start: float = 0
    end: float = WHOLE_GROUP

    def rest(self) -> Count:
        """Those of the group who had not had the outcome by `end`."""
        return self._replace(start=self.end, end=WHOLE_GROUP)


@dataclass(frozen=True)
class Claim:
    """A reader knows that a count lies from `low` to `high`."""

    count: Count
    truth: int
    low: int
    high: int | None
    secret: str = field(default="", compare=False)
    """Its name for the checkers, if the count is hidden."""
    source: str = field(default="", compare=False)
    """The result that makes it."""
    repair: Hashable = field(default=WHOLE_RESULT, compare=False)
    """What its table must leave out so as not to make it. It is not stored."""


class Nesting(NamedTuple):
    """Groups that share nobody, and lie inside another."""

    parent: str
    parts: tuple[str, ...]
    is_whole: bool


@dataclass(frozen=True)
class Claims:
    made: list[Claim]
    nestings: list[Nesting]

    def to_json(self) -> dict[str, Any]:
        made = [[*c.count, c.truth, c.low, c.high, c.secret, c.source] for c in self.made]
        return {"made": made, "nestings": self.nestings}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Claims:
        return cls(
            [Claim(Count(*row[:4]), *row[4:]) for row in stored["made"]],
            [Nesting(parent, tuple(parts), whole) for parent, parts, whole in stored["nestings"]],
        )
