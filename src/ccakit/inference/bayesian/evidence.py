"""A Bayes factor for each pair, by the Savage-Dickey density ratio at rho = 0."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, roots_legendre

from ccakit._utils.linalg import Array
from ccakit._utils.messages import format_count
from ccakit._utils.seeding import Seed
from ccakit.estimators.bayesian.estimator import BayesianCCA
from ccakit.estimators.bayesian.mixing import compute_ess
from ccakit.estimators.bayesian.pilot import Pilot
from ccakit.estimators.bayesian.priors import BetaMixture, PairPrior, WeightPrior
from ccakit.estimators.bayesian.stan_inputs import Draws, multiply_draws
from ccakit.estimators.bayesian.statistics import SufficientStatistics
from ccakit.inference.bayesian.refits import (
    REFIT_CHAINS,
    REFIT_DRAWS,
    refit_model,
    require_posterior,
)
from ccakit.progress import track_progress

LIMIT = 1000.0
SUPPORT = 3.0
# A pair is beyond LIMIT if Fisher's z is this many posterior standard deviations from 0. The lower
# number applies if its classical correlation is also far above that of noise.
DECISIVE_SD_COUNTS, DECISIVE_NOISE_LEVEL = (15, 6), 0.04
MIN_DRAWS_NEAR_ZERO = 40
# Sampling goes on until the standard error of a log Bayes factor is below MAX_ERROR, and the factor
# is DECISION_ERROR_COUNT errors from SUPPORT. It stops at MAX_DRAWS in a chain.
MAX_ERROR, DECISION_ERROR_COUNT = 0.2, 3
MAX_DRAWS, MAX_DRAW_CELLS = 25_600, 2**22
NODE_COUNT, HALF_RANGE = 48, 7  # of the quadrature, in units of 1 / sqrt(n)


@dataclass(frozen=True)
class Evidence:
    """The evidence for each pair of a Bayesian fit.

    Attributes
    ----------
    bayes_factors : array of shape (k,)
        For j pairs against j - 1. `limit` means "at least this".
    mc_errors : array of shape (k,)
        Their Monte Carlo standard errors, which are 0 at the limit.
    limit : float
    """

    bayes_factors: Array
    mc_errors: Array
    limit: float = LIMIT

    @property
    def supported(self) -> int:
        """How many pairs, from the first on, have a Bayes factor above 3."""
        return int(np.cumprod(self.bayes_factors > SUPPORT).sum())

    @property
    def advice(self) -> str:
        """A sentence on the number of pairs to keep."""
        count = self.supported
        if count == len(self.bayes_factors):
            return "The data supports every pair that was fitted. Fit more, if the views allow."
        decision = f"Keep {format_count(count, 'pair')}" if count else "No pair is supported"
        is_against = self.bayes_factors[count] < 1 / SUPPORT
        direction = "is against" if is_against else "is inconclusive for"
        return f"{decision}: the evidence {direction} pair {count + 1}."


class _Estimate(NamedTuple):
    """A log Bayes factor, its standard error, and how many draws had no sample correlation."""

    log_factor: float
    error: float
    near_zero_count: int

    @property
    def is_precise(self) -> bool:
        margin = DECISION_ERROR_COUNT * self.error
        if self.near_zero_count < MIN_DRAWS_NEAR_ZERO:
            return False
        if self.log_factor - margin > np.log(LIMIT):
            return True
        return self.error < MAX_ERROR and abs(self.log_factor - np.log(SUPPORT)) > margin


def pair_evidence(fit: BayesianCCA, random_state: Seed = 0) -> Evidence:
    """Compute a Bayes factor for each pair of a Bayesian fit.

    Earlier pairs take a short refit each, and a factor near 3 takes longer ones.

    Parameters
    ----------
    fit : BayesianCCA or SparseBayesianCCA
    random_state : int or Generator

    Returns
    -------
    Evidence
    """
    require_posterior(fit)
    rng, draws = np.random.default_rng(random_state), fit.get_axis_draws()
    z, k = np.arctanh(np.minimum(draws.rho, 1 - 1e-12)), draws.rho.shape[1]
    noise_level = Pilot.from_statistics(fit.statistics_, k, WeightPrior(0.0, 0.0)).noise_level
    sd_counts = np.take(DECISIVE_SD_COUNTS, noise_level < DECISIVE_NOISE_LEVEL)
    factors, errors = np.full(k, LIMIT), np.zeros(k)
    uncertain_pairs = np.flatnonzero(z.mean(axis=0) < sd_counts * z.std(axis=0)).tolist()
    for j in track_progress(uncertain_pairs, "Bayes factors"):
        estimate = _estimate_bayes_factor(fit, draws, j + 1, rng)
        if estimate.log_factor < np.log(LIMIT):
            factors[j] = np.exp(estimate.log_factor)
            errors[j] = factors[j] * estimate.error
    return Evidence(factors, errors)


def _estimate_bayes_factor(
    fit: BayesianCCA, fitted: Draws, k: int, rng: np.random.Generator
) -> _Estimate:
    """Estimate the evidence for k pairs against k - 1, sampling until it is precise."""
    statistics = fit.statistics_
    prior, weight_prior = fit.get_pair_prior(statistics, k), fit.get_weight_prior(statistics)

    def sample_under(sampled: PairPrior, draw_count: int) -> Draws:
        inputs = fit.create_stan_inputs(statistics, k, sampled, weight_prior)
        return refit_model(inputs, statistics, rng, draw_count).draws

    # The density ratio needs draws of the plug-in likelihood, which an augmented fit's are not.
    is_fitted_model = k == fitted.rho.shape[1] and not fit.is_augmented_
    draws = fitted if is_fitted_model else sample_under(prior, REFIT_DRAWS)
    chain_count = fit.chains if is_fitted_model else REFIT_CHAINS
    estimate = _compute_density_ratio(statistics, draws, chain_count, prior, prior)
    cell_count = draws.a[0].size + draws.b[0].size
    draw_count, max_draw_count = REFIT_DRAWS, min(MAX_DRAWS, MAX_DRAW_CELLS // cell_count)
    is_first_refit = True
    while not estimate.is_precise and (is_first_refit or draw_count <= max_draw_count):
        sampled = _tilt_towards_zero(prior, draws, estimate.log_factor)
        tilted = sample_under(sampled, draw_count)
        estimate = _compute_density_ratio(statistics, tilted, REFIT_CHAINS, prior, sampled)
        if estimate.log_factor > np.log(LIMIT) and estimate.near_zero_count < MIN_DRAWS_NEAR_ZERO:
            break
        draw_count, is_first_refit = 4 * draw_count, False
    return estimate


def _tilt_towards_zero(prior: PairPrior, draws: Draws, log_factor: float) -> PairPrior:
    """Add a component at 0 to the last pair's prior, so that the posterior visits both."""
    is_ratio = prior.ratio is not None and draws.rho.shape[1] > 1
    mixture = prior.ratio if prior.ratio and is_ratio else prior.correlation
    location = draws.rho[:, -1].mean()
    if is_ratio:
        z = np.arctanh(np.minimum(draws.rho, 1 - 1e-12))
        location = (z[:, -1] / np.maximum(z[:, -2], 1e-300)).mean()
    fraction = float(np.clip(3 * np.exp(-log_factor), 1 / LIMIT, 0.3))
    spike = 0.5, 1 - np.log(fraction) / location**2, 1 - fraction
    tilted = BetaMixture((*((a, b, fraction * w) for a, b, w in mixture.components), spike))
    return replace(prior, ratio=tilted) if is_ratio else replace(prior, correlation=tilted)


def _compute_density_ratio(
    statistics: SufficientStatistics,
    draws: Draws,
    chain_count: int,
    prior: PairPrior,
    sampled: PairPrior,
) -> _Estimate:
    """Estimate the Bayes factor for the last pair under `prior`, from draws under `sampled`.

    Given the weights, the pair's correlation is integrated out by quadrature.
    """
    n, is_ordered = statistics.n, prior.ratio is not None
    # Of independent pairs, any may be the null one.
    pairs = slice(-1, None) if is_ordered else slice(None)
    a, b = draws.a[..., pairs], draws.b[..., pairs]
    squares = (statistics.x.values @ a**2 + statistics.y.values @ b**2)[..., None]
    product = (a * multiply_draws(statistics.cross, b)).sum(axis=1)[..., None]
    is_ratio = is_ordered and draws.rho.shape[1] > 1
    bound = np.arctanh(np.clip(draws.rho[:, -2:-1, None], 1e-12, 1 - 1e-12)) if is_ratio else 15.0
    peak = np.arctanh(np.clip(2 * product / squares, -1 + 1e-12, 1 - 1e-12)).clip(-bound, bound)
    lower, upper = (
        np.clip(peak + side * HALF_RANGE / np.sqrt(n), -bound, bound) for side in (-1, 1)
    )
    nodes, node_weights = roots_legendre(NODE_COUNT)
    z = lower + (upper - lower) * (nodes + 1) / 2
    odds = np.sinh(z) ** 2
    log_terms = (n * np.log1p(odds) - odds * squares + np.sinh(2 * z) * product) / 2
    log_terms += np.log(node_weights * (upper - lower) / 2 / (bound if is_ratio else 1 + odds))

    def integrate_prior(pair_prior: PairPrior) -> Array:
        mixture = pair_prior.ratio if pair_prior.ratio and is_ratio else pair_prior.correlation
        log_prior = mixture.compute_log_density(z / bound if is_ratio else np.tanh(z))
        return logsumexp(log_terms + log_prior, axis=-1)

    log_mass = integrate_prior(prior)
    log_weights = -(log_mass if sampled is prior else integrate_prior(sampled))
    if not is_ordered:
        ratios = [each.correlation.compute_log_density(draws.rho) for each in (prior, sampled)]
        log_weights += (ratios[0] - ratios[1]).sum(axis=1, keepdims=True) - ratios[0] + ratios[1]
    log_terms = logsumexp([log_weights + log_mass, log_weights], axis=2)
    log_means = logsumexp(log_terms, axis=1, b=1 / len(product))
    influence = np.subtract(*np.exp(log_terms - log_means[:, None]))
    error = influence.std() / np.sqrt(compute_ess(influence.reshape(chain_count, -1)))
    # A mean that rests on draws far from 0 has missed those that matter.
    near_zero_count = int((np.abs(product[:, -1]) < 1.5 * np.sqrt(n)).sum())
    return _Estimate(float(log_means[0] - log_means[1]), float(error), near_zero_count)
