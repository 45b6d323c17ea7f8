"""Texture features from their matrices. Those with directions are averaged over them."""

import numpy as np

from finesse_sde.imaging.radiomics.matrices import GreyLevels, Matrices, SizeMatrix
from finesse_sde.stats.arrays import ratio

# Runs, zones and dependences share their formulae. Each row gives one's three names.
_SIZE_FEATURES = {
    "small": ("ShortRunEmphasis", "SmallAreaEmphasis", "SmallDependenceEmphasis"),
    "large": ("LongRunEmphasis", "LargeAreaEmphasis", "LargeDependenceEmphasis"),
    "low": ("LowGrayLevelRunEmphasis", "LowGrayLevelZoneEmphasis", "LowGrayLevelEmphasis"),
    "high": ("HighGrayLevelRunEmphasis", "HighGrayLevelZoneEmphasis", "HighGrayLevelEmphasis"),
    **{
        f"{size}_{grey.lower()}": tuple(f"{kind}{grey}GrayLevelEmphasis" for kind in kinds)
        for size, kinds in (
            ("small", ("ShortRun", "SmallArea", "SmallDependence")),
            ("large", ("LongRun", "LargeArea", "LargeDependence")),
        )
        for grey in ("Low", "High")
    },
    "grey_unevenness": ("GrayLevelNonUniformity",) * 3,
    "grey_unevenness_share": (*("GrayLevelNonUniformityNormalized",) * 2, None),
    "grey_variance": ("GrayLevelVariance",) * 3,
    "size_unevenness": (
        "RunLengthNonUniformity",
        "SizeZoneNonUniformity",
        "DependenceNonUniformity",
    ),
    "size_unevenness_share": (
        "RunLengthNonUniformityNormalized",
        "SizeZoneNonUniformityNormalized",
        "DependenceNonUniformityNormalized",
    ),
    "size_variance": ("RunVariance", "ZoneVariance", "DependenceVariance"),
    "per_voxel": ("RunPercentage", "ZonePercentage", None),
    "entropy": ("RunEntropy", "ZoneEntropy", "DependenceEntropy"),
}
FLAT_COARSENESS = 1e6
"""PyRadiomics' stand-in for the infinite coarseness of a single grey level."""


def texture_features(grey: GreyLevels, matrices: Matrices) -> dict[str, dict[str, float]]:
    """By family, then by name."""
    families = {
        "glcm": _co_occurrence(matrices.pairs, grey.bins),
        "ngtdm": _tone_differences(matrices.differences, grey),
    }
    by_size = {"glrlm": matrices.runs, "glszm": matrices.zones, "gldm": matrices.dependences}
    for place, (family, matrix) in enumerate(by_size.items()):
        values = _by_size(matrix, grey)
        families[family] = {
            name: values[key] for key, names in _SIZE_FEATURES.items() if (name := names[place])
        }
    return families


def entropy(shares: np.ndarray) -> np.ndarray:
    """In bits, along the last axis."""
    return 0.0 - np.vecdot(shares, np.log2(shares + (shares == 0)))


def _averaged(by_direction: dict[str, np.ndarray]) -> dict[str, float]:
    means = np.mean(list(by_direction.values()), axis=1)
    return dict(zip(by_direction, means.tolist(), strict=True))


def _variance(shares: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.vecdot(shares, (values - (shares @ values)[:, None]) ** 2)


def _co_occurrence(pairs: np.ndarray, bins: np.ndarray) -> dict[str, float]:
    totals = 2 * pairs.sum(axis=(1, 2))
    joint = (pairs + pairs.mT) / totals[:, None, None]
    cells, margin = joint.reshape(len(joint), -1), joint.sum(axis=2)
    sums, by_sum = _pooled(cells, np.add.outer(bins, bins))
    gaps, by_gap = _pooled(cells, np.abs(np.subtract.outer(bins, bins)))
    mean, variance, top = margin @ bins, _variance(margin, bins), bins[-1]
    centred = bins - mean[:, None]
    covariance = np.einsum("dij,di,dj->d", joint, centred, centred)
    spread = sums - 2 * mean[:, None]
    clustering = by_sum * spread * spread
    own_entropy, joint_entropy = entropy(margin), entropy(cells)
    information = np.maximum(2 * own_entropy - joint_entropy, 0)
    return _averaged(
        {
            "Autocorrelation": covariance + mean**2,
            "ClusterProminence": np.vecdot(clustering, spread * spread),
            "ClusterShade": np.vecdot(clustering, spread),
            "ClusterTendency": clustering.sum(axis=1),
            "Contrast": by_gap @ gaps**2,
            "Correlation": ratio(covariance, variance, 1),
            "DifferenceAverage": by_gap @ gaps,
            "DifferenceEntropy": entropy(by_gap),
            "DifferenceVariance": _variance(by_gap, gaps),
            "Id": by_gap @ (1 / (1 + gaps)),
            "Idm": by_gap @ (1 / (1 + gaps**2)),
            "Idmn": by_gap @ (1 / (1 + (gaps / top) ** 2)),
            "Idn": by_gap @ (1 / (1 + gaps / top)),
            "Imc1": ratio(-information, own_entropy),
            "Imc2": np.sqrt(-np.expm1(-2 * information)),
            "InverseVariance": by_gap[:, 1:] @ (1 / gaps[1:] ** 2),
            "JointAverage": mean,
            "JointEnergy": np.vecdot(cells, cells),
            "JointEntropy": joint_entropy,
            "MCC": _maximal_correlation(joint, margin),
            "MaximumProbability": cells.max(axis=1),
            "SumAverage": 2 * mean,
            "SumEntropy": entropy(by_sum),
            "SumSquares": variance,
        }
    )


def _pooled(cells: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every key from 0, and each direction's total for it."""
    totals = np.array([np.bincount(keys.ravel(), direction) for direction in cells])
    return np.arange(totals.shape[1], dtype=float), totals


def _maximal_correlation(joint: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """The IBSI's matrix is similar to the square of a symmetric one, so its roots are real."""
    if margin.shape[1] == 1:
        return np.ones(len(margin))
    weights = ratio(1, np.sqrt(margin))
    roots = np.linalg.eigvalsh(joint * weights[:, :, None] * weights[:, None, :])
    return np.minimum(np.sort(np.abs(roots))[:, -2], 1)


def _by_size(matrix: SizeMatrix, grey: GreyLevels) -> dict[str, float]:
    totals = matrix.counts.sum(axis=(1, 2))
    shares = matrix.counts / totals[:, None, None]
    by_level, by_size = shares.sum(axis=2), shares.sum(axis=1)
    high, large = np.square(grey.bins, dtype=float), np.square(matrix.sizes, dtype=float)
    small_by_level, large_by_level = shares @ (1 / large), shares @ large
    grey_unevenness, size_unevenness = np.vecdot(by_level, by_level), np.vecdot(by_size, by_size)
    return _averaged(
        {
            "small": by_size @ (1 / large),
            "large": by_size @ large,
            "low": by_level @ (1 / high),
            "high": by_level @ high,
            "small_low": small_by_level @ (1 / high),
            "small_high": small_by_level @ high,
            "large_low": large_by_level @ (1 / high),
            "large_high": large_by_level @ high,
            "grey_unevenness": grey_unevenness * totals,
            "grey_unevenness_share": grey_unevenness,
            "grey_variance": _variance(by_level, grey.bins),
            "size_unevenness": size_unevenness * totals,
            "size_unevenness_share": size_unevenness,
            "size_variance": _variance(by_size, matrix.sizes),
            "per_voxel": totals / grey.counts.sum(),
            "entropy": entropy(shares.reshape(len(shares), -1)),
        }
    )


def _tone_differences(differences: np.ndarray, grey: GreyLevels) -> dict[str, float]:
    voxels, levels = grey.counts.sum(), len(grey.bins)
    shares = grey.counts / voxels
    weighted, total = shares * differences, differences.sum()
    gaps = np.abs(np.subtract.outer(grey.bins, grey.bins)).astype(float)
    both = np.add.outer(shares, shares)
    masses = grey.bins * grey.counts
    swing = np.abs(np.subtract.outer(masses, masses)).sum() / voxels
    contrast = shares @ gaps**2 @ shares * total / voxels
    return {
        "Busyness": weighted.sum() / swing if swing else 0.0,
        "Coarseness": 1 / weighted.sum() if total else FLAT_COARSENESS,
        "Complexity": (gaps * np.add.outer(weighted, weighted) / both).sum() / voxels,
        "Contrast": contrast / (levels * (levels - 1)) if levels > 1 else 0.0,
        "Strength": (both * gaps**2).sum() / total if total else 0.0,
    }
