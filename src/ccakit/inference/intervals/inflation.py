"""The variance of canonical correlations, relative to complete, independent normal rows."""

from contextlib import suppress

import numpy as np

from ccakit._utils.linalg import Array
from ccakit.data.views import Views
from ccakit.estimators.whitening import whiten_views
from ccakit.inference.bootstrap.linearisation import linearise_moments
from ccakit.inference.refits import FIT_ERRORS
from ccakit.inference.variates import compute_canonical_variates
from ccakit.progress import track_progress

LINEARISED_GROUP_COUNT, REFITTED_GROUP_COUNT = 300, 40
# The ratio does not depend on n, so refits use a subsample of large data.
MAX_REFITTED_ROWS, MAX_REFITTED_ROWS_PER_VARIABLE = 2000, 30


def estimate_variance_inflation(views: Views, rng: np.random.Generator) -> Array:
    """Return variance ratios (1 + pairs,) under the moments model of `views`.

    Entry 0 is for the whole cross-covariance, whose noise causes the bias. Entry j is for the
    Fisher z of pair j. They are sandwich estimates, or jackknife estimates where missing values or
    latent margins lose more information about some variables than about others.
    """
    if not views.moments.has_row_root and (ratios := _estimate_by_jackknife(views, rng)).size:
        return ratios
    overall = views.residual_df / views.effective_df
    if not views.moments.has_row_root:
        return np.full(1 + min(whiten_views(views).cross.shape), overall)
    variates = compute_canonical_variates(views)
    r = variates.correlations
    u, v = variates.u[:, : len(r)], variates.v[:, : len(r)]
    influence = _compute_z_deviations(u * v, u**2 + v**2, r)
    sums = np.vstack([influence[members].sum(axis=1) for members in views.blocks.cluster_members])
    variances = np.square(sums).sum(axis=0) * len(sums) / max(len(sums) - 1, 1)
    variances *= views.moments.tail_factor**2
    return np.r_[overall, variances * (views.n + 2)]


def _compute_z_deviations(covariances: Array, variance_sums: Array, r: Array) -> Array:
    """Return the first-order changes of z, given those of the scores' covariance and variances."""
    return (covariances - r * variance_sums / 2) / (1 - r**2)


def _estimate_by_jackknife(views: Views, rng: np.random.Generator) -> Array:
    """Return the ratios by a delete-a-group jackknife, or an empty array if most refits fail."""
    deviations = _compute_jackknife_deviations(views, rng)
    if not len(deviations):
        return np.empty(0)
    a, r, b = whiten_views(views).compute_pairs()
    x, y = views.x_part, views.y_part
    if a.shape[1] < b.shape[1]:
        a, b, x, y = b, a, y, x
    cross, within = a.T @ deviations[:, x, y] @ b, a.T @ deviations[:, x, x] @ a[:, : len(r)]
    y_variances = (deviations[:, y, y] @ b * b).sum(axis=1)
    variance_sums = np.einsum("gjj->gj", within[:, : len(r)]) + y_variances
    z = _compute_z_deviations(np.einsum("gjj->gj", cross[:, : len(r)]), variance_sums, r)
    overall = np.square((cross - within * r) / np.sqrt(1 - r**2)).sum(axis=0).mean()
    return np.r_[overall, np.square(z).sum(axis=0)] * views.residual_df


def _compute_jackknife_deviations(views: Views, rng: np.random.Generator) -> Array:
    """Return deviations (groups, d, d) whose squares sum to the variance of the covariance."""
    codes = views.blocks.cluster_codes
    cluster_count = int(codes.max()) + 1
    ranks = rng.permutation(cluster_count)[codes]
    if (linearisation := linearise_moments(views)) is not None:
        group_count, fraction = min(LINEARISED_GROUP_COUNT, cluster_count), 1.0
        # By linearity, keeping only a group gives the negative of the deviation from deleting it.
        is_member = ranks % group_count == np.arange(group_count)[:, None]
        covariances = linearisation.compute_covariances(is_member.view(np.uint8))
    else:
        group_count = min(REFITTED_GROUP_COUNT, cluster_count)
        max_rows = max(MAX_REFITTED_ROWS, MAX_REFITTED_ROWS_PER_VARIABLE * (views.p + views.q))
        is_sampled = ranks < max(group_count, cluster_count * max_rows / views.n)
        fraction, refits = is_sampled.mean(), []
        for group in track_progress(range(group_count), "Jackknife"):
            rows = np.flatnonzero(is_sampled & (ranks % group_count != group))
            with suppress(*FIT_ERRORS):
                refits.append(views.select_rows(rows, is_warm_started=True).covariance)
        if len(refits) <= group_count / 2:
            return np.empty(0)
        covariances = np.array(refits) / np.outer(views.scale, views.scale)
    factor = fraction * (group_count - 1) / len(covariances)
    return (covariances - covariances.mean(axis=0)) * np.sqrt(factor)
