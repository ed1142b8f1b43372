import io
import json

import numpy as np
import pandas as pd
import pytest
from report_helpers import create_frames, run_command, write_files

from ccakit import ClassicalCCA, analyse, load_fit, read_views, save_fit
from ccakit.report.tables import tabulate_results


@pytest.fixture
def study(tmp_path):
    """A table with a categorical variable and a confound, its saved fit, and its scores."""
    X, Y = create_frames()
    table = X.join(Y).assign(hand=["left", "right", "both"] * 50, age=np.arange(150.0) % 37)
    table.to_csv(tmp_path / "all.csv")
    data = read_views(tmp_path / "all.csv", x="a?,hand", y="b?", confounds="age")
    analysis = analyse(data, methods="classical", bootstrap=0, permutations=0, splits=0)
    save_fit(analysis, tmp_path / "fit.npz")
    scores = analysis.tables()["scores"].rename(columns=lambda name: name.split("_")[1])
    return table, scores


def run_score(directory, table, *options):
    table.to_csv(directory / "new.csv")
    process = run_command("score", directory, directory / "new.csv", *options)
    return pd.read_csv(io.StringIO(process.stdout), index_col=0) if process.status == 0 else process


def test_new_subjects_are_scored_by_column_name(tmp_path, study):
    table, scores = study
    new = table.iloc[[6, 3, 0], ::-1]  # all are left-handed
    both = run_score(tmp_path, new, tmp_path / "new.csv")
    pd.testing.assert_frame_equal(both, scores.loc[new.index])
    only_y = run_score(tmp_path, new.drop(columns="a0"), "--only-y")
    pd.testing.assert_frame_equal(only_y, both[["y1", "y2", "y3", "y4"][: only_y.shape[1]]])


def test_a_missing_value_is_imputed_unless_no_impute(tmp_path, study):
    new = study[0].iloc[:4].copy()
    new.loc["s000", "a0"] = np.nan
    assert list(run_score(tmp_path, new, "--no-impute")["x1"].isna()) == [True, False, False, False]
    fitted, indicators = load_fit(tmp_path), pd.get_dummies(new, prefix_sep="=", dtype=float)
    expected = fitted.transform(indicators, confounds=new[["age"]])[:, 0]
    assert list(run_score(tmp_path, new)["x1"]) == pytest.approx(expected)


def test_scores_of_the_fitted_subjects_have_the_reported_correlation_at_several_sites(tmp_path):
    X, Y = create_frames(300)
    sites = pd.Series(np.repeat(list("ABC"), 100), X.index, name="site")
    table = X.join(Y).add(sites.map({"A": 0, "B": 9, "C": -7}), axis=0).assign(site=sites)
    table.to_csv(tmp_path / "all.csv")
    dataset = read_views(tmp_path / "all.csv", x="a?", y="b?", blocks="site")
    analysis = analyse(dataset, methods="classical", pairs=1, bootstrap=0, splits=0)
    scores = tabulate_results(analysis)["scores"]
    expected = analysis["classical"].fitted.correlations_[0]
    assert scores["classical_x1"].corr(scores["classical_y1"]) == pytest.approx(expected)


def test_both_views_give_the_replication_at_new_sites(tmp_path):
    X, Y = create_frames(400)
    sites = pd.Series(np.repeat(list("ABCD"), 100), X.index, name="site")
    offsets = sites.map({"A": 0, "B": 1, "C": 5, "D": -5})
    table = X.join(Y).add(offsets, axis=0).assign(site=sites, family=np.arange(400) // 2)
    table[:200].to_csv(tmp_path / "first.csv")
    table[200:].to_csv(new_file := tmp_path / "second.csv")
    dataset = read_views(tmp_path / "first.csv", x="a?", y="b?", confounds="site")
    analysis = analyse(dataset, methods="classical", pairs=1, bootstrap=0, splits=0)
    save_fit(analysis, tmp_path / "fit.npz")
    arguments = ["score", tmp_path, new_file, new_file, "--blocks", "site,family"]
    result = json.loads(run_command(*arguments, "--json").stdout)
    fitted = analysis["classical"].fitted
    u, v = (
        (view[200:] - view[200:].groupby(sites).transform("mean")) @ weights[:, 0]
        for view, weights in ((X, fitted.x_weights_), (Y, fitted.y_weights_))
    )
    assert (result["n"], result["correlations"]) == (200, [pytest.approx(u.corr(v))])
    process = run_command(*arguments)
    assert len(pd.read_csv(io.StringIO(process.stdout))) == 200
    assert "pair 1 of classical CCA replicates" in process.stderr
    assert f"{u.corr(v):.3f}" in run_command(*arguments, "--out", tmp_path / "scores.csv").stdout


@pytest.mark.parametrize(("column", "cause"), [("a1", "'a1'"), ("age", "--confounds")])
def test_an_absent_column_is_named(tmp_path, study, column, cause):
    process = run_score(tmp_path, study[0].drop(columns=column))
    assert process.status == 2 and cause in process.stderr


def test_out_never_overwrites(tmp_path, study):
    arguments = ["score", tmp_path, tmp_path / "all.csv", "--out", tmp_path / "scores.csv"]
    assert run_command(*arguments).status == 0
    assert len(pd.read_csv(tmp_path / "scores.csv")) == 150
    assert run_command(*arguments).status == 2


@pytest.fixture
def frames(tmp_path):
    """Views with numeric ids, whose fit is saved in `tmp_path`."""
    X, Y = (frame.set_axis(pd.RangeIndex(1, 151, name="id")) for frame in create_frames())
    save_fit(ClassicalCCA(1).fit(X, Y), tmp_path / "fit.npz")
    return X, Y


def test_ids_are_matched_as_in_the_fit(tmp_path, frames):
    X, Y = frames
    padded = Y.rename(index="{:04}".format)[::-1]
    process = run_command("score", tmp_path, *write_files(tmp_path, X, padded), "--json")
    result = json.loads(process.stdout)
    assert result["n"] == 150 and "150 subjects are in both" in process.stderr
    assert result["correlations"] == pytest.approx(result["training_correlations"])


def test_files_without_ids_must_have_equal_row_counts(tmp_path, frames):
    X, Y = frames
    X.to_csv(tmp_path / "x.csv", index=False)
    Y[1:].to_csv(tmp_path / "y.csv", index=False)
    process = run_command("score", tmp_path, tmp_path / "x.csv", tmp_path / "y.csv")
    assert (process.status, process.stdout) == (2, "") and "149 rows" in process.stderr


def test_ids_in_one_file_only_need_by_position(tmp_path, frames):
    arguments = ["score", tmp_path, *write_files(tmp_path, *frames), "--json"]
    frames[1].to_csv(tmp_path / "y.csv", index=False)
    assert "--by-position" in run_command(*arguments).stderr
    assert json.loads(run_command(*arguments, "--by-position").stdout)["n"] == 150


def test_blocks_may_be_in_the_second_file_and_ignore_missing_codes(tmp_path, frames):
    X, Y = frames
    files = write_files(tmp_path, X, Y.assign(family=np.arange(150) // 2 + 950))
    options = ["--blocks", "family", "--missing-codes", 999, "--json"]
    assert json.loads(run_command("score", tmp_path, *files, *options).stdout)["n"] == 150
