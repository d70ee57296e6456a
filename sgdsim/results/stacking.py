"""Many results as one `Grid`, joined on the labels of their axes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgdsim.errors import LimitError
from sgdsim.results import columns
from sgdsim.results.estimates import Estimate
from sgdsim.results.grid import TIMES, Grid
from sgdsim.results.result import Result
from sgdsim.results.storage import Labelled

MAX_VALUES = 2**24
"""An estimate with more values than this over all the cells stays in their own files."""


class Stack:
    """Collects the estimates of a grid's cells. ``keys`` has the values of each dimension."""

    def __init__(self, keys: Mapping[str, NDArray[Any]]) -> None:
        self._keys, self._shape = dict(keys), tuple(map(len, keys.values()))
        self._cells = math.prod(self._shape)
        self._estimates: dict[str, dict[int, Estimate]] = {}
        self._labels: dict[int, dict[str, NDArray[Any]]] = {}
        self._too_large: set[str] = set()
        self._columns: list[Mapping[str, Any]] = []

    def add(self, cell: int, result: Result) -> None:
        """Take what is needed of a cell, which counts from 0."""
        self._columns += [x for x in columns.accounts(result.settings) if x not in self._columns]
        labels = self._labels[cell] = {}
        for name, estimate in result.items():
            if np.size(estimate.value) * self._cells > MAX_VALUES:
                self._too_large.add(name)
                continue
            # A sweep has its own axis for a key, which may also be in the grid.
            own = tuple(f"{dim}_in_cell" if dim in self._keys else dim for dim in estimate.dims)
            for dim, new, size in zip(estimate.dims, own, np.shape(estimate.value), strict=True):
                labels[new] = result.arrays[dim].values if dim in result.arrays else np.arange(size)
            name = f"{name}_in_force" if name in self._keys else name
            self._estimates.setdefault(name, {})[cell] = estimate.replace(dims=own, quantiles=None)

    def result(self, command: str, settings: Mapping[str, Any]) -> Grid:
        """The grid of the cells so far."""
        places: dict[str, dict[Any, int]] = {}
        for dim in dict.fromkeys(dim for labels in self._labels.values() for dim in labels):
            seen = {x: 0 for own in self._labels.values() if dim in own for x in own[dim].tolist()}
            places[dim] = {x: i for i, x in enumerate(sorted(seen) if dim in TIMES else seen)}
        joined = {name: self._joined(cells, places) for name, cells in self._estimates.items()}
        found = {name: estimate for name, estimate in joined.items() if estimate is not None}
        if not found:
            raise LimitError(
                f"Each estimate has over {MAX_VALUES:,} values in all, too many for one result. "
                "The cells' own files hold them."
            )

        def over_cells(values: Any) -> Labelled:
            return Labelled(tuple(self._keys), np.reshape(values, self._shape))

        axes = self._keys | {dim: np.array([*place]) for dim, place in places.items()}
        arrays = {dim: Labelled((dim,), values) for dim, values in axes.items()}
        arrays["cell"] = over_cells(np.arange(1, self._cells + 1))
        arrays["finished"] = over_cells([np.int8(n in self._labels) for n in range(self._cells)])
        for dim in places.keys() & TIMES:
            own = (self._labels.get(n, {}).get(dim, axes[dim]) for n in range(self._cells))
            arrays[f"last_{dim}"] = over_cells([labels[-1] for labels in own])
        left_out = sorted(self._too_large | (joined.keys() - found.keys()))
        known = {"command": command, "dimensions": [*self._keys], "left_out": left_out}
        read = {"columns_of_cells": self._columns} if self._columns else {}
        return Grid(found, arrays, known | read | dict(settings))

    def _joined(self, cells: dict[int, Estimate], places: dict[str, Any]) -> Estimate | None:
        dims = next(iter(cells.values())).dims
        inner = tuple(len(places[dim]) for dim in dims)
        if self._cells * math.prod(inner) > MAX_VALUES or any(
            e.dims != dims for e in cells.values()
        ):
            return None
        at = {
            n: (n, *np.ix_(*([places[d][x] for x in self._labels[n][d].tolist()] for d in dims)))
            for n in cells
        }

        def whole(parts: tuple[Any, ...]) -> Any:
            if all(part is None for part in parts):
                return None
            values = np.full((self._cells, *inner), np.nan)
            for n, part in zip(cells, parts, strict=True):
                values[at[n]] = np.nan if part is None else part
            return values.reshape(self._shape + inner)

        parts = zip(*(e.parts for e in cells.values()), strict=True)
        value, stderr, low, high, exact, asymptotic = map(whole, parts)
        reasons = [f"(cell {n + 1}) {e.reason}" for n, e in cells.items() if e.reason]
        more = f" {len(reasons):,} cells lack some numbers." * (len(reasons) > 1)
        reason = reasons[0] + more if reasons else None
        dims = *self._keys, *dims
        return Estimate(value, stderr, (low, high), exact, asymptotic, reason=reason, dims=dims)
