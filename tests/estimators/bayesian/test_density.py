from dataclasses import replace

import numpy as np
import pytest
from plain_model import (
    compute_log_likelihood,
    compute_observed_log_likelihood,
    draw_tiny_data,
    draw_weighted_prior,
)
from scipy import integrate, stats
from scipy.linalg import block_diag
from scipy.special import softmax

from ccakit import BayesianCCA, Population, SparseBayesianCCA, Views
from ccakit.estimators.bayesian import dense_inputs, sampling
from ccakit.estimators.bayesian.cmdstan import SamplerSettings, run_nuts
from ccakit.estimators.bayesian.covariance import draw_joint_roots
from ccakit.estimators.bayesian.priors import (
    PairPrior,
    choose_covariance_prior,
    compute_log_evidence,
)
from ccakit.estimators.bayesian.statistics import SufficientStatistics
from ccakit.inference.bayesian.refits import refit_model
from studies import calibration

CENTRED, NON_CENTRED = {"MAX_CENTRED_PRIOR_AXES": 9}, {"MAX_CENTRED_PRIOR_AXES": 0}
SAMPLED_PENALTIES = NON_CENTRED | {
    "MAX_X_PENALTY_NOISE_LEVEL": 2,
    "MIN_X_PENALTY_SCALE": 0,
    "MIN_AXES_FOR_PENALTY": 0,
}


@pytest.mark.parametrize("estimator", [BayesianCCA(), SparseBayesianCCA()], ids=["dense", "sparse"])
def test_stan_likelihood_ratio_equals_the_formula(estimator):
    x, y = Population.draw(4, 5, [0.7, 0.4], random_state=0).sample(40, 0)
    statistics = SufficientStatistics.from_views(Views.from_data(x, y), nu=3.0, scale=0.7)
    priors = estimator.get_pair_prior(statistics, 3), estimator.get_weight_prior(statistics)
    inputs = estimator.create_stan_inputs(statistics, 3, *priors)
    initial_values = [inputs.draw_initial_values(np.random.default_rng(0))]
    settings = SamplerSettings(10, 1, 0.8, False, False, 5)
    variables, _ = run_nuts(inputs.name, inputs.data, initial_values, settings, 1)
    draws = inputs.convert_draws(variables)
    linked, null = (
        compute_log_likelihood(statistics, rho, draws.a, draws.b)
        for rho in (draws.rho, 0 * draws.rho)
    )
    assert np.ptp(linked - null) > 1
    np.testing.assert_allclose(variables["log_likelihood_ratio"], linked - null, atol=1e-4)


@pytest.mark.parametrize(
    ("estimator", "shape", "constants"),
    [
        (BayesianCCA(3), (6, 3, 4), NON_CENTRED),
        (BayesianCCA(3), (6, 3, 4), CENTRED),
        (BayesianCCA(2), (6, 3, 4), SAMPLED_PENALTIES),
        (BayesianCCA(2), (6, 3, 12), NON_CENTRED),
        (BayesianCCA(2, pair_prior="independent", gamma=0, weight_scale=1), (9, 3, 2), CENTRED),
        (BayesianCCA(2, pair_prior="independent"), (6, 3, 6), NON_CENTRED),
        (SparseBayesianCCA(2), (9, 3, 3), {}),
    ],
    ids=["non-centred", "centred", "penalties", "wide", "normal-weights", "independent", "sparse"],
)
def test_posterior_equals_prior_draws_weighted_by_the_likelihood(
    estimator, shape, constants, monkeypatch
):
    """This checks the Jacobians."""
    monkeypatch.setattr(sampling, "MAX_ROUNDS", 1)
    for name, value in constants.items():
        monkeypatch.setattr(dense_inputs, name, value)
    has_tau = estimator.get_params().get("weight_scale") is not None
    strength = 5 if has_tau else 30  # of the covariance prior, which keeps the weights' ESS high
    estimator.set_params(likelihood="normal", eta=2, nu=strength, covariance_scale=strength)
    views = Views.from_data(*draw_tiny_data(*shape, 4, 0 if has_tau else 8))
    fit = estimator.set_params(chains=2, random_state=1).fit_views(views)
    assert has_tau or fit.statistics_.x.log_spectrum.any()
    prior, log_weights = draw_weighted_prior(fit, 250_000, np.random.default_rng(0))
    log_weights += compute_log_likelihood(fit.statistics_, prior.rho, prior.a, prior.b)
    weights = np.exp(log_weights - log_weights.max())
    assert weights.sum() ** 2 / (weights**2).sum() > 400

    def compute_features(draws):
        order = np.argsort(draws.rho)
        draws = replace(draws, rho=np.take_along_axis(draws.rho, order, 1))
        sizes = [np.log(np.take_along_axis((w**2).sum(1), order, 1)) for w in (draws.a, draws.b)]
        leading = [np.take_along_axis(np.abs(w[:, 0]), order, 1) for w in (draws.a, draws.b)]
        return np.column_stack([draws.rho, *sizes, *leading, draws.gamma[:, 0]])

    sampled = compute_features(fit.get_axis_draws())
    error = sampled.mean(axis=0) - np.average(compute_features(prior), axis=0, weights=weights)
    np.testing.assert_array_less(np.abs(error), 0.15 * sampled.std(axis=0) + 1e-12)


@pytest.mark.parametrize("estimator_class", [BayesianCCA, SparseBayesianCCA])
def test_augmented_posterior_equals_prior_draws_weighted_by_the_observed_cells(estimator_class):
    n, k = 12, 1
    x, y = draw_tiny_data(n, 2, 1, 0.5)
    x[[0, 1, 2, 2, 3, 9], [0, 1, 0, 1, 1, 0]], y[[1, 4, 5, 6]] = np.nan, np.nan
    confound = np.linspace(-1, 1, n)[:, None]
    estimator = estimator_class(k, likelihood="normal", eta=1, nu=6, covariance_scale=6)
    fit = estimator.set_params(chains=2, draws=2000, light=True, random_state=1).fit(x, y, confound)
    assert fit.is_augmented_
    statistics, rng = fit.statistics_.remove_data(), np.random.default_rng(0)
    prior = fit.draw_prior(statistics, k, 120_000, rng)
    axes = block_diag(statistics.x.axes, statistics.y.axes)
    roots = axes @ list(draw_joint_roots(statistics, prior, rng))
    rows = np.column_stack([x / fit.x_scale_, y / fit.y_scale_])
    design = np.column_stack([np.ones(n), confound])
    weights = softmax(compute_observed_log_likelihood(rows, design, roots @ roots.mT))
    assert 1 / (weights @ weights) > 400

    def compute_features(draws):
        lengths = (np.log(np.square(w).sum(axis=1)) for w in (draws.a, draws.b))
        return np.column_stack([draws.rho, *lengths])

    def compute_errors(draws):
        sampled = compute_features(draws)
        return np.abs(sampled.mean(0) - weights @ compute_features(prior)) / sampled.std(axis=0)

    priors = fit.get_pair_prior(fit.statistics_, k), fit.get_weight_prior(fit.statistics_)
    inputs = fit.create_stan_inputs(fit.statistics_, k, *priors)
    plug_in = refit_model(inputs, fit.statistics_, rng).draws
    assert compute_errors(fit.get_axis_draws()).max() < 0.12 < compute_errors(plug_in).max() / 2


def test_ranks_are_uniform_in_a_small_calibration():
    ranks = np.array([calibration.compute_ranks("dense", i)[:-1] for i in range(30)])
    assert min(calibration.compute_uniformity(column)[1] for column in ranks.T) > 0.002


@pytest.mark.parametrize(
    ("pair_prior", "eta"), [("ordered", None), ("independent", None), ("ordered", 0.5)]
)
def test_correlation_prior_is_the_density_of_its_draws(pair_prior, eta):
    prior = PairPrior.from_parameters(pair_prior, eta, 3, 0.2, 0.3)
    draws = prior.draw_correlations(100_000, 3, np.random.default_rng(0))[:, 0]
    for limit in (0.2, 0.6, 0.95):
        mass = integrate.quad(lambda r: np.exp(prior.correlation.compute_log_density(r)), 0, limit)
        assert (draws < limit).mean() == pytest.approx(2 * mass[0], abs=0.006)


def test_evidence_for_a_covariance_prior_is_the_multivariate_t_density():
    row = np.array([0.3, -1.2, 2.0])
    priors = [(1.0, 0.5), (7.0, 3.0)]
    actual = [compute_log_evidence(np.array([row @ row, 0, 0]), 1, *prior) for prior in priors]
    expected = [
        stats.multivariate_t.logpdf(row, shape=scale / (nu + 1) * np.eye(3), df=nu + 1)
        for nu, scale in priors
    ]
    assert np.diff(actual) == pytest.approx(np.diff(expected))


@pytest.mark.parametrize("factor_sd", [0, 1])
def test_wide_views_prior_recovers_the_variance_of_its_leading_axis(factor_sd):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((80, 600)) + factor_sd * rng.standard_normal((80, 1))
    values = np.maximum(np.linalg.eigvalsh(rows.T @ rows), 0)
    nu, scale = choose_covariance_prior(values, 80, 1, None, None)
    expected = values[-1] / 80 if factor_sd else 1
    assert (scale + values[-1]) / (80 + nu) == pytest.approx(expected, rel=0.3)
