"""Audits a pack together with what earlier releases printed about the very same cohort."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from finesse_sde.disclosure.claims import Claims
from finesse_sde.review.ledger import Release
from finesse_sde.review.pack import Pack, claims_file
from finesse_sde.settings.disclosure import DisclosureRules

_KEPT_WHOLE = 3
"""Of older releases only the groups that these or the pack count are kept, or each model that was
ever released would add a second to every check."""


@dataclass(frozen=True)
class Narrowing:
    """A small count that a reader could work out, from some files and some earlier releases."""

    secret: str
    files: tuple[str, ...]
    releases: tuple[str, ...]


def claims_of(pack: Pack, files: Sequence[str]) -> bytes:
    """What the ledger keeps of the counts in those files."""
    claims, results = _own_claims(pack), {pack.files[name].result for name in files}
    made = [claim for claim in claims.made if claim.source in results]
    return json.dumps(Claims(made, claims.nestings).to_json()).encode()


def narrowings(pack: Pack, releases: Sequence[Release]) -> list[Narrowing]:
    same_cohort = [release for release in releases if release.cohort == pack.cohort]
    if not same_cohort:
        return []
    ours = _own_claims(pack)
    stored = {release.claims_sha256: release for release in same_cohort}
    earlier = {key: Claims.from_json(json.loads(r.claims())) for key, r in stored.items()}
    # The gate has already audited whatever this pack prints again.
    printed = set(ours.made)
    unaudited = {key for key, claims in earlier.items() if not printed.issuperset(claims.made)}
    if not unaudited:
        return []

    # SciPy is slow to import, and most packs never get this far.
    from finesse_sde.disclosure.joint import find_leak
    from finesse_sde.disclosure.labels import Labels

    whole = [claims for key, claims in earlier.items() if key in unaudited][-_KEPT_WHOLE:]
    groups = {claim.count.group for claims in (*whole, ours) for claim in claims.made}
    settled = [c for claims in earlier.values() for c in claims.made if c.count.group in groups]
    nestings = [nesting for claims in (*whole, ours) for nesting in claims.nestings]
    names = tuple(release.name for release in same_cohort if release.claims_sha256 in unaudited)
    found, left, labels = [], ours.made, Labels(DisclosureRules(**pack.rules))
    while leak := find_leak(settled, left, nestings, labels):
        result = leak.culprit.source
        files = tuple(name for name, file in pack.files.items() if file.result == result)
        found.append(Narrowing(leak.secret, files, names))
        left = [claim for claim in left if claim.source != result]
    return found


def _own_claims(pack: Pack) -> Claims:
    return Claims.from_json(json.loads(claims_file(pack.folder).read_bytes()))
