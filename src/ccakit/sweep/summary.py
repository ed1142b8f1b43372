"""A run's per-dataset results as rows of the summary, with one batch in memory at a time."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from ccakit._utils.linalg import Array
from ccakit.sweep.accumulator import CONFIDENCE_QUANTILE, Accumulator, Estimate
from ccakit.sweep.observations import RMSE, read_observations
from ccakit.sweep.schema import is_reserved_name
from ccakit.sweep.store import Store
from ccakit.sweep.tasks import Run, split_into_batches

Row = dict[str, Any]
FACTOR_COLUMNS = ["construction", "sampler", "decay", "generator", "missing_fraction"]
RUN_COLUMNS = ["method", "p", "q", "n", "correlations", *FACTOR_COLUMNS]
SUMMARY_COLUMNS = [
    *("method", "p", "q", "n", "correlations", "pair", "metric", "value", "mc_se", "datasets"),
    *("failed", "unconverged", "models", "band_low", "band_high", "permutations", "null"),
    *("bootstrap", "n_per_feature", "n_per_variable", "construction", "sampler", "decay", "note"),
    *("generator", "missing_fraction", "ci_low", "ci_high", "test", "level"),
]
WHOLE_FIT_METRICS = ("subspace_error", "fitted_pairs")
BINARY_METRIC = re.compile("power.*|correlation_coverage.*")
UNBOUNDED_METRIC = re.compile("association_error|correlation_bias|relative_.*|(out_of|holdout).*")
POSITIVE_METRIC = re.compile(".*_width.*|tuned_.|fitted_pairs")


def summarise_run(store: Store, run: Run) -> list[Row]:
    """Return the rows of `run`: the mean over each model's datasets, and then over the models."""
    shared: Row = run.get_columns()
    shared |= {"pair": "all", "datasets": 0, "failed": 0, "unconverged": 0}
    shared |= {"models": 0, "permutations": 0, "bootstrap": 0, "note": run.skip_reason}
    if run.skip_reason:
        return [shared | {"metric": "skipped"}]
    accumulator, procedure = Accumulator(run.model_count), run.procedure
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # undefined is NaN
        for model in range(run.model_count):
            for batch in split_into_batches(run.dataset_count):
                observations = read_observations(store, run, model, batch)
                accumulator.add_batch(model, observations.values, observations.variances)
                shared["failed"] += observations.failed_count
                shared["unconverged"] += observations.unconverged_count
                shared["note"] = shared["note"] or observations.first_failure
        estimates = accumulator.compute_estimates()
        tables = {metric: tabulate_estimate(metric, value) for metric, value in estimates.items()}
    shared |= {
        "datasets": run.model_count * run.dataset_count,
        "models": run.model_count,
        "permutations": run.permutations_per_dataset,
        "null": ("pooled" if procedure.is_pooled else "per-dataset") if procedure.tests else None,
        "test": procedure.primary_test,
        "bootstrap": procedure.resample_count,
        "level": procedure.level,
    }
    return list(iterate_rows(run, shared, tables)) or [shared | {"metric": "failed"}]


def tabulate_estimate(metric: str, estimate: Estimate) -> dict[str, Array]:
    """Return the summary's columns (k,) for `estimate`, with limits inside the metric's range."""
    value, error, half_width, band_low, band_high, count = estimate
    low, high = value - half_width, value + half_width
    if is_reserved_name(metric) and BINARY_METRIC.fullmatch(metric):
        # Jeffreys' interval, because a proportion of 0 or 1 has no sample variance.
        shapes = value * count + 0.5, (1 - value) * count + 0.5
        low = np.fmin(low, betaincinv(*shapes, 1 - CONFIDENCE_QUANTILE))
        high = np.fmax(high, betaincinv(*shapes, CONFIDENCE_QUANTILE))
    if is_reserved_name(metric) and not UNBOUNDED_METRIC.fullmatch(metric):
        upper_bound = np.inf if POSITIVE_METRIC.fullmatch(metric) else 1
        low, high = np.maximum(low, np.minimum(value, 0)), np.minimum(high, upper_bound)
    table = {"value": value, "band_low": band_low, "band_high": band_high}
    table |= {"ci_low": low, "ci_high": high}
    if metric == RMSE:
        table = {name: np.sqrt(values) for name, values in table.items()}
        error = error / (2 * table["value"])  # the delta method
    return table | {"mc_se": error}


def iterate_rows(run: Run, shared: Row, tables: Mapping[str, Mapping[str, Array]]) -> Iterator[Row]:
    """Yield a row for each metric and pair. `tables` has each metric's columns, of shape (k,)."""
    for metric, table in tables.items():
        columns = [values.tolist() for values in table.values()]
        for pair, numbers in enumerate(zip(*columns, strict=True)):
            row = shared | dict(zip(table, numbers, strict=True)) | {"metric": metric}
            if metric in WHOLE_FIT_METRICS:
                yield row | {"pair": "all"}
                break
            yield (row := row | {"pair": str(pair + 1)})
            is_null = pair >= run.point.k or run.point.correlations[pair] == 0
            if is_null and metric.startswith("power") and is_reserved_name(metric):
                yield row | {"metric": metric.replace("power", "size")}


def create_table(rows: Iterable[Row], columns: Sequence[str] = SUMMARY_COLUMNS) -> pd.DataFrame:
    """Return `rows` in their canonical order, with a last column for each varied setting."""
    table = pd.DataFrame(rows)
    settings = [name for name in table.columns if name.startswith("setting_")]
    return table.reindex(columns=[*columns, *settings]).sort_values(
        [*RUN_COLUMNS, "pair", "metric"],
        key=lambda column: column.map(lambda v: v.zfill(6)) if column.name == "pair" else column,
        ignore_index=True,
    )


def count_outcomes(summary: pd.DataFrame) -> pd.DataFrame:
    """Return each method's numbers of datasets, failed and unconverged fits, and skipped cells."""
    runs = summary.drop_duplicates(RUN_COLUMNS)
    runs = runs.assign(skipped=runs["metric"] == "skipped")
    return runs.groupby("method")[["datasets", "failed", "unconverged", "skipped"]].sum()
