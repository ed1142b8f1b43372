"""Simulation-based calibration of the Stan models, where the likelihood is exact.

Each replicate draws parameters from the prior and normal data from them, then ranks the true values
among 99 posterior draws. The ranks are uniform if the sampler is right. Heavy-tailed priors give
some datasets like no standardised data; those are drawn again, which leaves the ranks uniform
because the rule depends on the data alone.

The weights' prior depends on a view's own sample. That is a generative model for one view at a
time, so X is drawn first and has the learnt gamma, and Y has the isotropic prior.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from ccakit import BayesianCCA, SparseBayesianCCA
from ccakit._utils.atomic_files import write_atomically
from ccakit._utils.plotting import GREY, create_figure, save_figure
from ccakit._utils.seeding import create_keyed_rng
from ccakit.estimators.bayesian.covariance import compute_inverse_root, draw_loadings
from ccakit.estimators.bayesian.diagnostics import LIGHT
from ccakit.estimators.bayesian.sampling import sample_posterior
from ccakit.estimators.bayesian.spectrum import Spectrum, create_spectrum
from ccakit.estimators.bayesian.statistics import SufficientStatistics
from ccakit.progress import show_progress, track_progress

HERE = Path(__file__).parent
RANKED_DRAWS, THIN, BIN_COUNT = 99, 3, 10
QUANTITIES = ("first rho", "last rho", "first |a|", "last |b|", "first |loading|", "gamma of X")


@dataclass(frozen=True)
class Case:
    """A model, the size of its data, its inverse-Wishart prior, and the number of replicates."""

    estimator: BayesianCCA
    n: int
    p: int
    q: int
    nu: float
    scale: float
    replicate_count: int


CASES = {
    "dense": Case(BayesianCCA(2), 24, 6, 5, 5.0, 5.0, 500),
    "wide": Case(BayesianCCA(2), 8, 5, 12, 5.0, 5.0, 200),
    "sparse": Case(SparseBayesianCCA(2, eta=2), 24, 6, 5, 5.0, 5.0, 100),
}


def draw_covariance(scatter, df, rng):
    return stats.invwishart.rvs(df + len(scatter), np.diag(scatter), random_state=rng)


def draw_rows(covariance, n, rng):
    return rng.standard_normal((n, len(covariance))) @ np.linalg.cholesky(covariance).T


def decompose_rows(rows):
    """Return every eigenvalue and eigenvector of the scatter of `rows`."""
    _, lengths, axes = np.linalg.svd(rows)
    return np.pad(lengths**2, (0, len(axes) - len(lengths))), axes.T


def simulate_dataset(case, rng):
    """Return the true values of QUANTITIES, and the statistics of data drawn with them."""
    estimator, n, k = case.estimator, case.n, case.estimator.n_components
    x_rows = draw_rows(draw_covariance(np.full(case.p, case.scale), case.nu, rng), n, rng)
    x = create_spectrum(*decompose_rows(x_rows), n, case.nu, case.scale)
    y = Spectrum(np.eye(case.q), np.zeros(case.q), case.nu, case.scale)
    statistics = SufficientStatistics(x, y, np.zeros((case.p, case.q)), n, case.p + case.q > n)
    truth = estimator.draw_prior(statistics, k, 1, rng)
    # Only the directions of those weights are used. Their scale comes from these covariances.
    x_covariance = draw_covariance(case.scale + x.values, case.nu + n, rng)
    y_covariance = draw_covariance(np.full(case.q, case.scale), case.nu, rng)
    a, b = (
        w @ compute_inverse_root(w.T @ covariance @ w)
        for w, covariance in ((truth.a[0], x_covariance), (truth.b[0], y_covariance))
    )
    y_scores = x_rows @ x.axes @ a * truth.rho + rng.normal(0, np.sqrt(1 - truth.rho**2), (n, k))
    y_rows = draw_rows(y_covariance, n, rng)
    y_rows += (y_scores - y_rows @ b) @ b.T @ y_covariance
    values, axes = decompose_rows(y_rows)
    cross = (x_rows @ x.axes).T @ y_rows @ axes
    statistics = replace(statistics, y=replace(y, axes=axes, values=values), cross=cross)
    x_sd = np.sqrt(np.diag(x.axes @ x_covariance @ x.axes.T))
    loadings = x.axes @ x_covariance @ a / x_sd[:, None]
    return compute_quantities(replace(truth, a=a[None], b=b[None]), loadings[None]), statistics


def is_plausible(statistics):
    """Return whether no variance exceeds 20, and a tall sample's r is below 0.995."""
    x, y = (view.values[: statistics.n] / statistics.n for view in statistics.views)
    if max(x[0], y[0]) > 20 or statistics.wide:
        return max(x[0], y[0]) <= 20
    return np.linalg.norm(statistics.cross / np.sqrt(np.outer(x, y)), 2) / statistics.n < 0.995


def compute_quantities(draws, loadings):
    """Return QUANTITIES (draws, 6), which no sign flip or rotation changes."""
    lengths = np.linalg.norm(draws.a[:, :, 0], axis=1), np.linalg.norm(draws.b[:, :, -1], axis=1)
    rho = draws.rho[:, 0], draws.rho[:, -1]
    return np.column_stack([*rho, *lengths, np.abs(loadings[:, 0, 0]), draws.gamma[:, 0]])


def compute_ranks(name, index):
    """Return one replicate's ranks, and whether its chain met the light convergence limits."""
    case, rng = CASES[name], create_keyed_rng("calibration", name, index)
    truth, statistics = simulate_dataset(case, rng)
    while not (is_plausible(statistics) and statistics.x.log_spectrum.any()):
        truth, statistics = simulate_dataset(case, rng)
    estimator, k = case.estimator, case.estimator.n_components
    priors = estimator.get_pair_prior(statistics, k), estimator.get_weight_prior(statistics)
    sample = sample_posterior(
        estimator.create_stan_inputs(statistics, k, *priors),
        lambda draws: draws.a,
        replace(LIGHT, first_tree_depth=10),
        rng,
        chain_count=1,
        draw_count=RANKED_DRAWS * THIN,
        is_parallel=False,
    )
    loadings = draw_loadings(statistics.x, statistics.n, sample.draws.a, rng)[0]
    drawn = compute_quantities(sample.draws, loadings)[::THIN]
    return *(drawn < truth).sum(axis=0), sample.is_converged


def compute_uniformity(ranks):
    """Return the counts in ten bins, and their chi-square p value."""
    counts = np.bincount(np.asarray(ranks) * BIN_COUNT // (RANKED_DRAWS + 1), minlength=BIN_COUNT)
    return counts, stats.chisquare(counts).pvalue


def resume_ranks(name, count):
    """Return the ranks of `count` replicates, computing those that no earlier run saved."""
    path = HERE / "runs" / "calibration" / f"{name}.csv"
    rows = pd.read_csv(path).to_numpy(dtype=int).tolist() if path.exists() else []
    for index in track_progress(range(len(rows), count), name):
        rows.append(compute_ranks(name, index))
        with write_atomically(path) as temporary:
            pd.DataFrame(np.array(rows, int), columns=[*QUANTITIES, "converged"]).to_csv(
                temporary, index=False
            )
    return pd.read_csv(path)[:count]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="20 replicates, into runs/quick/")
    quick = parser.parse_args().quick
    output_directory = HERE / ("runs/quick" if quick else "results") / "calibration"
    figure, axes = create_figure(len(CASES), len(QUANTITIES), (2.1, 1.9), sharey="row")
    table = []
    for row, (name, case) in zip(axes, CASES.items(), strict=True):
        ranks = resume_ranks(name, 20 if quick else case.replicate_count)
        count, unconverged = len(ranks), int((ranks["converged"] == 0).sum())
        row[0].set_ylabel(f"{name}, {count:,} replicates")
        for ax, quantity in zip(row, QUANTITIES, strict=True):
            counts, p = compute_uniformity(ranks[quantity])
            ax.axhspan(
                *stats.binom.interval(0.99, count, 1 / BIN_COUNT), color=GREY, alpha=0.2, lw=0
            )
            ax.bar(np.arange(5, 100, 10), counts, width=8.5)
            ax.set_title(f"{quantity}, p = {p:.2f}", fontsize=9)
            table.append((name, count, unconverged, quantity, round(p, 3)))
    figure.supxlabel("Rank of the truth among 99 draws. The band covers 99% of uniform counts.")
    save_figure(figure, output_directory / "ranks.png", dpi=90)
    columns = ["model", "replicates", "unconverged", "quantity", "chi_square_p"]
    pd.DataFrame(table, columns=columns).to_csv(output_directory / "uniformity.csv", index=False)
    print((output_directory / "uniformity.csv").read_text())


if __name__ == "__main__":
    with show_progress():
        main()
