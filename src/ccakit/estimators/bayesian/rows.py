"""The fitted rows under each posterior draw: their log likelihood, and simulated replicates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.linalg import lapack
from scipy.special import gammaln

from ccakit._utils.linalg import Array, Indices
from ccakit.data.arrays import create_default_names, validate_new_rows
from ccakit.data.moments.imputation import Mask
from ccakit.data.views import Views
from ccakit.estimators.bayesian.covariance import draw_joint_roots
from ccakit.estimators.bayesian.stan_inputs import Draws
from ccakit.estimators.bayesian.statistics import SufficientStatistics
from ccakit.exceptions import InputError
from ccakit.progress import track_progress

if TYPE_CHECKING:
    from ccakit.estimators.bayesian.estimator import BayesianCCA

MAX_ROWS = 5000


@dataclass(frozen=True)
class FittedRows:
    """Standardised residuals `x` and `y` of the rows at `indices`, with missing cells imputed.

    `is_missing` (rows, p + q) marks those cells, and `design` (rows, rank) is an orthonormal basis
    of the means and confounds.
    """

    x: Array
    y: Array
    is_missing: Mask
    design: Array
    indices: Indices

    @classmethod
    def from_data(
        cls, fit: "BayesianCCA", X: Any, Y: Any, confounds: Any, blocks: Any, rows: Any = None
    ) -> "FittedRows":
        """Select `rows` of the data that `fit` was given. `X` may be its `Views`.

        By default they are all rows, or MAX_ROWS evenly spaced ones.
        """
        if not isinstance(views := X, Views):
            X, Y = _order_columns(X, "X", fit), _order_columns(Y, "Y", fit)
            views = Views.from_data(X, Y, confounds, blocks)
        if views.n != fit.n_samples_:
            raise InputError(
                f"Pass the {fit.n_samples_} rows that were fitted; these are {views.n}."
            )
        views = views.with_moments_model(fit.get_moments_model())
        if views.residual_df != fit.df_:
            raise InputError(
                f"Pass the confounds and blocks that were fitted. They left {fit.df_} degrees of "
                f"freedom, and these leave {views.residual_df}."
            )
        if rows is None:
            rows = np.linspace(0, views.n - 1, min(views.n, MAX_ROWS)).round().astype(int)
        indices = np.arange(views.n)[rows]
        x, y = (part[indices] for part in views.residual_rows)
        is_missing = np.hstack([np.isnan(part[indices]) for part in views.rows])
        design = views.get_nuisance_design().basis[indices]
        return cls(x / fit.x_scale_, y / fit.y_scale_, is_missing, design, indices)

    def get_modelled_values(self, statistics: SufficientStatistics) -> tuple[Array, Array]:
        """Return each view with NaN in missing cells, or its components if it was truncated."""
        masks = np.hsplit(self.is_missing, [self.x.shape[1]])
        x, y = (
            rows @ view.axes if view.truncated else np.where(mask, np.nan, rows)
            for rows, view, mask in zip((self.x, self.y), statistics.views, masks, strict=True)
        )
        return x, y


def _order_columns(data: Any, view: str, fit: "BayesianCCA") -> Any:
    """Return `data` with its columns in the order of the fit's."""
    preprocessor = fit.get_preprocessor(view)
    rows = validate_new_rows(data, view, preprocessor.names, len(preprocessor.mean))
    return pd.DataFrame(rows, data.index) if isinstance(data, pd.DataFrame) else rows


def get_modelled_names(fit: "BayesianCCA") -> tuple[list[str], list[str]]:
    """Return the names of the columns of `FittedRows.get_modelled_values` and `simulate_rows`."""
    x_names, y_names = (
        [f"component {j + 1}" for j in range(len(view.values))]
        if view.truncated
        else names or create_default_names(label, len(view.axes))
        for label, view, names in zip(
            "XY", fit.statistics_.views, (fit.x_names_, fit.y_names_), strict=True
        )
    )
    return x_names, y_names


def compute_log_likelihood(
    fit: "BayesianCCA", rows: FittedRows, draws: Draws, rng: np.random.Generator
) -> Array:
    """Return the log density (draws, rows) of each row's observed cells, as z-scores.

    Means, confounds' slopes and covariances, which the sampler integrates out, are drawn again.
    A view with fewer axes than variables has its missing cells imputed instead of integrated out.
    """
    statistics, tail_df = fit.statistics_, fit.tail_df_
    data = np.hstack([rows.x @ statistics.x.axes, rows.y @ statistics.y.axes]).T
    design = rows.design.T * np.sqrt(fit.df_ / statistics.n)
    groups = list(_group_missing_cells(statistics, rows))
    dimensions = np.full(data.shape[1], len(data))
    for members, cell_axes in groups:
        dimensions[members] -= cell_axes.shape[1]
    distances, log_determinants = np.empty((2, len(draws.rho), data.shape[1]))
    roots = draw_joint_roots(statistics, draws, rng)
    for i in track_progress(range(len(distances)), "Log likelihood"):
        whitener = lapack.dtrtri(next(roots), lower=1)[0]
        white = whitener @ data - rng.standard_normal((len(data), len(design))) @ design
        distances[i] = np.einsum("ij,ij->j", white, white)
        log_determinants[i] = -2 * np.log(whitener.diagonal()).sum()
        for members, cell_axes in groups:
            free = (cell_axes.reshape(-1, len(data)) @ whitener.T).reshape(cell_axes.shape)
            precision, gradient = free @ free.mT, free @ white.T[members, :, None]
            distances[i, members] -= (gradient * np.linalg.solve(precision, gradient)).sum((1, 2))
            log_determinants[i, members] += np.linalg.slogdet(precision)[1]
    if np.isinf(tail_df):
        return -0.5 * (distances + log_determinants + dimensions * np.log(2 * np.pi))
    half = (tail_df + dimensions) / 2
    constant = gammaln(half) - gammaln(tail_df / 2) - dimensions / 2 * np.log(tail_df * np.pi)
    return constant - log_determinants / 2 - half * np.log1p(distances / tail_df)


def _group_missing_cells(
    statistics: SufficientStatistics, rows: FittedRows
) -> Iterator[tuple[Indices, Array]]:
    """Yield the rows with m missing cells, and those cells' coordinates (rows, m, d)."""
    if not rows.is_missing.any():
        return
    (p, dx), (q, dy) = statistics.x.axes.shape, statistics.y.axes.shape
    lengths = np.concatenate([np.square(view.axes).sum(axis=1) for view in statistics.views])
    is_missing = rows.is_missing & (lengths > 1 - 1e-8)
    counts = is_missing.sum(axis=1)
    axes = np.block(
        [[statistics.x.axes, np.zeros((p, dy))], [np.zeros((q, dx)), statistics.y.axes]]
    )
    for count in np.unique(counts[counts > 0]):
        members = np.flatnonzero(counts == count)
        yield members, axes[np.nonzero(is_missing[members])[1].reshape(-1, count)]


def simulate_rows(
    statistics: SufficientStatistics,
    draws: Draws,
    row_count: int,
    tail_df: float,
    rng: np.random.Generator,
) -> Iterator[tuple[Array, Array]]:
    """Yield each draw's X and Y, as float32 z-scores. A truncated view yields its components."""
    x_axes, y_axes = (view.get_selection_axes() for view in statistics.views)
    roots = draw_joint_roots(statistics, draws, rng)
    for _ in track_progress(range(len(draws.rho)), "Predictive draws"):
        x_root, y_root = np.vsplit(next(roots), [x_axes.shape[1]])
        noise = rng.standard_normal((row_count, x_root.shape[1]), np.float32)
        if np.isfinite(tail_df):
            noise /= np.sqrt(rng.chisquare(tail_df, (row_count, 1)) / tail_df)
        x_map, y_map = (x_axes @ x_root).T, (y_axes @ y_root).T
        yield np.matmul(noise, x_map, dtype=noise.dtype), np.matmul(noise, y_map, dtype=noise.dtype)
