"""Coverage of the default posterior's 95% interval for r, and its Bayes factor on null data.

Each dataset has its own population, with one pair and correlated variables. It is fitted with the
number of pairs that `ccakit fit` selects. A stopped run resumes.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from ccakit import BayesianCCA, InputError, pair_evidence
from ccakit._utils.atomic_files import write_atomically
from ccakit._utils.seeding import create_keyed_rng, draw_child_seed
from ccakit.data.generators.generator import make_generator
from ccakit.data.modes import correct_level
from ccakit.inference.bayesian.evidence import SUPPORT
from ccakit.inference.component_count import select_default_component_count

HERE = Path(__file__).parent
DATASET_COUNT = 300
SIZES = ((24, 3, 3), (200, 8, 8), (600, 6, 4))
CORRELATIONS = (0.0, 0.1, 0.3, 0.6, 0.9)
CONDITIONS = {
    "normal": "normal",
    "t3": {"name": "student-t", "df": 3},
    "t5": {"name": "student-t", "df": 5},
    "outliers": "contaminated",
    "unequal sites": "sites",
    "families": "clustered",
    "20% missing": {"name": "missing", "fraction": 0.2},
}
# The datasets before these informed the choice of the prior, so they cannot judge it.
FIRST_DATASETS = {24: 900}
UNCORRELATED = "normal, uncorrelated variables"
CELLS = [(*size, *rest) for size, *rest in product(SIZES, CONDITIONS, CORRELATIONS)]
# Just above the threshold of detection, in the populations of the sweeps.
CELLS.append((256, 32, 32, UNCORRELATED, 0.5))
KEYS = ["n", "p", "q", "condition", "r"]
COLUMNS = [*KEYS, "dataset", "pairs", "mean", "lower", "upper", "bayes_factor", "converged"]


def draw_views(cell, rng):
    """Return one dataset of `cell`."""
    n, p, q, condition, r = cell
    parts = "normal" if condition == UNCORRELATED else ["rotated", CONDITIONS[condition]]
    generator = make_generator(parts)
    return generator.draw_views(generator.draw_population(p, q, [r], rng), n, rng)


def fit_dataset(cell, dataset, study="posterior coverage"):
    """Return the fit to one dataset. The first Bayes factor needs only a fit of one pair."""
    rng = create_keyed_rng(study, *cell, dataset)
    views = draw_views(cell, rng)
    estimator = BayesianCCA(random_state=draw_child_seed(rng)).for_point_estimates()
    if cell[-1]:
        estimator.set_params(n_components=select_default_component_count(estimator, views))
    return estimator.fit_views(views)


def compute_interval(fit):
    """Return the 95% limits of the first correlation, corrected for the short chains."""
    return fit.interval("correlations", correct_level(0.95, len(fit.draws_.correlations)))[0]


def evaluate_dataset(cell, dataset):
    """Return one row of COLUMNS."""
    try:
        fit = fit_dataset(cell, dataset)
    except InputError:
        return *cell, dataset, *[np.nan] * 5, False  # counted as not covering
    factor = np.nan if cell[-1] else pair_evidence(fit, dataset).bayes_factors[0]
    estimates = fit.correlations_[0], *compute_interval(fit), factor
    return *cell, dataset, len(fit.correlations_), *estimates, fit.converged_


def write_results(n, condition, dataset, path):
    """Evaluate one dataset of every cell with these `n` and `condition`."""
    cells = [cell for cell in CELLS if (cell[0], cell[3]) == (n, condition)]
    with threadpool_limits(1):
        dataset += FIRST_DATASETS.get(n, 0)
        rows = [evaluate_dataset(cell, dataset) for cell in cells]
    with write_atomically(path) as temporary_path:
        pd.DataFrame(rows, columns=COLUMNS).to_csv(temporary_path, index=False)


def summarise_results(results):
    """Return one row for each cell."""
    is_null, r = results["r"] == 0, results["r"]
    results = results.assign(
        coverage=((results["lower"] <= r) & (r <= results["upper"])).where(~is_null),
        width=results["upper"] - results["lower"],
        rmse=(results["mean"] - r) ** 2,
        null_support=(results["bayes_factor"] > SUPPORT).where(is_null),
    )
    groups = results.groupby(KEYS, sort=False)
    measures = ["pairs", "coverage", "width", "rmse", "null_support", "converged"]
    summary = groups[measures].mean().astype(float)
    summary.insert(0, "datasets", groups.size())
    return summary.assign(rmse=np.sqrt(summary["rmse"])).reset_index()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=DATASET_COUNT, help="in each cell")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    options = parser.parse_args()
    run_directory = HERE / "runs" / "posterior_coverage"
    paths = {
        (n, condition, dataset): run_directory / f"{n} {condition}" / f"{dataset}.csv"
        for n, condition in dict.fromkeys((cell[0], cell[3]) for cell in CELLS)
        for dataset in range(options.datasets)
    }
    Parallel(options.jobs, batch_size=1)(
        delayed(write_results)(*key, path) for key, path in paths.items() if not path.exists()
    )
    summary = summarise_results(pd.concat(map(pd.read_csv, paths.values()), ignore_index=True))
    output_directory = HERE / "results" / "posterior_coverage"
    if options.datasets < DATASET_COUNT:
        output_directory = HERE / "runs" / "quick" / "posterior_coverage"
    output_directory.mkdir(parents=True, exist_ok=True)
    summary.to_csv(output_directory / "summary.csv", index=False, float_format="%.4g")
    print(summary.to_string(index=False))


if __name__ == "__main__":
    main()
