import os
import subprocess
import sys

import arviz_stats
import numpy as np
import pandas as pd
import pytest
import reference
from sklearn.base import clone
from sklearn.datasets import load_linnerud

import ccakit
from ccakit import BayesianCCA, ClassicalCCA, InputError, Population, SparseBayesianCCA
from ccakit._utils.linalg import normalise_columns
from ccakit.data.generators.generator import make_generator
from ccakit.exceptions import CcakitWarning


def draw_sample(n, p, q, correlations, seed=0):
    return Population.draw(p, q, correlations, random_state=seed).sample(n, seed)


def create_estimator(k=1, **settings):
    return BayesianCCA(k, chains=2, draws=300, light=True, random_state=1, **settings)


@pytest.mark.parametrize("name", reference.ALL)
def test_default_fits_of_real_data_converge(name):
    x, y, _ = reference.load(name)
    fit = BayesianCCA(1 if x.shape[1] > 50 else 2, random_state=1).fit(x, y)
    actual = fit.posterior_.posterior.dataset[["correlations", "x_weights", "y_weights"]]
    assert list(actual.x_variable) == list(x.columns)
    assert max(v.max() for v in arviz_stats.rhat(actual).values()) <= 1.01
    assert min(v.min() for v in arviz_stats.ess(actual).values()) >= 400
    assert fit.converged_ and fit.diagnostics_.divergences == 0
    for quantity in ("x_loadings", "y_loadings"):
        lower, upper = np.moveaxis(fit.interval(quantity), -1, 0)
        assert np.all((lower <= fit.modes_[quantity]) & (fit.modes_[quantity] <= upper))


@pytest.mark.parametrize(("p", "q"), [(5, 3), (1, 4), (1, 1)])
def test_large_sample_gives_the_classical_answer_with_its_known_error(p, q):
    k = min(p, 2)
    x, y = draw_sample(50_000, p, q, [0.7, 0.4][:k])
    fit, classical = (
        BayesianCCA(k, likelihood="normal", random_state=1).fit(x, y),
        ClassicalCCA(k).fit(x, y),
    )
    for name in ("correlations", "x_weights", "y_weights", "x_loadings", "y_loadings"):
        np.testing.assert_allclose(fit.modes_[name], classical.modes_[name], atol=0.004)
        np.testing.assert_allclose(fit.draws_[name].mean(axis=0), fit.modes_[name], atol=0.004)
    error = (1 - classical.correlations_**2) / np.sqrt(50_000)
    np.testing.assert_allclose(fit.draws_.correlations.std(axis=0), error, rtol=0.08)


def test_units_change_no_correlation_or_loading():
    x, y = draw_sample(80, 4, 3, [0.7])
    units = np.array([2.0**-14, 2.0**14, 1, 8])  # exact in binary, so the chains are the same
    plain, scaled = create_estimator().fit(x, y), create_estimator().fit(x * units, y * 128)
    np.testing.assert_allclose(scaled.draws_.correlations, plain.draws_.correlations)
    np.testing.assert_allclose(scaled.draws_.x_loadings, plain.draws_.x_loadings)
    np.testing.assert_allclose(scaled.x_weights_ * units[:, None], plain.x_weights_)


@pytest.mark.parametrize("noise", [0, 1e-2, 1e-4])
def test_summed_column_does_not_capture_the_pair(noise, recwarn):
    x, y = draw_sample(400, 4, 3, [0.6])
    total = x[:, :2].sum(axis=1) + noise * np.random.default_rng(1).standard_normal(400)
    fit = create_estimator().fit(np.column_stack([x, total]), y)
    assert fit.correlations_ == pytest.approx(create_estimator().fit(x, y).correlations_, abs=0.02)
    assert fit.converged_
    assert any("copies or sums" in str(w.message) for w in recwarn) == (noise == 0)


def test_constant_column_gets_no_weight():
    x, y = draw_sample(100, 3, 3, [0.6])
    with pytest.warns(CcakitWarning, match="x4"):
        fit = create_estimator().fit(np.column_stack([x, np.ones(100)]), y)
    assert not fit.draws_.x_weights[:, 3].any() and not fit.draws_.x_loadings[:, 3].any()


@pytest.mark.parametrize("n", [10, 100])
def test_variable_in_both_views_is_refused(n):
    x, y = draw_sample(n, 8, 8, [0.3])
    y[:, 2] = 3 * x[:, 5]
    with pytest.raises(InputError, match=r"'x6' of X and 'y3' of Y"):
        create_estimator().fit(x, y)


@pytest.mark.parametrize(
    "setting",
    [
        {"eta": 0},
        {"nu": "big"},
        {"draws": 3},
        {"n_components": 4},
        {"gamma": np.nan},
        {"likelihood": "cauchy"},
        {"pair_prior": "flat"},
        {"light": 2},
    ],
)
def test_bad_settings_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        BayesianCCA(**setting).fit(*draw_sample(30, 3, 3, [0.5]))


def test_confounds_cost_their_degrees_of_freedom():
    x, y = draw_sample(60, 2, 2, [0.8])
    confounds = np.random.default_rng(1).standard_normal((60, 30))
    basis = np.linalg.svd(np.column_stack([np.ones(60), confounds]))[0][:, 31:]
    centred = np.linalg.svd(np.ones((30, 1)))[0][:, 1:] @ basis.T  # 30 rows, the same scatter
    actual = (
        BayesianCCA(likelihood="normal", random_state=1)
        .fit(x, y, confounds)
        .interval("correlations")
    )
    expected = (
        BayesianCCA(likelihood="normal", random_state=2)
        .fit(centred @ x, centred @ y)
        .interval("correlations")
    )
    np.testing.assert_allclose(actual, expected, atol=0.03)


def test_very_wide_data_is_fitted_on_components_with_a_note():
    rng = np.random.default_rng(0)
    shared, pattern = rng.standard_normal((120, 1)), rng.standard_normal(2000)
    x, y = shared * pattern + rng.standard_normal((120, 2000)), shared + rng.normal(size=(120, 4))
    fit = create_estimator().fit(x, y)
    assert "100 leading principal components" in fit.notes_[0]
    assert abs(np.corrcoef(fit.x_loadings_[:, 0], pattern / np.hypot(1, pattern))[0, 1]) > 0.98
    assert fit.interval("correlations")[0, 0] < np.sqrt(4 / 5) < fit.interval("correlations")[0, 1]


def test_one_more_noise_variable_beyond_the_limit_changes_little():
    x, y = draw_sample(2000, 40, 3, [0.7])
    wider = np.column_stack([x, np.random.default_rng(1).standard_normal(2000)])
    within, beyond = (create_estimator(max_variables=40).fit(view, y) for view in (x, wider))
    assert beyond.statistics_.x.truncated and not within.statistics_.x.truncated
    assert beyond.correlations_ == pytest.approx(within.correlations_, abs=0.02)


def test_interval_of_a_reduced_view_covers_the_whole_views_correlation():
    estimator = BayesianCCA(likelihood="normal", max_variables=30, random_state=1).for_many_fits()
    fits = [clone(estimator).fit(*draw_sample(3000, 60, 3, [0.6], seed)) for seed in range(8)]
    limits = np.array([fit.interval("correlations")[0] for fit in fits])
    assert ((limits[:, 0] < 0.6) & (limits[:, 1] > 0.6)).sum() >= 7
    assert np.mean([fit.axis_correlation_draws_.mean() for fit in fits]) < 0.4


@pytest.mark.parametrize("r", [0.1, 0.6, 0.9])
def test_first_pair_barely_depends_on_the_number_of_pairs(r):
    samples = [draw_sample(24, 3, 3, [r], seed) for seed in range(4)]
    one, three = (
        np.mean([create_estimator(k).fit(*sample).correlations_[0] for sample in samples])
        for k in (1, 3)
    )
    assert three == pytest.approx(one, abs=0.06)


def test_only_independent_priors_raise_the_first_of_three_null_pairs():
    x, y = np.random.default_rng(2).standard_normal((2, 24, 3))
    one, three, independent = (
        create_estimator(k, pair_prior=prior, eta=1).fit(x, y).correlations_[0]
        for k, prior in ((1, "ordered"), (3, "ordered"), (3, "independent"))
    )
    assert abs(three - one) < 0.08 < independent - three


def test_intervals_cover_later_pairs_that_are_nearly_as_strong_as_the_first():
    truth = np.array([0.55, 0.5, 0.45])
    estimator = BayesianCCA(3, likelihood="normal", random_state=1).for_point_estimates()
    fits = [clone(estimator).fit(*draw_sample(96, 6, 6, truth, seed)) for seed in range(20)]
    lower, upper = np.array([fit.interval("correlations") for fit in fits]).T
    assert ((truth > lower.T) & (truth < upper.T)).sum(axis=0).min() >= 15


@pytest.mark.parametrize("alignment", [-1, 2])
def test_gamma_follows_the_populations_weights(alignment):
    generator = make_generator("rotated", alignment=alignment)
    views = generator.draw_views(generator.draw_population(30, 30, [0.8], 0), 3000, 0)
    gamma = create_estimator(likelihood="normal").fit_views(views).gamma_draws_.mean()
    assert gamma < 0 if alignment < 0 else gamma > 1.5


def test_a_pair_along_one_dominant_factor_converges_with_short_trajectories():
    rng = np.random.default_rng(0)
    factor = rng.standard_normal((600, 1))
    x, y = (rng.standard_normal((600, 60)) + factor * (np.arange(60) < m) for m in (60, 8))
    fit = BayesianCCA(likelihood="normal", chains=2, draws=500, light=True, random_state=1)
    assert fit.fit(x, y).converged_
    assert fit.sample_stats_["n_steps"].mean() < 64


def test_outliers_do_not_create_a_correlation():
    x, y = draw_sample(200, 4, 4, [0.1])
    x[:5], y[:5] = 8 * x[:5], 8 * y[:5]
    robust, normal = (
        create_estimator(likelihood=name).fit(x, y) for name in ("student-t", "normal")
    )
    assert robust.interval("correlations")[0, 0] < 0.1 < normal.interval("correlations")[0, 0]
    assert robust.row_weights_[:5].max() < 0.3 and robust.tail_df_ < 10
    assert "Student-t" in robust.describe_model() and "Student-t" not in normal.describe_model()


def test_families_and_missing_values_widen_the_interval():
    x, y = draw_sample(150, 3, 3, [0.7])
    single = create_estimator().fit(x, y)
    copies = create_estimator().fit(x.repeat(4, 0), y.repeat(4, 0), blocks=np.arange(600) // 4)
    assert np.ptp(copies.interval("correlations")) == pytest.approx(
        np.ptp(single.interval("correlations")), rel=0.3
    )
    x[np.random.default_rng(1).random(x.shape) < 0.3] = np.nan
    assert create_estimator().fit(x, y).effective_df_ < 0.8 * single.effective_df_


def test_prediction_intervals_cover_heavy_tailed_rows_both_near_and_far():
    x, y = draw_sample(3000, 6, 2, [0.7])
    scale = np.sqrt(3 / np.random.default_rng(1).chisquare(3, (3000, 1)))
    x, y = x * scale, y * scale
    limits = create_estimator().fit(x[:1000], y[:1000]).predict_interval(x[1000:], 0.9)
    is_inside = (limits[..., 0] < y[1000:]) & (y[1000:] < limits[..., 1])
    distances = np.square(x[1000:] / x.std(axis=0)).sum(axis=1)
    is_far = distances > np.quantile(distances, 0.75)
    assert [is_inside[is_far].mean(), is_inside[~is_far].mean()] == pytest.approx(
        [0.9] * 2, abs=0.03
    )


def test_predictions_cover_new_rows_and_use_confounds():
    x, y = draw_sample(2300, 4, 3, [0.8])
    age = pd.DataFrame({"age": np.random.default_rng(1).normal(40, 10, 2300)})
    y = 100 * y + 5 * age.to_numpy()
    fit = create_estimator().fit(x[:300], y[:300], age[:300])
    limits = fit.predict_interval(x[300:], 0.9, age[300:])
    inside = (limits[..., 0] < y[300:]) & (y[300:] < limits[..., 1])
    np.testing.assert_allclose(inside.mean(axis=0), 0.9, atol=0.04)
    design = np.column_stack([np.ones(2300), x, age])
    best = design[300:] @ np.linalg.lstsq(design[300:], y[300:])[0]
    actual = fit.predict(x[300:], age[300:])
    assert np.square(y[300:] - actual).mean() < 1.05 * np.square(y[300:] - best).mean()


def test_the_horseshoe_recovers_sparse_weights_better():
    truth = np.zeros((25, 1))
    truth[:3] = 3**-0.5
    population = Population.from_weights(np.eye(25), np.eye(25), truth, truth, np.array([0.6]))
    x, y = population.sample(250, 0)
    dense, sparse = (
        1 - abs(normalise_columns(model.for_many_fits().fit(x, y).x_weights_).T @ truth).item()
        for model in (BayesianCCA(random_state=1), SparseBayesianCCA(random_state=1))
    )
    assert sparse < dense / 2


def test_without_cmdstan_a_fit_says_what_to_run(tmp_path):
    hidden = {"HOME": str(tmp_path), "CMDSTAN": "", "CCAKIT_CMDSTAN_PREFIX": str(tmp_path / "none")}
    script = (
        "import ccakit; x, y = ccakit.Population.draw(3, 3, [0.5]).sample(50)\n"
        "print(ccakit.ClassicalCCA().fit(x, y).correlations_.shape)\n"
        "ccakit.BayesianCCA().fit(x, y)"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | hidden, capture_output=True, text=True
    )
    assert run.stdout == "(3,)\n" and "run `ccakit setup`" in run.stderr.splitlines()[-1]


def test_pairs_that_are_only_noise_still_have_uncorrelated_scores():
    x, y = load_linnerud(return_X_y=True)
    fit = BayesianCCA(3, likelihood="normal", random_state=1).for_many_fits().fit(x, y)
    for scores in fit.transform(x, y):
        assert np.cov(scores.T) == pytest.approx(np.eye(3), abs=1e-8)
    assert fit.explained_variance_["x"].sum() == pytest.approx(1)


@pytest.mark.parametrize("rows", ["normal", "clustered", "missing"])
def test_wide_interval_reaches_a_strong_correlation(rows):
    generator, rng = make_generator(["factor", rows]), np.random.default_rng(3)
    upper_limits = []
    for _ in range(6):
        views = generator.draw_views(generator.draw_population(80, 20, [0.9], rng), 40, rng)
        fit = BayesianCCA(1, chains=2, draws=400, light="point", random_state=1).fit_views(views)
        assert views.residual_df == fit.statistics_.n
        upper_limits.append(fit.interval("correlations")[0, 1])
    assert np.median(upper_limits) > 0.9


def test_small_incomplete_sample_is_augmented_and_has_every_check():
    generator = make_generator(["rotated", {"name": "missing", "fraction": 0.2}])
    population = generator.draw_population(3, 2, [0.9], 0)
    x, y = generator.draw_views(population, 30, 0).rows
    fit = create_estimator(weight_scale=1).fit(x, y)
    assert fit.is_augmented_ and fit.converged_ and "were sampled" in fit.describe_model()
    assert ccakit.pair_evidence(fit).supported == 1
    refits = ccakit.prior_sensitivity(fit).query("prior.str.startswith('weight_scale')")
    assert len(refits) == 2 and not refits["sensitive"].any()
    assert not create_estimator().fit(*generator.draw_views(population, 600, 0).rows).is_augmented_
