"""The execution of one task: each of its datasets is drawn, evaluated and scored."""

import os
import platform
import shutil
import tempfile
import warnings
from copy import copy
from dataclasses import replace
from functools import cache, partial
from math import ceil
from typing import cast

import numpy as np
from threadpoolctl import ThreadpoolController

from ccakit._utils.linalg import Array
from ccakit._utils.messages import format_name_list
from ccakit.data.modes import QUANTITIES, correct_level
from ccakit.data.views import Views
from ccakit.estimators.base import BaseCCA
from ccakit.estimators.regularised.base import SequentialCCA
from ccakit.exceptions import CcakitError, StanError
from ccakit.inference.component_count import select_default_component_count
from ccakit.inference.evaluation import Evaluation, InferenceOptions, RngFactory, evaluate
from ccakit.sweep.accuracy import compute_alignment_signs
from ccakit.sweep.runs import collect_definitions
from ccakit.sweep.scoring import FitRecord, TaskResults, score_task
from ccakit.sweep.tasks import Run, Task

MIN_FREE_BYTES = 2**24
MAX_FAILURE_LENGTH = 500
CORRELATION_INTERVALS = ("calibrated", "out-of-bag")
# The holdout test multiplies a p-value by its splits. This many resamples reach alpha five times.
MIN_HOLDOUT_EXCEEDANCES = 5
MAX_MMAP_THRESHOLD_BYTES = 2**25 - 2**13  # glibc's limit, less the overhead of an allocation

_prepared_digests: set[str] = set()
_verified_keys: set[tuple[str, str]] = set()
_get_thread_pools = cache(ThreadpoolController)


def get_process_identity() -> tuple[str, int]:
    """Return the host name and the id of this process."""
    return platform.node(), os.getpid()


def require_current_code(run: Run) -> None:
    """Raise CcakitError if this worker has imported code that differs from that of `run`."""
    code = run.get_code()
    if (key := (code.digest, run.point.generator_digest)) in _verified_keys:
        return
    actual = collect_definitions(code.estimator, code.metric_functions, run.point.generator)
    expected = code.imported_definitions
    if changed := [name for name in expected if actual.get(name) != expected[name]]:
        raise CcakitError(
            f"A worker has a different version of {format_name_list(changed)} than the process "
            "that started the sweep, so it stored nothing. Give all the same code and restart "
            "them, or use jobs=1 (--jobs 1). Finished work is kept."
        )
    _verified_keys.add(key)


def prepare_estimator(run: Run) -> None:
    """Do the estimator's one-off work, once in each process."""
    code = run.get_code()
    if code.digest not in _prepared_digests:
        # Once glibc has freed a block this large, it reuses the memory of smaller arrays. Until
        # then it returns that to the system after each dataset, and page faults slow the next.
        np.empty(MAX_MMAP_THRESHOLD_BYTES, np.uint8)
        code.estimator.prepare()
        _prepared_digests.add(code.digest)


def simulate_task(task: Task) -> TaskResults:
    """Return the results of `task`. A failed fit is a result, and an environment error raises."""
    run, model, datasets = task
    prepare_estimator(run)
    options = _create_options(run)
    outcomes: list[FitRecord | str] = []
    with _get_thread_pools().limit(limits=1), warnings.catch_warnings(action="ignore"):
        for dataset, views in zip(datasets, run.point.iterate_views(model, datasets), strict=True):
            create_rng = partial(run.point.create_rng, model, dataset)
            try:
                outcomes.append(_evaluate_dataset(run, options, views, create_rng))
            except Exception as error:
                _raise_if_environment_error(error, run.get_code().estimator)
                outcomes.append(f"{type(error).__name__}: {error}"[:MAX_FAILURE_LENGTH])
        return score_task(task, outcomes)


def _raise_if_environment_error(error: Exception, estimator: BaseCCA) -> None:
    if isinstance(error, MemoryError | OSError | ImportError):
        raise CcakitError(
            f"The sweep stopped on {error!r}. Finished work is kept: run it again to resume."
        ) from error
    if isinstance(error, StanError):
        estimator.prepare()
        if shutil.disk_usage(directory := tempfile.gettempdir()).free < MIN_FREE_BYTES:
            raise CcakitError(
                f"The disk that holds {directory} is full. Finished work is kept: free some space, "
                "or set TMPDIR, and run the sweep again to resume."
            ) from error


def _create_options(run: Run) -> list[InferenceOptions]:
    """Return the options of each evaluation. A holdout test beside permutations takes a second."""
    procedure = run.procedure
    base = InferenceOptions(
        resample_count=procedure.resample_count,
        should_tune=procedure.should_tune,
        alpha=run.alpha,
        max_component_count=procedure.pair_count if procedure.selects_pairs else 0,
    )
    options = []
    if rules := [test for test in procedure.tests if test != "holdout"]:
        rules.sort(key=lambda rule: rule != procedure.primary_test)
        count, is_pooled = run.permutations_per_dataset, procedure.is_pooled
        test = replace(base, test="permutation", permutation_count=count, is_pooled=is_pooled)
        options.append(replace(test, rules=tuple(rules)))
        base = replace(base, resample_count=0, should_tune=False)
    if procedure.split_count:
        min_count = ceil(MIN_HOLDOUT_EXCEEDANCES * procedure.split_count / run.alpha)
        test = replace(base, test="holdout", split_count=procedure.split_count)
        options.append(replace(test, permutation_count=max(procedure.permutation_count, min_count)))
    return options or [base]


def _evaluate_dataset(
    run: Run, options: list[InferenceOptions], views: Views, create_rng: RngFactory
) -> FitRecord:
    procedure, estimator = run.procedure, run.get_code().estimator
    if procedure.selects_pairs:
        estimator = copy(estimator)
        estimator.n_components = select_default_component_count(estimator, views)
    evaluations = [evaluate(estimator, views, options[0], create_rng)]
    fitted = evaluations[0].fitted
    modes = fitted.modes_
    if procedure.selects_pairs:  # the permutation test may have added pairs
        estimator.n_components = len(modes.correlations)
    evaluations += [evaluate(estimator, views, each, create_rng) for each in options[1:]]
    k = len(modes.correlations) if procedure.selects_pairs else procedure.pair_count
    shapes = modes.correlations.shape, modes.x_weights.shape, modes.y_weights.shape
    if shapes != ((k,), (views.p, k), (views.q, k)):
        raise ValueError(f"Correlations and weights of {k} pairs cannot have shapes {shapes}.")
    record = FitRecord(modes, bool(fitted.converged_), {}, {})
    if run.point.generator.units != "population":
        record.scale = np.r_[fitted.x_scale_, fitted.y_scale_]
    if procedure.principal_axis == "sample":
        record.axis = np.linalg.eigh(views.covariance[views.x_part, views.x_part])[1][:, -1]
    if procedure.should_tune:
        settings = cast(SequentialCCA, fitted).get_fitted_settings()
        record.columns["tuned_x"], record.columns["tuned_y"] = np.asarray(settings, float).T
    record.limits = _compute_limits(run, evaluations[0])
    for evaluation in evaluations:
        record.columns |= _collect_test_columns(run, evaluation)
    return record


def _compute_limits(run: Run, evaluation: Evaluation) -> dict[str, dict[str, Array]]:
    """Return the limits of each quantity, by the suffix of the interval's columns."""
    source, fitted, procedure = evaluation.uncertainty, evaluation.fitted, run.procedure
    if source is None:
        if procedure.resample_count:
            raise ValueError(" ".join(evaluation.warning_messages))
        return {}
    # Draws of mixed sign would give an interval that covers any small weight.
    scale = np.nan_to_num(np.r_[fitted.x_scale_, fitted.y_scale_], posinf=0)
    source.draws_ = source.draws_.flip_signs(
        compute_alignment_signs(source.draws_, fitted.modes_, scale)
    )
    limits, level = {}, procedure.level
    if fitted.capabilities.uncertainty == "posterior":
        level = correct_level(level, len(source.draws_.correlations))
    for method in procedure.intervals or [None]:
        suffix = "" if method in (None, "percentile") else f"_{method}".replace("-", "_")
        keywords = {"level": level} | ({"method": method} if method else {})
        quantities = QUANTITIES[:1] if method in CORRELATION_INTERVALS else QUANTITIES
        limits[suffix] = {name: source.interval(name, **keywords) for name in quantities}
    return limits


def _collect_test_columns(run: Run, evaluation: Evaluation) -> dict[str, Array]:
    procedure, columns = run.procedure, {}
    for rule, result in evaluation.tests.items():
        suffix = procedure.get_test_suffix(rule)
        if procedure.is_pooled:
            statistics = result.pooling_statistics
            columns[f"pooling_statistics{suffix}"] = statistics.reshape(len(statistics), -1)
        else:
            columns[f"p_value{suffix}"] = result.p_values
    if (holdout := evaluation.holdout) is not None:
        columns["p_value" + procedure.get_test_suffix("holdout")] = np.asarray(holdout.p_values)
        columns["holdout_correlation"] = holdout.correlations.mean(axis=0)
    return columns
