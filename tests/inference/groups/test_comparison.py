import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from ccakit import (
    BayesianCCA,
    Bootstrap,
    ClassicalCCA,
    InputError,
    RidgeCCA,
    RobustCCA,
    Views,
)
from ccakit.exceptions import ShapeError
from ccakit.inference.groups.comparison import compare_groups
from ccakit.inference.groups.grouping import GroupedViews
from ccakit.inference.groups.procedure import run_group_test
from ccakit.inference.groups.refitted_test import _standardise_groups
from ccakit.inference.groups.statistics import compute_weight_statistics, estimate_kurtosis_ratio
from studies.group_tests import Design, measure_rejections


def draw_groups(correlations, sizes=(150, 250), width=3, columns=(0, 0), seed=0):
    """Return X, Y and labels, with group g correlated in the columns `columns[g]`."""
    rng, codes = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    x, y = rng.normal(size=(2, len(codes), width))
    cells, r = (np.arange(len(codes)), np.array(columns)[codes]), np.array(correlations)[codes]
    y[cells] = r * x[cells] + np.sqrt(1 - r**2) * y[cells]
    return x, y, np.array(list("abc"))[codes]


ESTIMATORS = [ClassicalCCA(1), RobustCCA(1, margins="rank"), ClassicalCCA(1, margins="latent")]


@pytest.mark.parametrize("estimator", [*ESTIMATORS, Bootstrap(RidgeCCA(1))])
def test_each_test_detects_its_own_difference(estimator):
    strength = compare_groups(estimator, *draw_groups((0.45, 0.8)), 39, random_state=0)
    assert strength.p_values == 1 / 40
    weights = compare_groups(
        estimator, *draw_groups((0.7, 0.7), columns=(0, 1)), 39, random_state=0
    )
    assert weights.weight_p_values == 1 / 40
    assert weights.p_values > 0.05


def test_weight_test_ignores_strength_and_detects_opposite_signs():
    same, opposite = (
        compare_groups(ClassicalCCA(1), *draw_groups((r, 0.8), seed=1), 99, random_state=0)
        for r in (0.3, -0.8)
    )
    assert same.weight_p_values > 0.05
    assert opposite.weight_p_values == 0.01
    assert opposite.p_values > 0.05


def test_one_variable_in_each_view_agrees_with_fishers_test():
    x, y, labels = draw_groups((0.42, 0.58), width=1, seed=1)
    z = [np.arctanh(stats.pearsonr(x[labels == g, 0], y[labels == g, 0])[0]) for g in "ab"]
    expected = 2 * stats.norm.sf(abs(z[0] - z[1]) / np.sqrt(1 / 147 + 1 / 247))
    result = compare_groups(ClassicalCCA(), x, y, labels, 1999, random_state=0)
    assert 0.02 < expected < 0.6
    assert result.p_values == pytest.approx(expected, abs=0.05)
    assert result.weight_p_values == 1


def test_weight_statistic_is_chi_squared_under_null():
    rng, width, sizes = np.random.default_rng(0), 4, np.array([300, 900])
    scatters = []
    for n, r in zip(sizes, (0.4, 0.8), strict=True):
        covariance = np.eye(2 * width)
        covariance[0, width] = covariance[width, 0] = r
        scatters.append(stats.wishart.rvs(n, covariance / n, 500, rng))
    weights = np.eye(width, 1)
    values = compute_weight_statistics(np.array(scatters), sizes[:, None], width, weights, weights)
    assert stats.kstest(values[:, 0], stats.chi2(2 * (width - 1)).cdf).pvalue > 0.01


@pytest.mark.parametrize(("tail_df", "expected"), [(1e6, 1), (12, (12 - 2) / (12 - 4))])
def test_kurtosis_ratio_is_that_of_student_t_rows(tail_df, expected):
    x, y, _ = draw_groups((0.8,), (100_000,), width=2, columns=(0,))
    scales = np.sqrt(np.random.default_rng(1).chisquare(tail_df, (len(x), 1)))
    ratio = estimate_kurtosis_ratio((np.c_[x, y] / scales)[None], 2)
    assert ratio == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize(
    ("difference", "equal", "unequal"),
    [("weights", "p_values", "weight_p_values"), ("nuisance covariance", "weight_p_values", None)],
)
def test_imputation_does_not_create_a_difference(difference, equal, unequal):
    design = Design((1500, 6000), 3, (0.7,), difference=difference, missing_fraction=0.25)
    rng = np.random.default_rng(0)
    test = run_group_test(ClassicalCCA(1), *design.draw_views(rng), 1, 39, rng)
    assert getattr(test, equal) > 0.05
    assert unequal is None or getattr(test, unequal) == 1 / 40


def test_outlier_does_not_shrink_the_other_rows_of_its_group():
    x, y, labels = draw_groups((0.5, 0.5), (70, 430))
    x[0] = y[0] = 40
    pooled, _ = _standardise_groups(
        GroupedViews(Views.from_data(x, y), (labels == "b").astype(int))
    )
    rows = np.hstack(pooled.rows)
    assert rows[1:70].std(axis=0).mean() / rows[70:].std() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("width", [3, 40])
def test_refitted_test_accepts_small_groups_and_constant_columns(width):
    x, y, labels = draw_groups((0.5, 0.5), (5, 30), width)
    x[:5, 1], y[:, 1] = 0, y[:, 1] > 1
    result = compare_groups(RidgeCCA(1), x, y, labels, 19, random_state=0)
    assert not any("failed" in note for note in result.notes)
    assert result.p_values > 0.05


def test_unequal_sizes_and_covariances_are_not_rejected():
    design = Design(sizes=(40, 300), width=6, difference="covariance", tail_dfs=(3, 3))
    assert measure_rejections(design, 25, np.random.default_rng(0))[0]["strength"] <= 0.16


def test_three_groups_with_confounds_blocks_and_missing_values():
    x, y, labels = draw_groups((0.2, 0.8, 0.8), (120, 120, 120), columns=(0, 0, 0))
    rng = np.random.default_rng(1)
    age = rng.normal(size=360)
    x, y = x + 3 * age[:, None], y + 3 * age[:, None]
    x[rng.random(x.shape) < 0.1], y[:3] = np.nan, np.nan
    x = pd.DataFrame(x).assign(dose=rng.random(360) * (labels != "a"))
    groups = pd.Series(labels).sample(frac=1, random_state=0)
    blocks = np.c_[np.arange(360) // 2 % 2, np.arange(360) // 2]
    # Each seed imputes differently.
    result, *others = (
        compare_groups(RobustCCA(2), x, y, groups, 99, confounds=age, blocks=blocks, random_state=i)
        for i in range(3)
    )
    assert result.labels == ("a", "b", "c")
    assert result.p_values[0] == 0.01
    assert np.median([each.p_values[1] for each in (result, *others)]) > 0.05
    assert_allclose(result.corrected_correlations[:, 0], [0.2, 0.8, 0.8], atol=0.21)
    assert "constant in a group: 'dose'" in result.notes[-1]
    table = result.to_frame().query("pair == 1")
    assert_array_equal(table["upper"], result.intervals[:, 0, 1])
    with pytest.raises(InputError, match="needs a posterior"):
        result.difference_interval()


def test_permutations_keep_families_whole_and_mixed_sites_apart():
    sites, families = np.arange(80) // 20, np.arange(80) // 2
    codes = np.r_[families[:40] % 2, np.zeros(20, int), np.ones(20, int)]
    views = Views.from_data(np.eye(80, 1), np.eye(80, 1), blocks=np.c_[sites, families])
    (orders,) = GroupedViews(views, codes).iterate_permutations(20, 20, np.random.default_rng(0))
    assert_array_equal(families[orders][:, ::2], families[orders][:, 1::2])
    assert (sites[orders][:, :40] == sites[:40]).all()
    assert set(sites[orders][:, 40:60].ravel()) == {2, 3}


@pytest.mark.parametrize(("width", "sizes"), [(3, (150, 250)), (16, (30, 60))])
def test_bayesian_estimator_gives_posterior_of_difference(width, sizes):
    x, y, labels = draw_groups((0.3, 0.9), sizes, width)
    result = compare_groups(BayesianCCA(1).for_many_fits(), x, y, labels, 99, random_state=0)
    first, second = (fitted.draws_.correlations for fitted in result.fits)
    assert_array_equal(result.difference_draws[:, 0], second - first)
    assert result.to_frame()["difference"].isna().tolist() == [True, False]
    if width == 3:
        ((lower, upper),) = result.difference_interval()[0]
        assert 0 < lower < 0.6 < upper
        assert result.p_values == 0.01
    else:
        assert "leading 7 principal components" in result.notes[-1]


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        (["a"] * 400, {}, "from 2 to 50 distinct labels"),
        (np.linspace(0, 1, 400), {}, "categorical"),
        (["a"] * 399, {}, "groups has 399"),
        (["a", "b"] * 199 + ["a", None], {}, "missing in row 400"),
        (["a", "b"] * 199 + ["a", "B"], {}, "Group 'B' has 1 of the 5 rows"),
        (np.zeros((400, 2)), {}, "one column"),
        (["a", "b"] * 200, {"n_permutations": 10**8}, "n_permutations is limited"),
        ([0] * 200 + [1] * 200, {"blocks": np.r_[0:200, np.arange(400, 600) // 2]}, "No rows can"),
    ],
)
def test_invalid_groups_are_refused(groups, options, message):
    with pytest.raises(InputError, match=message):
        compare_groups(ClassicalCCA(1), *draw_groups((0.5, 0.5))[:2], groups, **options)


def test_group_too_small_to_fit_is_named():
    with pytest.raises(ShapeError, match=r"In group 'a', with 6 rows.*more rows than variables"):
        compare_groups(ClassicalCCA(1), *draw_groups((0.5, 0.5), (6, 100)))
