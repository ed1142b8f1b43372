"""Power against one permutation null for all populations of the same n, p, q and number of pairs.

The paper's populations differ only in their cross-covariance, which a permutation removes. So their
permuted datasets have one distribution, and a slow estimator needs only one refit for each dataset.
"""

from collections import defaultdict

import numpy as np

from ccakit._utils.seeding import create_keyed_rng
from ccakit.inference.p_values import is_significant
from ccakit.inference.permutation.result import compute_pooled_p_values
from ccakit.sweep.accumulator import Estimate
from ccakit.sweep.parts import convert_column
from ccakit.sweep.summary import tabulate_estimate

RULE, METRIC = "paper", "power_paper"
RESAMPLE_COUNT = 400
NORMAL_QUANTILE = 1.96


def read_statistics(store, run):
    """Return the observed and permuted statistics (datasets, k, 1 + M, 1) of the fits of `run`."""
    table, k = store.read_parts(list(run.iterate_tasks())), run.procedure.pair_count
    table = table.filter(table["failure"].is_null())
    return convert_column(table[f"pooling_statistics_{RULE}"], k)[..., None]


def compute_powers(samples, alpha):
    """Return the power (samples, k) in each of `samples`, against the permutations of all."""
    p_values = compute_pooled_p_values(np.concatenate(samples), RULE)
    edges = np.cumsum([len(sample) for sample in samples])[:-1]
    parts = np.split(is_significant(p_values, RULE, alpha), edges)
    return np.array([part.mean(axis=0) for part in parts])


def estimate_powers(samples, alpha):
    """Return each sample's `Estimate`. Its bootstrap error includes that of the shared null."""
    rng = create_keyed_rng(METRIC)
    resamples = ([rng.choice(s, len(s)) for s in samples] for _ in range(RESAMPLE_COUNT))
    errors = np.std([compute_powers(resample, alpha) for resample in resamples], axis=0, ddof=1)
    powers, no_band = compute_powers(samples, alpha), np.full(errors.shape[1], np.nan)
    return [
        Estimate(power, error, NORMAL_QUANTILE * error, no_band, no_band, np.array(len(sample)))
        for power, error, sample in zip(powers, errors, samples, strict=True)
    ]


def share_nulls(store, rows_by_run):
    """Recompute the power in `rows_by_run`, for each run whose only test is the paper's, pooled."""
    groups = defaultdict(list)
    for run, rows in rows_by_run:
        point, procedure = run.point, run.procedure
        if procedure.is_pooled and procedure.tests == (RULE,) and not run.skip_reason:
            groups[run.label, point.n, point.p, point.q, procedure.pair_count].append((run, rows))
    for group in groups.values():
        samples = [read_statistics(store, run) for run, _ in group]
        estimates = estimate_powers(samples, group[0][0].alpha)
        for (_, rows), estimate in zip(group, estimates, strict=True):
            table = tabulate_estimate(METRIC, estimate)
            for row in (row for row in rows if row["metric"] == METRIC):
                row |= {name: values[int(row["pair"]) - 1] for name, values in table.items()}
                row["null"] = "shared"
