from dataclasses import replace
from functools import partial
from itertools import repeat

import arviz_stats
import numpy as np
import pytest
from plain_model import compute_log_likelihood, draw_tiny_data, draw_weighted_prior
from scipy import stats
from scipy.linalg import block_diag
from scipy.special import logsumexp

import ccakit
from ccakit import BayesianCCA, InputError, Population
from ccakit.estimators.bayesian import rows as row_module
from ccakit.inference.bayesian import sensitivity
from ccakit.inference.bayesian.refits import refit_model


@pytest.fixture(scope="module")
def data():
    return Population.draw(4, 3, [0.7, 0.5], random_state=0).sample(300, 0)


@pytest.fixture(scope="module")
def fits(data):
    return {k: BayesianCCA(k, chains=2, light=True, random_state=1).fit(*data) for k in (1, 2, 3)}


@pytest.mark.parametrize(
    ("n", "noise", "parameters"),
    [
        (12, 3.0, {}),
        (20, 1.1, {}),
        (15, 1.5, {"n_components": 2}),
        (15, 1.5, {"n_components": 2, "pair_prior": "independent", "gamma": 0, "weight_scale": 1}),
    ],
)
def test_bayes_factor_is_the_ratio_of_marginal_likelihoods(n, noise, parameters):
    estimator = BayesianCCA(likelihood="normal", eta=1, nu=5, covariance_scale=5, **parameters)
    fit = estimator.set_params(chains=2, light=True, random_state=1).fit(
        *draw_tiny_data(n, 2, 2, noise)
    )
    prior, log_weights = draw_weighted_prior(fit, 300_000, np.random.default_rng(0))
    is_earlier = np.arange(fit.n_components) < fit.n_components - 1
    linked, null = (
        logsumexp(log_weights + compute_log_likelihood(fit.statistics_, rho, prior.a, prior.b))
        for rho in (prior.rho, is_earlier * prior.rho)
    )
    evidence = ccakit.pair_evidence(fit)
    error = evidence.mc_errors[-1] / evidence.bayes_factors[-1]
    assert np.log(evidence.bayes_factors[-1]) == pytest.approx(linked - null, abs=0.1 + 3 * error)


def test_monte_carlo_error_matches_the_variation_between_seeds():
    x, y = Population.draw(4, 4, [0.4], random_state=0).sample(100, 0)
    fits = [BayesianCCA(random_state=seed).for_many_fits().fit(x, y) for seed in range(6)]
    results = [ccakit.pair_evidence(fit, seed) for seed, fit in enumerate(fits)]
    factors, errors = np.array([(each.bayes_factors[0], each.mc_errors[0]) for each in results]).T
    assert 0.3 < factors.std(ddof=1) / np.sqrt(np.mean(errors**2)) < 2.5
    assert len({each.supported for each in results}) == 1


def test_null_bayes_factor_is_continuous_where_data_becomes_wide():
    rng, ratios = np.random.default_rng(0), []
    estimator = BayesianCCA(likelihood="normal", random_state=1).for_point_estimates()
    for _ in range(5):
        x, y = rng.standard_normal((21, 10)), rng.standard_normal((21, 11))
        tall, wide = (ccakit.pair_evidence(estimator.fit(x, y[:, :q])) for q in (10, 11))
        ratios.append(wide.bayes_factors[0] / tall.bayes_factors[0])
    assert 2 / 3 < np.median(ratios) < 1.5


def test_evidence_counts_the_true_pairs(fits):
    evidence = ccakit.pair_evidence(fits[3])
    assert evidence.supported == 2 and evidence.bayes_factors[2] < 1
    assert evidence.advice.startswith("Keep 2 pairs")


def test_noise_gives_no_evidence():
    rng = np.random.default_rng(0)
    model = BayesianCCA(random_state=1).for_many_fits()
    factors = []
    for _ in range(15):
        fit = model.fit(*rng.standard_normal((2, 100, 4)))
        factors.append(ccakit.pair_evidence(fit).bayes_factors[0])
    assert np.median(factors) < 0.5 and sum(np.array(factors) > 3) <= 1


def test_loo_is_near_the_normal_fit_less_its_parameters_and_prefers_the_true_count(fits, data):
    rows = stats.zscore(np.hstack(data), ddof=1)
    best = stats.multivariate_normal.logpdf(rows, cov=np.cov(rows.T, bias=True)).sum()
    results = {k: ccakit.loo(fit, *data) for k, fit in fits.items()}
    parameters = 7 + 28  # means and covariances
    assert results[3].p_loo == pytest.approx(parameters, abs=4)
    assert results[3].elpd == pytest.approx(best - parameters, abs=5)
    assert results[2].elpd > results[1].elpd + 20 and not results[2].unreliable_rows


def test_loo_agrees_with_arviz(fits, data):
    expected = arviz_stats.loo(ccakit.log_likelihood(fits[2], *data), pointwise=True, reff=1.0)
    actual = ccakit.loo(fits[2], *data)
    np.testing.assert_allclose(actual.pointwise, expected.elpd_i, atol=1e-3)
    np.testing.assert_allclose(actual.pareto_k, expected.pareto_k, atol=0.08)
    assert (actual.se, actual.p_loo) == pytest.approx((expected.se, expected.p), rel=0.005)


def test_log_likelihood_is_the_student_t_density_of_the_observed_cells(data, monkeypatch):
    rng = np.random.default_rng(0)
    values = np.hstack(data) / np.sqrt(rng.chisquare(4, (300, 1)))
    values[rng.random(values.shape) < 0.2] = np.nan
    values[0, 4:] = np.nan
    x, y = np.hsplit(values, [4])
    fit = BayesianCCA(random_state=1).for_many_fits().fit(x, y)
    table = ccakit.predictive_check(fit, x, y).query("statistic == 'kurtosis'")
    assert table["observed"].min() > 3.5 and not table["extreme"].any()
    root = np.tril(rng.normal(0, 0.3, (7, 7)), -1) + np.eye(7)
    monkeypatch.setattr(row_module, "draw_joint_roots", lambda *arguments: repeat(root))
    rows = row_module.FittedRows.from_data(fit, x, y, None, None, slice(20))
    rows = replace(rows, design=0 * rows.design)
    actual = row_module.compute_log_likelihood(fit, rows, fit.get_axis_draws(slice(1)), rng)[0]
    factor = block_diag(fit.statistics_.x.axes, fit.statistics_.y.axes) @ root
    z_scores = (values - np.r_[fit.x_mean_, fit.y_mean_]) / np.r_[fit.x_scale_, fit.y_scale_]
    for value, row in zip(actual, z_scores, strict=False):
        observed = factor[~np.isnan(row)]
        distribution = stats.multivariate_t(shape=observed @ observed.T, df=fit.tail_df_)
        assert value == pytest.approx(distribution.logpdf(row[~np.isnan(row)]))


def test_reweighted_sensitivity_equals_refits(monkeypatch):
    fit = BayesianCCA(2, likelihood="normal", covariance_scale=1.0, random_state=1)
    fit.fit(*draw_tiny_data(20, 3, 3, 1.0, 2.0))
    reweighted = ccakit.prior_sensitivity(fit).query("pair == 1")
    monkeypatch.setattr(sensitivity, "MIN_IMPORTANCE_ESS", np.inf)
    monkeypatch.setattr(sensitivity, "refit_model", partial(refit_model, draw_count=2000))
    refitted = ccakit.prior_sensitivity(fit).query("pair == 1")
    assert refitted["shift"].abs().max() > 0.2
    np.testing.assert_allclose(reweighted["shift"], refitted["shift"], atol=0.15)


def test_predictive_checks_pass_the_true_model_and_catch_a_skewed_variable(fits, data):
    assert ccakit.predictive_check(fits[2], *data)["extreme"].sum() <= 1
    x, y = data[0].copy(), data[1]
    x[:, 2] = np.exp(2 * x[:, 2])
    table = ccakit.predictive_check(BayesianCCA(2, random_state=1).fit(x, y), x, y)
    assert table.set_index(["variable", "statistic"]).loc[("x3", "skewness"), "extreme"]


def test_prior_predictive_is_wider_than_the_posterior(fits, data):
    prior, posterior = (
        ccakit.predictive_check(fits[2], *data, stage=stage, count=2000).query(
            "statistic == 'spread'"
        )
        for stage in ("prior", "posterior")
    )
    assert (prior["lower"] < posterior["lower"]).all()
    # Under inverse-Wishart(p, 0.1 I), a variance is 0.1 / chi-squared(1).
    expected = np.sqrt(0.1) / stats.halfnorm.ppf([0.975, 0.025])
    assert prior[["lower", "upper"]].median().tolist() == pytest.approx(expected, rel=0.25)
    assert (posterior["upper"] - posterior["lower"] < 0.4).all()


def test_priors_matter_to_a_small_sample_alone(fits):
    assert not ccakit.prior_sensitivity(fits[1])["sensitive"].any()
    small = Population.draw(4, 4, [0.8], random_state=1).sample(12, 1)
    table = ccakit.prior_sensitivity(BayesianCCA(random_state=1).fit(*small)).set_index("prior")
    assert table.loc["eta = 2", "shift"] < -0.3


def test_checks_refuse_other_fits_and_other_rows(fits, data):
    with pytest.raises(InputError, match="Bayesian fit"):
        ccakit.pair_evidence(ccakit.ClassicalCCA().fit(*data))
    with pytest.raises(InputError, match="300 rows"):
        ccakit.loo(fits[1], data[0][:50], data[1][:50])
    with pytest.raises(InputError, match="confounds and blocks that were fitted"):
        ccakit.loo(fits[1], *data, confounds=np.arange(300.0))
