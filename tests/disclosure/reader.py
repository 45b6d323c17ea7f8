"""A determined reader of a pack. It sees the exported CSV files, and shares no code with the gate.

It writes down all that the files and the published rules imply about one cohort, and asks a
solver how far each hidden count can move.
"""

import csv
from collections import Counter
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

PARTS = {"mace3": ["cv_death", "mi", "stroke"], "mace4": ["mace3", "unplanned_revasc"]}
NESTED = [("cv_death", "all_cause_death"), *((p, o) for o, parts in PARTS.items() for p in parts)]
FAR = 10_000


def less(left, right):
    difference = Counter(left)
    difference.subtract(right)
    return difference


def added(terms):
    return sum(terms, Counter())


class Reader:
    """`derives` says whether the pack follows the published rule for its largest parts."""

    def __init__(self, folder, derives=True):
        self.derives, self.rows, self.hidden = derives, [], {}
        tables = {
            path.stem: list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
            for path in folder.glob("*.csv")
        }
        self._read_groups(tables.get("outcome_totals", []))
        self._read_flow(tables.get("flow", []))
        if "outcome_totals" in tables:
            self._read_table_one(tables["table1"])
            self._read_outcomes(tables)

    def narrowest(self):
        """The hidden counts that have fewer than three possible values, with their ranges."""
        if not self.hidden:
            return {}
        terms = [row[0] for row in self.rows] + list(self.hidden.values())
        place = {key: i for i, key in enumerate(dict.fromkeys(k for t in terms for k in t))}
        cells = [(c, r, place[k]) for r, term in enumerate(terms) for k, c in term.items()]
        values, *places = zip(*cells, strict=True)
        matrix = sparse.csr_array((values, places), shape=(len(terms), len(place)))
        limits = LinearConstraint(matrix[: len(self.rows)], *np.array([r[1:] for r in self.rows]).T)
        hidden = matrix[len(self.rows) :].toarray()
        found = []

        def open_ones(pull):
            solved = milp(pull, constraints=limits, integrality=1, bounds=Bounds(0, FAR))
            assert solved.status == 0, "The pack contradicts its own rules"
            found.append(hidden @ np.rint(solved.x))
            return np.ptp(found, axis=0) < 2

        open_ones(hidden.sum(axis=0))
        is_open = open_ones(-hidden.sum(axis=0))
        random = np.random.default_rng(0)
        for _ in range(3):
            if is_open.sum() > 1:
                pull = random.choice([-1, 1], is_open.sum()) @ hidden[is_open]
                open_ones(pull)
                is_open = open_ones(-pull)
        for secret, row in enumerate(hidden):
            for direction in (1, -1):
                if is_open[secret]:
                    is_open = open_ones(direction * row)
        ranges = zip(self.hidden, np.min(found, 0), np.max(found, 0), is_open, strict=True)
        return {name: (int(low), int(high)) for name, low, high, is_narrow in ranges if is_narrow}

    def _between(self, term, low, high=FAR):
        self.rows.append((term, low, high))

    def _printed(self, term, cell, name, is_derived=False):
        if cell == "*":
            self._between(term, 0, 9)
            self.hidden[name] = term
        elif cell.isdigit() and is_derived:
            self._between(term, max(10, int(cell) - 4), int(cell) + 4)
        elif cell.isdigit():
            self._between(term, max(10, int(cell) - 2), int(cell) + 2)

    def _read_flow(self, steps):
        if not steps:
            return
        counts = {row["reason"]: row["n"] for row in steps}
        assessed, included = counts.pop("assessed"), counts.pop("included")
        together = counts.pop("hidden_together", "*" if self.derives else "")
        for reason, cell in counts.items():
            self._printed(Counter([reason]), cell, reason)
        self._printed(self._sum("All", "size"), included, "included")
        self._printed(
            Counter([*counts]) + self._sum("All", "size"), assessed, "assessed", self.derives
        )
        hidden = Counter(reason for reason, cell in counts.items() if cell == "*")
        if together == "*":
            self._between(hidden, 0, 9)
        elif together:
            # Two steps of 9 print as 15, and six that add up to 53 or 54 as 50.
            moved = {15: (13, 18), 20: (19, 22), 50: (48, 54), 55: (55, 57)}
            label = int(together)
            self._between(hidden, *moved.get(label, (max(10, label - 2), label + 2)))

    def _read_groups(self, totals):
        """Negative tests have no segments, and a pool of all positive ones is the positives."""
        sizes = {row["group"]: int(row["n"]) for row in totals if row["n"].isdigit()}
        self.sizes, self.derived = sizes, set()
        self.leaves = {"All": ["0", "1-2", "3+", "unknown"], "Negative": ["0"]}
        self.leaves["Positive"] = ["1-2", "3+"]
        self.leaves |= {n: n.split(" or ") for n in sizes if n not in self.leaves}
        segments = [name for name in sizes if name not in ("All", "Positive", "Negative")]
        splits = [("All", segments)]
        if "Positive" in sizes:
            splits = [("All", ["Positive", "Negative"]), ("Negative", ["0"])]
            splits += [("Positive", [name for name in segments if name != "0"])]
            # A pool that straddles the test results is not worth the reader's trouble.
            if "0" not in sizes:
                splits = splits[:1]
                self.leaves = {n: self.leaves[n] for n in ("All", "Positive", "Negative")}
        for parent, parts in splits:
            # The largest part may have been corrected for up to nine people with no group.
            if parts and self.derives and sum(sizes[part] for part in parts) >= sizes[parent] - 15:
                # The largest by its own label, which is within ten of what is printed.
                largest = max(sizes[part] for part in parts)
                self.derived |= {part for part in parts if sizes[part] >= largest - 10}
        for group, size in sizes.items():
            if group in self.leaves:
                self._printed(self._sum(group, "size"), str(size), group, group in self.derived)

    def _sum(self, group, what):
        return Counter((what, leaf) for leaf in self.leaves[group])

    def _read_table_one(self, rows):
        for variable in dict.fromkeys(row["variable"] for row in rows if row["n_missing"]):
            own = [r for r in rows if r["variable"] == variable and "of which" not in r["level"]]
            levels = list(dict.fromkeys(row["level"] for row in own))
            for leaf in self.leaves["All"]:
                is_flag = levels == [""] and not own[0]["median"]
                classes = [*levels, "missing", *(["no"] if is_flag else [])]
                whole = Counter(((variable, level), leaf) for level in classes)
                self._between(less(whole, [("size", leaf)]), 0, 0)
            counts = {
                r["level"]: int(r["n"]) for r in own if r["group"] == "All" and r["n"].isdigit()
            }
            for row in own:
                group, level = row["group"], row["level"]
                is_derived = group in self.derived
                missing = self._sum(group, (variable, "missing"))
                self._printed(missing, row["n_missing"], (variable, "missing", group), is_derived)
                if row["median"]:
                    recorded = self._sum(group, (variable, ""))
                    self._printed(recorded, row["n"], (variable, "recorded", group), self.derives)
                else:
                    if level in counts and level and self.derives:
                        is_derived |= counts[level] >= max(counts.values()) - 20
                    cells = self._sum(group, (variable, level))
                    self._printed(cells, row["n"], (variable, level, group), is_derived)

    def _read_outcomes(self, tables):
        totals, windows = (
            [row for row in tables[name] if row["group"] in self.leaves]
            for name in ("outcome_totals", "outcome_windows")
        )
        windows = [row for row in windows if row["n_entered"] != "-"]
        curves = [r for r in tables.get("outcome_curves", []) if r["group"] in self.leaves]
        last = max(float(row["to_year"]) for row in windows)
        ends = sorted({float(row["to_year"]) for row in windows})
        self._relate(list(dict.fromkeys(row["outcome"] for row in totals)), curves, ends)

        # Each window that follows another starts at a printed cumulative count.
        cumulative = {(r["outcome"], r["group"], last): r["n_events"] for r in totals}
        so_far = Counter()
        for row in windows:
            series, start, end = (row["outcome"], row["group"]), row["from_year"], row["to_year"]
            events = less(self._events(*series, float(end)), self._events(*series, float(start)))
            self._printed(events, row["n_events"], (*series, start, end), self.derives)
            if float(start):
                self._read_at_risk(*series, float(start), row["n_entered"], so_far[series])
            if self.derives and float(end) < last:
                so_far[series] += int(row["n_events"])
                cumulative[*series, float(end)] = str(so_far[series])
        cumulative |= {(r["outcome"], r["group"], float(r["year"])): r["n_events"] for r in curves}
        for key, cell in cumulative.items():
            self._printed(self._events(*key), cell, key, key[1] in self.derived)
        for inner, outer in NESTED:
            for (outcome, group, year), cell in cumulative.items():
                other = cumulative.get((outer, group, year), "")
                is_pair = outcome == inner and cell.isdigit() and other.isdigit()
                if is_pair and int(other) - int(cell) <= 5 and group not in self.derived:
                    more = less(*(self._events(o, group, year) for o in (outer, inner)))
                    self.hidden[outer, "less", inner, group, year] = more

    def _events(self, outcome, group, year):
        return self._sum(group, ("events", outcome, year)) if year else Counter()

    def _read_at_risk(self, outcome, group, year, cell, event_count):
        left = self._sum(group, ("left", outcome, year))
        at_risk = less(self._sum(group, "size"), left + self._events(outcome, group, year))
        self._printed(at_risk, cell, (outcome, group, year, "at risk"), self.derives)
        if self.derives and cell.isdigit() and int(cell) >= self.sizes[group] - event_count - 5:
            self.hidden[outcome, group, year, "left"] = left

    def _relate(self, outcomes, curves, ends):
        """What is true of any cohort."""
        years = sorted({*ends, *(float(row["year"]) for row in curves)} - {0})
        for leaf in self.leaves["All"]:

            def count(what, outcome, year, leaf=leaf):
                return Counter([((what, outcome, year), leaf)])

            def ended(outcome, year):
                return count("events", outcome, year) + count("left", outcome, year)

            for outcome in outcomes:
                self._between(less([("size", leaf)], ended(outcome, ends[-1])), 0)
                for what, times in (("events", years), ("left", ends)):
                    for earlier, later in pairwise(times):
                        self._between(less(*(count(what, outcome, t) for t in (later, earlier))), 0)
            for year in years:
                for inner, outer in NESTED:
                    self._between(less(*(count("events", o, year) for o in (outer, inner))), 0)
                for outer, parts in PARTS.items():
                    each = added(count("events", part, year) for part in parts)
                    self._between(less(each, count("events", outer, year)), 0)
            for year in ends:
                self._between(less(ended("cv_death", year), ended("all_cause_death", year)), 0, 0)
                for inner, outer in NESTED:
                    self._between(less(ended(outer, year), ended(inner, year)), 0)
                    self._between(less(*(count("left", o, year) for o in (inner, outer))), 0)
