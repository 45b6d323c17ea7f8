"""Small pieces of English that messages and pages share."""

from collections.abc import Iterable


def counted(number: int, singular: str, plural: str = "") -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    *first, last = [*items] or [""]
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def abridged(items: Iterable[str], most: int = 5) -> str:
    """As `listed`, but ending in "and 3 more" if there are many."""
    names = list(items)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return listed(names)


def printable(text: str) -> str:
    """One line, without the control characters that a terminal would obey."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
