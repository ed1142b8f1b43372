"""A fitted set of pairs, draws of it, and the intervals that draws give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ccakit._utils.linalg import Array
from ccakit._utils.messages import format_suggestion
from ccakit._utils.schema import storable
from ccakit._utils.validation import require_probability
from ccakit.exceptions import InputError

QUANTITIES = ("correlations", "x_weights", "y_weights", "x_loadings", "y_loadings")
CHUNK_CELLS = 2**20
MAX_CORRELATION = 1 - 1e-9  # keeps Fisher's z finite


@storable("modes", **{name: name for name in QUANTITIES})
@dataclass(frozen=True)
class Modes:
    """k canonical pairs. Draws from a posterior or a bootstrap have one more axis in front.

    Attributes
    ----------
    correlations : array of shape (k,)
    x_weights, y_weights : array of shape (variables, k)
        For the centred data in its own units.
    x_loadings, y_loadings : array of shape (variables, k)
        Correlations of the variables with their own view's scores.
    """

    correlations: Array
    x_weights: Array
    y_weights: Array
    x_loadings: Array
    y_loadings: Array

    @classmethod
    def stack(cls, fits: Sequence["Modes"]) -> "Modes":
        """Return `fits` as draws."""
        return cls(*(np.stack([modes[name] for modes in fits]) for name in QUANTITIES))

    def __getitem__(self, quantity: str) -> Array:
        if quantity not in QUANTITIES:
            raise InputError(f"No quantity {quantity!r}. {format_suggestion(quantity, QUANTITIES)}")
        return getattr(self, quantity)

    def flip_signs(self, signs: Array) -> "Modes":
        """Return the pairs with their weights and loadings multiplied by `signs` (..., k)."""
        signs = signs[..., None, :]
        return Modes(self.correlations, *(self[name] * signs for name in QUANTITIES[1:]))


def compute_pair_signs(standardised_x_weights: Array) -> Array:
    """Return the signs (..., k) that make each pair's largest standardised X weight positive."""
    weights = standardised_x_weights
    return np.copysign(1.0, weights.max(axis=-2) + weights.min(axis=-2))


def compute_tail_probabilities(level: float) -> Array:
    """Return the probabilities (2,) of the quantiles that bound a central interval."""
    level = require_probability("level", level)
    return np.array([1 - level, 1 + level]) / 2


def correct_level(level: float, draw_count: int) -> float:
    """Return the level at which the quantiles of few draws hold `level` of their distribution.

    Uncorrected, those of 200 draws hold 94% instead of 95%, which would bias a study of coverage.
    """
    return min(level * (draw_count + 1) / (draw_count - 1), 1 - 1e-12)


def iterate_draw_chunks(draws: Array) -> Iterator[tuple[slice, Array]]:
    """Yield slices of axis 1 of `draws`, with their values. Draws on disk are never read whole."""
    step = max(1, CHUNK_CELLS // draws[:, 0].size)
    for start in range(0, draws.shape[1], step):
        yield slice(start, start + step), np.asarray(draws[:, start : start + step], dtype=float)


def _compute_quantiles(draws: Array, probabilities: Array) -> Array:
    """Return `np.quantile` over axis 0, without a copy of all the draws."""
    if draws.ndim == 1:
        return np.quantile(draws, probabilities)
    chunks = [np.quantile(values, probabilities, 0) for _, values in iterate_draw_chunks(draws)]
    return np.concatenate(chunks, axis=1)


def compute_central_interval(draws: Array, level: float) -> Array:
    """Return the equal-tailed limits (..., 2) of `draws` (draws, ...)."""
    return np.moveaxis(_compute_quantiles(draws, compute_tail_probabilities(level)), 0, -1)


def compute_simultaneous_interval(draws: Array, level: float) -> Array:
    """Return limits (variables, k, 2) that hold all of a pair's variables in `level` of `draws`.

    Each variable's limits are its median plus a common multiple of the distances to its 10% and
    90% quantiles, so they are asymmetric where its draws are. The multiple is a quantile of the
    largest scaled deviation of a draw (the sup-t band of Montiel Olea and Plagborg-Moller 2019).
    """
    if draws.ndim != 3:
        raise InputError(
            "simultaneous=True is for weights and loadings: it holds over a pair's variables."
        )
    pointwise = compute_central_interval(draws, level)
    minimum, low, median, high, maximum = _compute_quantiles(draws, np.array([0, 0.1, 0.5, 0.9, 1]))
    # A variable that is constant in most draws, such as a zero weight, has no scale to multiply.
    is_degenerate = np.minimum(median - low, high - median) <= 1e-9 * (maximum - minimum)
    below, above = (np.where(is_degenerate, 1, gap) for gap in (median - low, high - median))
    deviations = np.zeros((len(draws), draws.shape[-1]))
    for chunk, values in iterate_draw_chunks(draws):
        centred = values - median[chunk]
        scaled = np.maximum(-centred / below[chunk], centred / above[chunk]) * ~is_degenerate[chunk]
        np.maximum(deviations, scaled.max(axis=1), out=deviations)
    multiple = np.quantile(deviations, level, axis=0, method="higher")
    lower = np.where(
        is_degenerate, minimum, np.minimum(median - multiple * below, pointwise[..., 0])
    )
    upper = np.where(
        is_degenerate, maximum, np.maximum(median + multiple * above, pointwise[..., 1])
    )
    return np.stack((lower, upper), axis=-1)


def flag_inseparable_pairs(correlation_draws: Array, level: float = 0.95) -> NDArray[np.bool_]:
    """Flag adjacent pairs whose correlations are too close to separate.

    The weights of two pairs with equal correlations are determined only up to a rotation, so the
    variables of flagged pairs should be interpreted together.

    Parameters
    ----------
    correlation_draws : array of shape (draws, k)
        `draws_.correlations` of a posterior or a bootstrap.
    level : float
        The confidence level at which the two correlations must differ.

    Returns
    -------
    array of bool of shape (k - 1,)
        Entry j is for pairs j and j + 1.

    Notes
    -----
    Sample correlations repel each other, so an interval for their difference excludes 0 too often.
    If the true ones are equal, the squared difference of their Fisher z over its variance is
    chi-squared with 2 degrees of freedom. The variance is that of their sum, which repulsion does
    not affect. Resampling adds 2 to the mean of the ratio.
    """
    threshold = -2 * np.log1p(-require_probability("level", level))
    if np.ndim(correlation_draws) != 2 or len(correlation_draws) < 2:
        raise InputError("correlation_draws must have shape (draws, pairs): draws_.correlations.")
    z = np.arctanh(np.clip(correlation_draws, -MAX_CORRELATION, MAX_CORRELATION))
    mean_squares = np.square(np.diff(z)).mean(axis=0)
    return mean_squares <= (threshold + 2) * (z[:, 1:] + z[:, :-1]).var(axis=0, ddof=1)
