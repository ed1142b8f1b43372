"""Scores of the fitted subjects, and of new ones, whose columns are matched by name."""

import warnings

import numpy as np
import pandas as pd

from ccakit._utils.linalg import Array
from ccakit._utils.messages import format_count, format_name_list
from ccakit.analysis.method_result import get_variable_names
from ccakit.data.arrays import validate_new_rows
from ccakit.data.views import Views
from ccakit.estimators.base import BaseCCA, transform_views
from ccakit.exceptions import CcakitWarning, InputError


def score_subjects(
    fitted: BaseCCA,
    X: pd.DataFrame | None = None,
    Y: pd.DataFrame | None = None,
    confounds: pd.DataFrame | None = None,
    *,
    impute: bool = True,
) -> pd.DataFrame:
    """Compute the canonical scores of new subjects, from either view or both.

    Parameters
    ----------
    fitted : BaseCCA
    X, Y : DataFrame, optional
        Indexed by unique ids, with at least the columns of the fit.
    confounds : DataFrame, optional
        Required if the fit had confounds.
    impute : bool
        Whether a missing cell takes its conditional mean under the fit. Otherwise a subject with
        a missing cell has no scores in that view.

    Returns
    -------
    DataFrame
        The columns x1, y1, x2, ... by id.
    """
    frames = {view: frame for view, frame in (("X", X), ("Y", Y)) if frame is not None}
    tables = [*frames.values(), *([] if confounds is None else [confounds])]
    if not frames or not all(isinstance(t, pd.DataFrame) and t.index.is_unique for t in tables):
        raise InputError("Pass X, Y or both as DataFrames, each indexed by unique ids.")
    ids = tables[0].index.union(list(frames.values())[-1].index, sort=False)
    confounds = None if confounds is None else confounds.reindex(ids)
    scores = {
        view: _compute_view_scores(fitted, frame.reindex(ids), view, confounds, impute)
        for view, frame in frames.items()
    }
    return tabulate_scores(ids, scores.get("X"), scores.get("Y"))


def compute_training_scores(fitted: BaseCCA, views: Views) -> tuple[Array, Array]:
    """Return the scores (n, k) of the fitted `views`, less the sites' means as in the fit."""
    scores = transform_views(fitted, views)
    if not views.blocks.has_strata:
        return scores
    codes, frames = views.blocks.stratum_codes, map(pd.DataFrame, scores)
    u, v = ((frame - frame.groupby(codes).transform("mean")).to_numpy() for frame in frames)
    return u, v


def tabulate_scores(ids: pd.Index, x_scores: Array | None, y_scores: Array | None) -> pd.DataFrame:
    """Return the columns x1, y1, x2, y2, ... by id, for the scores (n, k) that are given."""
    views = {view: s for view, s in (("x", x_scores), ("y", y_scores)) if s is not None}
    pair_count = next(iter(views.values())).shape[1]
    columns = {f"{view}{j + 1}": s[:, j] for j in range(pair_count) for view, s in views.items()}
    return pd.DataFrame(columns, ids if any(ids.names) or ids.nlevels > 1 else ids.rename("id"))


def _compute_view_scores(
    fitted: BaseCCA, frame: pd.DataFrame, view: str, confounds: pd.DataFrame | None, impute: bool
) -> Array:
    names = get_variable_names(fitted, view)
    values = validate_new_rows(frame, view, names, len(names))
    is_observed = ~np.isnan(values)
    is_scored = is_observed.any(axis=1) if impute else is_observed.all(axis=1)
    if confounds is not None and fitted.confound_coding_ is not None:
        confounds = confounds.rename(columns=str).filter(list(fitted.confound_coding_.levels))
        is_scored &= confounds.notna().all(axis=1).to_numpy()
        confounds = confounds[is_scored]
    weights = fitted.x_weights_ if view == "X" else fitted.y_weights_
    scores = np.full((len(frame), weights.shape[1]), np.nan)
    if is_scored.any():
        scores[is_scored] = fitted.centre_rows(values[is_scored], view, confounds) @ weights
    messages = {
        f"No {view} scores for {{}} with missing values": ~is_scored,
        f"Imputed the missing {view} values of {{}}": is_scored & ~is_observed.all(axis=1),
    }
    for template, is_affected in messages.items():
        if is_affected.any():
            text = template.format(format_count(is_affected.sum(), "subject"))
            ids = format_name_list(frame.index[is_affected])
            warnings.warn(f"{text}: {ids}.", CcakitWarning, stacklevel=3)
    return scores
