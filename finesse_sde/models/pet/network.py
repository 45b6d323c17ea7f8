"""The network: two convolutions that wrap around the angle, then two dense layers.

Its output is the log odds of dying within a year. Maps are laid out scan by ring by angle by map.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

Weights = dict[str, Any]

_HIDDEN_UNITS = 16
_FILTERS = 4
# Beside the mean over the heart, each place's own features enter faintly. There are many of them,
# and at full strength the network learns its training patients by heart before it learns the risk.
_REGIONAL_SCALE = 0.03
_FURTHEST = 8.0
"""In standard deviations: one wild value must not decide a risk."""
_EXACT = jax.lax.Precision.HIGHEST


class Inputs(NamedTuple):
    maps: Any
    numbers: Any
    """Scan by variable, with NaN for what is unknown."""

    def take(self, rows: Any) -> Inputs:
        return Inputs(self.maps[rows], self.numbers[rows])


class Scaling(NamedTuple):
    """Learned from a network's own training scans. Their median, cell by cell, becomes zero."""

    map_centre: Any
    map_spread: Any
    regional_spread: Any
    """The part of `map_spread` that lies within scans."""
    number_centre: Any
    number_spread: Any

    @classmethod
    def learn(cls, inputs: Inputs) -> Scaling:
        centre = np.median(inputs.maps, axis=0)
        departures = (inputs.maps - centre).reshape(len(inputs.maps), -1, centre.shape[-1])
        spread = departures.std(axis=(0, 1), dtype=float)
        within = np.sqrt(departures.var(axis=1).mean(axis=0, dtype=float))
        numbers = np.ma.masked_invalid(inputs.numbers.astype(float))
        parts = (
            centre,
            np.where(spread > 1e-6, spread, np.inf),
            np.maximum(within / np.maximum(spread, 1e-6), 0.1),
            np.ma.median(numbers, axis=0).filled(0),
            np.ma.masked_less(numbers.std(axis=0), 1e-6).filled(np.inf),
        )
        return cls(*(part.astype(np.float32) for part in parts))

    def __call__(self, inputs: Inputs) -> Inputs:
        maps = (inputs.maps - self.map_centre) / self.map_spread
        numbers = jnp.nan_to_num((inputs.numbers - self.number_centre) / self.number_spread)
        return Inputs(*(part.clip(-_FURTHEST, _FURTHEST) for part in (maps, numbers)))


class Network(NamedTuple):
    weights: Weights
    scaling: Scaling


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit`, with a GPU held to the same sums in the same order on every run."""

    @cache
    def for_this_machine() -> Callable[..., Any]:
        on_gpu = jax.default_backend() == "gpu"
        options = {"xla_gpu_deterministic_ops": True} if on_gpu else None
        return jax.jit(function, compiler_options=options)

    return wraps(function)(lambda *arguments: for_this_machine()(*arguments))


def initial_weights(rng: np.random.Generator, inputs: Inputs, channels: int) -> Weights:
    _, rings, angles, maps = inputs.maps.shape
    shapes = {
        "first": (4, 4, _FILTERS * maps),
        "second": (3, 3, _FILTERS * maps, channels),
        "hidden": (channels + inputs.numbers.shape[1], _HIDDEN_UNITS),
        "regional": (rings * angles // 4 * channels, _HIDDEN_UNITS),
        "output": (_HIDDEN_UNITS, 1),
    }
    weights = {}
    for name, shape in shapes.items():
        spread = (0.2 if name in ("first", "second") else 1) / np.sqrt(np.prod(shape[:-1]))
        weights[name] = rng.normal(0, spread, shape)
        if name != "regional":
            weights[f"{name}_bias"] = np.zeros(shape[-1])
    # The first filters start out finding what is low or high. From noise alone, a few hundred
    # deaths are too few to find that.
    weights["first"] += np.repeat([-1, 1, -1, 1], maps)
    weights["first_bias"] -= np.repeat([0, 0, 0.5, 0.5], maps)
    return {name: values.astype(np.float32) for name, values in weights.items()}


def filters_of(maps: int) -> np.ndarray:
    """Map by filter: 1 where the filter reads that map."""
    return np.tile(np.eye(maps, dtype=np.float32), _FILTERS)


def filtered(network: Network, maps: jax.Array) -> jax.Array:
    """The first convolution, which halves the grid and takes each map by itself.

    Two filters see the map, and two its departure from its own mean.
    """
    kernel, count = network.weights["first"] / 16, maps.shape[-1]
    # A full kernel that is mostly zeros is quicker on a CPU than XLA's convolution by channel.
    sums = _convolve(maps, kernel[:, :, None] * filters_of(count), stride=2)
    means = jnp.tile(maps.mean(axis=(1, 2), keepdims=True), _FILTERS) * kernel.sum(axis=(0, 1))
    departures = (sums - means) / jnp.tile(network.scaling.regional_spread, _FILTERS)
    is_regional = np.repeat([False, False, True, True], count)
    return jax.nn.relu(jnp.where(is_regional, departures, sums) + network.weights["first_bias"])


def mixed(weights: Weights, found: jax.Array) -> jax.Array:
    """The second convolution, before its bias. It is linear, which makes Shapley values cheap."""
    return _convolve(found, weights["second"], stride=1)


def features(weights: Weights, mixture: jax.Array) -> jax.Array:
    """The last convolution's activations, which Grad-CAM reads."""
    return jax.nn.relu(mixture + weights["second_bias"])


def head(weights: Weights, found: jax.Array, numbers: jax.Array) -> jax.Array:
    overall = found.mean(axis=(1, 2))
    regional = (found - overall[:, None, None]).reshape(len(found), -1)
    hidden = jnp.dot(jnp.concatenate([overall, numbers], 1), weights["hidden"], precision=_EXACT)
    hidden += _REGIONAL_SCALE * jnp.dot(regional, weights["regional"], precision=_EXACT)
    hidden = jax.nn.softplus(hidden + weights["hidden_bias"]) - np.log(2)
    return (jnp.dot(hidden, weights["output"], precision=_EXACT) + weights["output_bias"])[:, 0]


def log_odds(network: Network, inputs: Inputs) -> jax.Array:
    weights, scaled = network.weights, network.scaling(inputs)
    found = features(weights, mixed(weights, filtered(network, scaled.maps)))
    return head(weights, found, scaled.numbers)


def survival_loss(odds: jax.Array, died: jax.Array, years: jax.Array) -> jax.Array:
    """Each patient's negative log likelihood, if the annual risk holds for all their follow-up."""
    hazard = jax.nn.softplus(odds)
    return hazard * years - died * jnp.log(hazard + 1e-12)


def complexity(weights: Weights) -> jax.Array:
    """A group lasso on what each of the first filters passes on, so that idle ones fall silent."""
    return jnp.sqrt(jnp.square(weights["second"]).sum(axis=(0, 1, 3)) + 1e-8).sum()


def risk_by(years: float, odds: np.ndarray) -> np.ndarray:
    return -np.expm1(-years * np.logaddexp(0, odds.astype(float)))


def _convolve(grids: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """The angle wraps around. The apex and the base repeat their own ring."""
    wrapped = jnp.concatenate([grids[:, :, -1:], grids, grids[:, :, :1]], axis=2)
    padded = jnp.concatenate([wrapped[:, :1], wrapped, wrapped[:, -1:]], axis=1)
    axes = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        padded, kernel, (stride, stride), "VALID", dimension_numbers=axes, precision=_EXACT
    )
