"""How far the correlations move under other priors."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import clone

from ccakit._utils.linalg import Array
from ccakit._utils.seeding import Seed
from ccakit.data.modes import compute_central_interval, compute_tail_probabilities
from ccakit.estimators.bayesian.estimator import BayesianCCA
from ccakit.estimators.bayesian.priors import BetaMixture, PairPrior
from ccakit.estimators.bayesian.stan_inputs import Draws
from ccakit.estimators.bayesian.statistics import SufficientStatistics
from ccakit.estimators.bayesian.summary import draw_full_correlations
from ccakit.inference.bayesian.refits import refit_model, require_posterior
from ccakit.progress import track_progress

ETAS = (0.5, 2.0)
SCALE_FACTOR = 4
GAMMA_SHIFT = 0.75
SENSITIVE_SHIFT = 0.5
PARAMETER_DESCRIPTIONS = {
    "eta": "beta shape of the correlation",
    "gamma": "variance exponent",
    "covariance_scale": "scale of the covariance",
    "weight_scale": "scale of the weights",
    "relevant_share": "proportion of relevant variables",
}
MIN_IMPORTANCE_ESS = 200


class _Variant(NamedTuple):
    """A model with one prior changed, and the log importance weights of the fit's draws for it."""

    label: str
    statistics: SufficientStatistics
    pair_prior: PairPrior
    weight_prior: Any
    log_weights: Array | None


def prior_sensitivity(fit: BayesianCCA, random_state: Seed = 0) -> pd.DataFrame:
    """Compute each pair's mean and 95% interval with one prior changed at a time.

    The fit's draws are reweighted where that leaves an effective sample size of 200. Otherwise the
    model is refitted.

    Parameters
    ----------
    fit : BayesianCCA or SparseBayesianCCA
    random_state : int or Generator

    Returns
    -------
    DataFrame
        `prior` names the changed parameter, and `description` says the same in words.
        `shift` is the change of the mean in posterior standard deviations, and `sensitive` marks a
        shift beyond one half. Its Monte Carlo error is at most about 0.1.
    """
    require_posterior(fit)
    rng, fitted = np.random.default_rng(random_state), fit.draws_.correlations
    k, tails = fitted.shape[1], compute_tail_probabilities(0.95)
    results = [
        ("as fitted", fitted.mean(0), compute_central_interval(fitted, 0.95), fit.converged_)
    ]
    for variant in track_progress(list(_list_variants(fit)), "Prior sensitivity"):
        weights = None if variant.log_weights is None else softmax(variant.log_weights)
        rho, is_converged = fitted, fit.converged_
        if weights is None or 1 / (weights @ weights) < MIN_IMPORTANCE_ESS:
            rho, is_converged = _refit_variant(fit, variant, rng)
            weights = np.full(len(rho), 1 / len(rho))
        limits = np.quantile(rho, tails, axis=0, weights=weights, method="inverted_cdf").T
        results.append((variant.label, weights @ rho, limits, is_converged))
    table = pd.DataFrame(
        [
            (label, j + 1, means[j], *limits[j], is_converged)
            for label, means, limits, is_converged in results
            for j in range(k)
        ],
        columns=["prior", "pair", "mean", "lower", "upper", "converged"],
    )
    pair = table["pair"] - 1
    table["shift"] = (table["mean"] - fitted.mean(axis=0)[pair]) / fitted.std(axis=0)[pair]
    table["sensitive"] = table["shift"].abs() > SENSITIVE_SHIFT
    table["description"] = table["prior"].replace(PARAMETER_DESCRIPTIONS, regex=True)
    return table


def _refit_variant(
    fit: BayesianCCA, variant: _Variant, rng: np.random.Generator
) -> tuple[Array, bool]:
    """Return the correlations (draws, k) under `variant`, and whether they converged."""

    k = len(fit.correlations_)

    def sample_under(statistics: SufficientStatistics, *priors: Any) -> tuple[Array, bool]:
        inputs = fit.create_stan_inputs(statistics, k, *priors)
        sample = refit_model(inputs, statistics, rng)
        return draw_full_correlations(statistics, sample.draws, rng), sample.is_converged

    rho, is_converged = sample_under(variant.statistics, variant.pair_prior, variant.weight_prior)
    if fit.is_augmented_:
        # Refits have the plug-in likelihood, whose own effect is removed by matching quantiles.
        statistics = fit.statistics_
        priors = fit.get_pair_prior(statistics, k), fit.get_weight_prior(statistics)
        plug_in = np.sort(sample_under(statistics, *priors)[0], axis=0)
        fitted = np.quantile(fit.draws_.correlations, np.linspace(0, 1, len(plug_in)), axis=0)
        rho = np.column_stack(list(map(np.interp, rho.T, plug_in.T, fitted.T)))
    return rho, is_converged


def _list_variants(fit: BayesianCCA) -> Iterator[_Variant]:
    statistics, draws = fit.statistics_, fit.get_axis_draws()
    pair_prior = fit.get_pair_prior(statistics, len(fit.correlations_))
    weight_prior = fit.get_weight_prior(statistics)
    rho = draws.rho if pair_prior.ratio is None else draws.rho[:, :1]
    log_density = pair_prior.correlation.compute_log_density(rho)
    for eta in ETAS:
        mixture = BetaMixture.from_eta(eta)
        log_weights = (mixture.compute_log_density(rho) - log_density).sum(axis=1)
        changed = replace(pair_prior, correlation=mixture)
        yield _Variant(f"eta = {eta:g}", statistics, changed, weight_prior, log_weights)
    # gamma is not sampled for a view whose variables are uncorrelated.
    learnt_gamma = draws.gamma[:, np.ptp(draws.gamma, axis=0) > 0]
    for shift in (-GAMMA_SHIFT, GAMMA_SHIFT) if learnt_gamma.size else ():
        mean = weight_prior.gamma_mean + shift
        log_weights = learnt_gamma.sum(axis=1) * shift / weight_prior.gamma_sd**2
        other = replace(weight_prior, gamma_mean=mean)
        yield _Variant(f"mean of gamma = {mean:g}", statistics, pair_prior, other, log_weights)
    for factor, label in ((1 / SCALE_FACTOR, "/"), (SCALE_FACTOR, "x")):
        x, y = (replace(view, scale=view.scale * factor) for view in statistics.views)
        rescaled, has_tau = replace(statistics, x=x, y=y), weight_prior.tau_scale is not None
        before, after = (_compute_scale_terms(s, draws, has_tau) for s in (statistics, rescaled))
        label = f"covariance_scale {label} {SCALE_FACTOR}"
        yield _Variant(label, rescaled, pair_prior, weight_prior, after - before)
        for name, value in fit.scale_weight_prior(factor).items():
            estimator = clone(fit).set_params(**{name: value})
            other = estimator.get_weight_prior(statistics)
            yield _Variant(f"{name} = {value:.3g}", statistics, pair_prior, other, None)


def _compute_scale_terms(statistics: SufficientStatistics, draws: Draws, has_tau: bool) -> Array:
    """Return the terms (draws,) of the log posterior that hold the covariance priors' scales."""
    total = np.zeros(len(draws.rho))
    for view, weights in zip(statistics.views, (draws.a, draws.b), strict=True):
        gram = weights.mT * (view.scale + view.values) @ weights
        total += (statistics.n + view.nu + gram.shape[1]) / 2 * np.linalg.slogdet(gram)[1]
        if not has_tau:
            total -= view.scale / 2 * np.square(weights).sum(axis=(1, 2))
    return total
