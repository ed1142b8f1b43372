"""A Stan model's inputs for one dataset, and the raw draws that it gives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ccakit._utils.linalg import Array, Indices
from ccakit.estimators.bayesian.priors import PairPrior
from ccakit.estimators.bayesian.statistics import SufficientStatistics

# Chains start this many posterior standard deviations from the approximate mode, at random.
INITIAL_DISPERSION = 1.5
POWER_ITERATION_COUNT = 8


@dataclass(frozen=True)
class Draws:
    """Correlations (draws, k), weights (draws, d, k) on each view's axes, and gamma (draws, 2)."""

    rho: Array
    a: Array
    b: Array
    gamma: Array

    def select_draws(self, indices: Indices | slice) -> "Draws":
        """Return the draws at `indices`."""
        return Draws(self.rho[indices], self.a[indices], self.b[indices], self.gamma[indices])

    def swap_views(self) -> "Draws":
        """Return the draws with X and Y exchanged."""
        return Draws(self.rho, self.b, self.a, self.gamma[:, ::-1])


@dataclass(frozen=True)
class StanInputs:
    """The model `name`, with its data and the centre of its chains' initial values.

    Every model writes z = atanh(rho), gamma, and whitened weights A and B, which `x_unwhiten` and
    `y_unwhiten` scale to the principal axes. If `is_swapped`, the model's X is the user's Y.
    The parameters of a model that `is_standardised` are close to standard normal. `thin` estimates
    the iterations that one useful draw takes, and `adapt_delta_index` how small steps must be.
    Close pairs and those within the noise need `extra_tree_depth` more doublings of a trajectory.
    `recentre` returns the same model's inputs, parameterised about an earlier run's draws.
    A model that `needs_pilot_run` should be recentred on a short run first. So should one
    whose prior `is_anisotropic`, before a long run, which also needs smaller steps.
    """

    name: str
    data: dict[str, Any]
    initial_centre: dict[str, Array]
    x_unwhiten: Array
    y_unwhiten: Array
    is_swapped: bool = False
    is_standardised: bool = False
    thin: int = 1
    adapt_delta_index: int = 0
    extra_tree_depth: int = 0
    is_anisotropic: bool = False
    needs_pilot_run: bool = False
    recentre: "Callable[[Draws], StanInputs] | None" = None

    def draw_initial_values(self, rng: np.random.Generator) -> dict[str, Array]:
        """Draw one chain's initial values, more dispersed than the posterior."""
        return {
            name: centre + INITIAL_DISPERSION * rng.standard_normal(centre.shape)
            for name, centre in self.initial_centre.items()
            if centre.size
        }

    def convert_draws(self, variables: Mapping[str, Array]) -> Draws:
        """Convert the model's own variables, and identify every pair."""
        z, a, b = identify_pairs(variables["z"], variables["A"], variables["B"])
        a, b = a * self.x_unwhiten[:, None], b * self.y_unwhiten[:, None]
        draws = Draws(np.tanh(z), a, b, variables["gamma"])
        return draws.swap_views() if self.is_swapped else draws


def create_common_data(
    statistics: SufficientStatistics, k: int, prior: PairPrior
) -> dict[str, Any]:
    """Return the data of stan/blocks/data.stan, without gamma's prior and data augmentation."""
    x, y, n = statistics.x, statistics.y, statistics.n
    ratio = prior.ratio or prior.correlation
    return {
        "p": len(x.values),
        "q": len(y.values),
        "k": k,
        "n": float(n),
        "nu": [x.nu, y.nu],
        "x_scatter": x.values / x.compute_axis_sd(n) ** 2,
        "y_scatter": y.values / y.compute_axis_sd(n) ** 2,
        "cross": n * statistics.whiten_cross().T,
        "is_ordered": int(prior.ratio is not None),
        "component_count": len(prior.correlation.components),
        "mixture": prior.correlation.terms,
        "ratio_component_count": len(ratio.components),
        "ratio_mixture": ratio.terms,
        **dict.fromkeys(("row_count", "cell_count", "slot_count", "design_rank"), 0),
    }


def multiply_draws(matrix: Array, draws: Array) -> Array:
    """Return `matrix` times each of `draws` (draws, d, k), as one product."""
    count, d, k = draws.shape
    return (draws.mT.reshape(count * k, d) @ matrix.T).reshape(count, k, -1).mT


def identify_pairs(z: Array, a: Array, b: Array) -> tuple[Array, Array, Array]:
    """Make each correlation positive, sort the pairs, and sign-align each to its leading axis.

    `a` and `b` are (draws, k, d), and are returned as (draws, d, k).
    """
    order = np.argsort(-np.abs(z), axis=1, kind="stable")
    both = np.concatenate([a, b * np.copysign(1.0, z)[..., None]], axis=2)
    both = both[np.arange(len(z))[:, None], order]
    for j in range(z.shape[1]):
        pair = both[:, j]
        projections = pair @ pair[-1]
        for _ in range(POWER_ITERATION_COUNT):
            projections = pair @ (projections @ pair) / np.linalg.norm(projections)
        pair *= np.copysign(1.0, projections)[:, None]
    width = a.shape[2]
    return np.take_along_axis(np.abs(z), order, 1), both.mT[:, :width], both.mT[:, width:]
