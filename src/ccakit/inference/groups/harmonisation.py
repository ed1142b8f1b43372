"""Rows that are exchangeable between groups whose within-view covariances differ."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from ccakit._utils.linalg import (
    Array,
    Indices,
    compute_rank_whitener,
    compute_svd,
    compute_symmetric_power,
)
from ccakit.data.moments.expectation_maximisation import run_expectation_maximisation
from ccakit.data.moments.imputation import ImputationModel, Mask
from ccakit.data.moments.tail_df import select_distance_columns
from ccakit.data.nuisance import NuisanceDesign
from ccakit.data.views import Views
from ccakit.exceptions import InputError
from ccakit.inference.groups.grouping import GroupedViews

Hypothesis = Literal["strength", "weights"]
# Stochastic EM under the null hypothesis. A single round leaves the test of weights too liberal.
IMPUTATION_ROUNDS = 6
MIN_RELATIVE_VARIANCE = 1e-8  # of a direction within a group, to the pooled variance


class HarmonisedRows(NamedTuple):
    """Weighted, complete `rows` (n, r), in which each view is whitened within each group.

    `covariances` (groups, r, r) are those before that whitening, in coordinates that all groups
    share. The first `x_rank` columns belong to X.
    """

    rows: Array
    covariances: Array
    x_rank: int


class _Whitening:
    """Whitens each view of each group, with the least rotation from the pooled whitened view."""

    def __init__(self, covariances: Array, sizes: Indices, is_x: Mask) -> None:
        pooled = np.average(covariances, axis=0, weights=sizes)
        whiteners = [
            compute_rank_whitener(compute_symmetric_power(pooled[np.ix_(mask, mask)], 0.5))
            for mask in (is_x, ~is_x)
            if mask.any()
        ]
        self.x_rank, whitener = whiteners[0].shape[1], block_diag(*whiteners)
        is_within = block_diag(*(np.ones((w.shape[1],) * 2) for w in whiteners))
        self.covariances = whitener.T @ covariances @ whitener
        within = self.covariances * is_within
        if np.linalg.eigvalsh(within).min() < MIN_RELATIVE_VARIANCE:
            raise InputError(
                "Some columns are copies or sums of each other in one of the groups, but not in "
                "the others. Drop one of those columns."
            )
        inverse_roots = np.array([compute_symmetric_power(matrix, -0.5) for matrix in within])
        self.inverse_roots, self.whiteners = inverse_roots, whitener @ inverse_roots
        self.roots = (pooled * np.equal.outer(is_x, is_x)) @ whitener @ within @ inverse_roots


def harmonise_groups(
    grouped: GroupedViews, columns: Indices, hypothesis: Hypothesis, rng: np.random.Generator
) -> HarmonisedRows:
    """Return the `columns` of `grouped`, which has the Student-t moments model.

    The row weights come from a model in which the whitened groups are equal, and the imputations
    from one with equal strength or proportional weights, as `hypothesis` says. Those from each
    group's own model would increase the differences between the groups.
    """
    views, groups, sizes = grouped.views, grouped.group_views, np.bincount(grouped.codes)
    is_x = columns < views.p
    scale = np.average([group.scale[columns] for group in groups], axis=0, weights=sizes)
    covariances = np.array([group.covariance[np.ix_(columns, columns)] for group in groups])
    covariances /= np.outer(scale, scale)
    residuals = [np.hstack(group.residual_rows)[:, columns] / scale for group in groups]
    completed = covariances.copy()
    for _ in range(IMPUTATION_ROUNDS if views.has_missing_values else 0):
        roots = _iterate_imputation_roots(_Whitening(completed, sizes, is_x), groups, hypothesis)
        for index, (group, rows, root) in enumerate(zip(groups, residuals, roots, strict=True)):
            _draw_missing_cells(rows, group, columns, root, rng)
            row_weights = group.moments.row_weights
            weighted = rows if row_weights is None else rows * row_weights[:, None]
            completed[index] = weighted.T @ rows / group.residual_df

    weights = np.ones(views.n)
    selected, min_tail_df = select_distance_columns(np.hstack(views.rows)[:, columns], len(groups))
    if len(selected):
        whitening = _Whitening(covariances[:, selected[:, None], selected], sizes, is_x[selected])
        pooled = _merge_groups([rows[:, selected] for rows in residuals], whitening, grouped)
        design = NuisanceDesign(np.empty((views.n, 0)), grouped.codes)
        fit = run_expectation_maximisation(pooled, None, design, min_tail_df=min_tail_df)
        weights = weights if fit.weights is None else fit.weights
    for group, rows, members in zip(groups, residuals, grouped.members, strict=True):
        for view, mask in zip("XY", (is_x, ~is_x), strict=True):
            design = group.get_nuisance_design(view)
            rows[:, mask] = design.compute_residuals(rows[:, mask], weights[members])
        rows *= np.sqrt(weights[members, None])
    whitening = _Whitening(np.array([rows.T @ rows / len(rows) for rows in residuals]), sizes, is_x)
    pooled = _merge_groups(residuals, whitening, grouped)
    return HarmonisedRows(pooled, whitening.covariances, whitening.x_rank)


def _iterate_imputation_roots(
    whitening: _Whitening, groups: Sequence[Views], hypothesis: Hypothesis
) -> Iterator[Array]:
    """Yield a root of each group's own covariance matrix, changed to satisfy `hypothesis`."""
    x, y = slice(whitening.x_rank), slice(whitening.x_rank, None)
    dfs = np.array([group.residual_df * group.moments.information_fraction for group in groups])
    inverse_roots = whitening.inverse_roots
    whitened = inverse_roots @ whitening.covariances @ inverse_roots
    if hypothesis == "strength":
        crosses = _equalise_correlations(whitened[:, x, y], dfs)
    else:
        pooled_cross = np.average(whitening.covariances[:, x, y], axis=0, weights=dfs)
        a, _, b = compute_svd(pooled_cross)
        u, v = (
            np.linalg.qr(np.linalg.solve(inverse_roots[:, part, part], weights))[0]
            for part, weights in ((x, a), (y, b))
        )
        crosses = u * (u * (whitened[:, x, y] @ v)).sum(axis=1, keepdims=True) @ v.mT
    whitened[:, x, y], whitened[:, y, x] = crosses, crosses.mT
    for root, matrix in zip(whitening.roots, whitened, strict=True):
        yield root @ compute_symmetric_power(matrix, 0.5)


def _equalise_correlations(crosses: Array, dfs: Array) -> Array:
    """Give the whitened cross-covariances (groups, p, q) their mean singular values.

    They are first shrunk together by the James-Stein rule, which removes their sampling error.
    """
    deviations = crosses - np.average(crosses, axis=0, weights=dfs)
    noise = crosses[0].size * (1 / dfs - 1 / dfs.sum())
    fractions = noise / np.maximum(np.square(deviations).sum(axis=(1, 2)), noise)
    shrunk = crosses - fractions[:, None, None] * deviations
    left, values, right = np.linalg.svd(shrunk, full_matrices=False)
    return left * np.average(values, axis=0, weights=dfs) @ right


def _merge_groups(
    residuals: Sequence[Array], whitening: _Whitening, grouped: GroupedViews
) -> Array:
    merged = np.empty((grouped.views.n, whitening.whiteners.shape[2]))
    for rows, whitener, members in zip(
        residuals, whitening.whiteners, grouped.members, strict=True
    ):
        merged[members] = rows @ whitener
    return merged


def _draw_missing_cells(
    rows: Array, group: Views, columns: Indices, root: Array, rng: np.random.Generator
) -> None:
    """Overwrite the missing cells of `rows` with draws given the rest, under root root'."""
    is_missing, weights = np.isnan(np.hstack(group.rows))[:, columns], group.moments.row_weights
    draws = rng.standard_normal((len(rows), root.shape[1])) @ root.T
    if weights is not None:
        draws /= np.sqrt(weights[:, None])
    scale = np.linalg.norm(root, axis=1)
    differences = (rows - draws) / scale
    ImputationModel(root @ root.T / np.outer(scale, scale)).fill(differences, is_missing)
    np.copyto(rows, draws + differences * scale, where=is_missing)
