"""The folds' networks as one model, which averages their log odds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import jax
import numpy as np

from finesse_sde.core.errors import UsageError
from finesse_sde.models.pet.explanation import Explanation, explain_batch
from finesse_sde.models.pet.network import Inputs, Network, Scaling, compiled, log_odds
from finesse_sde.models.pet.storage import FORMAT_VERSION, UNREADABLE, load_arrays, save_arrays
from finesse_sde.settings.pet import Variant, map_kinds

_NUMBERS = ("sex", "edv", "esv", "shape_index_ed", "shape_index_es")
_LOG_FLOOR = 0.05
_BATCH = 32

_scored = compiled(log_odds)


class Columns(Protocol):
    """The table of scans, or anything else that gives a column by its name."""

    def __getitem__(self, name: str, /) -> Any: ...


@dataclass(frozen=True)
class Design:
    """Which maps and which columns a network takes."""

    maps: Sequence[str]
    numbers: Sequence[str]

    @classmethod
    def of(cls, variant: Variant) -> Design:
        maps = [name for name in map_kinds() if variant != "perfusion_only" or "perfusion" in name]
        return cls(maps, [*_NUMBERS, *["age"] * (variant == "with_age")])

    def inputs(self, maps: np.ndarray, columns: Columns) -> Inputs:
        """From all seven maps, scan by map by ring by angle. Flows and volumes go in as logs."""
        kinds = map_kinds()
        grids = {name: maps[:, place] for place, name in enumerate(kinds)}
        chosen = [
            np.log(grids[name].clip(_LOG_FLOOR)) if kinds[name].log else grids[name]
            for name in self.maps
        ]
        numbers = [_as_number(name, columns[name]) for name in self.numbers]
        return Inputs(*(np.stack(part, axis=-1, dtype=np.float32) for part in (chosen, numbers)))


@dataclass(frozen=True)
class Ensemble:
    design: Design
    networks: Sequence[Network]

    def log_odds(self, maps: np.ndarray, columns: Columns) -> np.ndarray:
        """Of dying within a year."""
        return self._averaged(_scored, self.design.inputs(maps, columns))

    def out_of_fold(self, maps: np.ndarray, columns: Columns, fold_of: np.ndarray) -> np.ndarray:
        """The training scans' log odds, each from the one network that did not see it."""
        inputs, odds = self.design.inputs(maps, columns), np.empty(len(fold_of), np.float32)
        for fold, network in enumerate(self.networks):
            odds[fold_of == fold] = _batched(_scored, network, inputs.take(fold_of == fold))
        return odds

    def explain(self, maps: np.ndarray, columns: Columns) -> Explanation:
        return Explanation(*self._averaged(explain_batch, self.design.inputs(maps, columns)))

    def _averaged(self, function: Callable[..., Any], inputs: Inputs) -> Any:
        each = [_batched(function, network, inputs) for network in self.networks]
        return jax.tree.map(lambda *parts: np.mean(parts, axis=0), *each)

    def save(self, path: Path) -> None:
        """Each array's first axis is the fold. Their names are the format."""
        weights, scaling = jax.tree.map(lambda *parts: np.stack(parts), *self.networks)
        arrays = {f"weights_{name}": values for name, values in weights.items()}
        names = {"maps": self.design.maps, "numbers": self.design.numbers}
        save_arrays(names | arrays | scaling._asdict(), path)

    @classmethod
    def load(cls, path: Path) -> Ensemble:
        try:
            stored = load_arrays(path)
            if stored["format_version"] <= FORMAT_VERSION:
                design = Design(stored["maps"].tolist(), stored["numbers"].tolist())
                folds = range(len(stored["map_centre"]))
                return cls(design, [_stored_network(stored, fold) for fold in folds])
        except (*UNREADABLE, TypeError):
            raise UsageError(f"{path.name} is not a stored network, or it is damaged.") from None
        raise UsageError(f"{path.name} is from a later release. Upgrade finesse-sde to open it.")


def _stored_network(stored: Mapping[str, np.ndarray], fold: int) -> Network:
    weights = {
        name.removeprefix("weights_"): values[fold]
        for name, values in stored.items()
        if name.startswith("weights_")
    }
    return Network(weights, Scaling(*(stored[name][fold] for name in Scaling._fields)))


def _as_number(name: str, column: Any) -> np.ndarray:
    if name == "sex":
        return np.array([{"female": 0, "male": 1}.get(sex, np.nan) for sex in column], float)
    values = np.asarray(column, float)
    return np.log(values) if name in ("edv", "esv") else values


def _batched(function: Callable[..., Any], network: Network, inputs: Inputs) -> Any:
    """Batches of one size need one compilation, and give a scan the same result in any company."""
    size = len(inputs.maps)
    batches = np.resize(np.arange(size), (-(-size // _BATCH), _BATCH))
    parts = jax.device_get([function(network, inputs.take(rows)) for rows in batches])
    return jax.tree.map(lambda *values: np.concatenate(values)[:size], *parts)
