"""Where the gate leaves its facts about a pack, for the checkers' commands to read."""

FORMAT_VERSION = 3
"""Increment this when the gate closes a leak: a pack of any other version cannot be released."""
FACTS, PEOPLE, CLAIMS = "facts.json", "people.parquet", "claims.json"
