"""Data simulated from the prior or the posterior, compared with the observed variables."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd

from ccakit._utils.linalg import Array, normalise_columns
from ccakit._utils.seeding import Seed
from ccakit._utils.validation import require_choice, require_count
from ccakit.data.modes import compute_central_interval
from ccakit.data.moments.imputation import Mask
from ccakit.estimators.bayesian.estimator import BayesianCCA
from ccakit.estimators.bayesian.rows import MAX_ROWS, FittedRows, get_modelled_names, simulate_rows
from ccakit.inference.bayesian.refits import get_thinned_draws, require_posterior

Stage = Literal["posterior", "prior"]
VARIABLE_STATISTICS = ("spread", "skewness", "kurtosis")


def predictive_draws(
    fit: BayesianCCA, count: int = 200, stage: Stage = "posterior", random_state: Seed = 0
) -> Iterator[tuple[Array, Array]]:
    """Simulate datasets of independent rows from the fit's likelihood.

    Parameters
    ----------
    fit : BayesianCCA or SparseBayesianCCA
    count : int
        About this many datasets are drawn.
    stage : {"posterior", "prior"}
    random_state : int or Generator

    Returns
    -------
    iterator of (X, Y)
        float32 z-scores, of the fitted size up to 5,000 rows. A view that was fitted on principal
        components is simulated as those components.
    """
    require_posterior(fit)
    require_count("count", count)
    require_choice("stage", stage, ("posterior", "prior"))
    rng, statistics = np.random.default_rng(random_state), fit.statistics_
    if stage == "prior":
        statistics = statistics.remove_data()
        draws = fit.draw_prior(statistics, len(fit.correlations_), count, rng)
    else:
        draws = get_thinned_draws(fit, count)
    return simulate_rows(statistics, draws, min(fit.n_samples_, MAX_ROWS), fit.tail_df_, rng)


def predictive_check(
    fit: BayesianCCA,
    X: Any,
    Y: Any = None,
    confounds: Any = None,
    stage: Stage = "posterior",
    *,
    blocks: Any = None,
    count: int = 400,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Compare statistics of the fitted rows with their 95% range in simulated data.

    Parameters
    ----------
    fit : BayesianCCA or SparseBayesianCCA
    X, Y, confounds, blocks
        The data that was fitted. `X` may instead be its `Views`. Its missing cells are also
        removed from each simulated dataset.
    stage, count, random_state
        As for `predictive_draws`.

    Returns
    -------
    DataFrame
        A row for each variable's standard deviation ("spread"), skewness and kurtosis, and two for
        the correlations between the views, which are too large if the fit has too few pairs. `p`
        is the proportion of simulations at least as large as the data, and `extreme` marks data
        beyond all of them.
    """
    require_posterior(fit)
    x, y = FittedRows.from_data(fit, X, Y, confounds, blocks).get_modelled_values(fit.statistics_)
    is_missing = np.isnan(np.hstack([x, y]))
    labels = [
        (view, name)
        for view, names in zip("XY", get_modelled_names(fit), strict=True)
        for name in names
    ]
    table = pd.DataFrame(
        [("both", "", f"{summary} correlation") for summary in ("largest", "root mean square")]
        + [(*label, statistic) for statistic in VARIABLE_STATISTICS for label in labels],
        columns=["view", "variable", "statistic"],
    )
    mask = is_missing if is_missing.any() else None
    replicates = predictive_draws(fit, count, stage, random_state)
    simulated = np.array([_compute_statistics(*replicate, mask) for replicate in replicates])
    table["observed"] = observed = _compute_statistics(x, y, mask)
    table[["lower", "upper"]] = compute_central_interval(simulated, 0.95)
    table["p"] = (simulated >= observed).mean(axis=0)
    table["extreme"] = table["p"].isin([0, 1])
    varies = observed[2 : 2 + len(labels)] > 0
    return table[np.r_[True, True, np.tile(varies, 3)]].reset_index(drop=True)


def _compute_statistics(x: Array, y: Array, is_missing: Mask | None) -> Array:
    both, counts = np.hstack([x, y]), np.array(len(x))
    if is_missing is not None:
        both[is_missing], counts = 0, np.maximum(len(x) - is_missing.sum(axis=0), 2)
    both -= (np.ones(len(both), both.dtype) @ both / counts).astype(both.dtype)
    if is_missing is not None:
        both[is_missing] = 0
    unit = normalise_columns(both)
    cross, squares = unit[:, : x.shape[1]].T @ unit[:, x.shape[1] :], unit * unit
    return np.concatenate(
        [
            [np.abs(cross).max(), np.sqrt(np.square(cross).mean())],
            np.sqrt(np.einsum("ij,ij->j", both, both) / (counts - 1)),
            np.einsum("ij,ij->j", squares, unit) * np.sqrt(counts),
            np.einsum("ij,ij->j", squares, squares) * counts,
        ]
    )
