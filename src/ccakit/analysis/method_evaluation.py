"""The evaluation of one method, converted to its `MethodResult`."""

from dataclasses import dataclass, replace
from functools import partial

from ccakit._utils.seeding import create_keyed_rng
from ccakit._utils.validation import MAX_RESAMPLE_COUNT, require_choice, require_count
from ccakit.analysis.method_result import ALPHA, MethodResult, PairTest
from ccakit.analysis.methods import MethodPlan
from ccakit.analysis.scoring import compute_training_scores
from ccakit.data.views import Views
from ccakit.exceptions import InputError
from ccakit.inference.bootstrap.linearisation import can_linearise
from ccakit.inference.evaluation import PERMUTATION_KEY, InferenceOptions, evaluate
from ccakit.inference.holdout_result import HoldoutResult
from ccakit.inference.p_values import count_leading_true
from ccakit.inference.permutation.procedure import run_robust_test
from ccakit.inference.permutation.requirements import RULES
from ccakit.inference.permutation.result import PermutationResult

DEFAULT_RESAMPLE_COUNT, REDUCED_RESAMPLE_COUNT = 1000, 200
MAX_INEXPENSIVE_FIT_COST = 5e7  # multiplications in one refit
MAX_SPLIT_COUNT = 10_000


@dataclass(frozen=True)
class ResamplingOptions:
    """The arguments of `analyse` that control inference. `analyse` documents them."""

    bootstrap: int | None
    permutations: int
    bayesian_permutations: int
    splits: int
    rule: str
    checks: bool
    seed: int

    def __post_init__(self) -> None:
        counts = {
            "bootstrap": 0 if self.bootstrap is None else self.bootstrap,
            "permutations": self.permutations,
            "bayesian_permutations": self.bayesian_permutations,
        }
        for name, count in counts.items():
            require_count(f"{name} (--{name.replace('_', '-')})", count, 0, MAX_RESAMPLE_COUNT)
        require_count("splits (--splits)", self.splits, 0, MAX_SPLIT_COUNT)
        require_count("seed", self.seed, 0)
        require_choice("rule", self.rule, RULES)
        if self.bootstrap == 1:
            raise InputError("bootstrap (--bootstrap) needs at least 2 resamples, or 0 for none.")

    def select_resample_count(self, views: Views) -> int:
        """Return `bootstrap`, or the default for the size of `views`."""
        if self.bootstrap is not None:
            return self.bootstrap
        width = views.p + views.q
        is_expensive = views.n * width * min(views.n, width) > MAX_INEXPENSIVE_FIT_COST
        # Without the Newton step, each resample of incomplete data is a whole EM fit.
        is_expensive = is_expensive or (views.has_missing_values and not can_linearise(views))
        return REDUCED_RESAMPLE_COUNT if is_expensive else DEFAULT_RESAMPLE_COUNT

    def select_permutation_count(self, plan: MethodPlan) -> int:
        """Return the number of permutations in the test of `plan`'s estimator."""
        if plan.estimator.capabilities.uncertainty == "posterior":
            return self.bayesian_permutations
        return 0 if plan.is_supplementary else self.permutations


def evaluate_method(
    name: str, plan: MethodPlan, views: Views, options: ResamplingOptions, max_component_count: int
) -> tuple[MethodResult, list[str]]:
    """Return the result of `plan`, and its warning messages.

    Classical CCA gains pairs, up to `max_component_count`, while all of them are significant.
    """
    can_add_pairs = plan.estimator.capabilities.solver == "classical" and not plan.has_fixed_count
    inference_options = InferenceOptions(
        resample_count=options.select_resample_count(views),
        permutation_count=options.select_permutation_count(plan),
        rules=(options.rule,),
        split_count=options.splits,
        should_tune=True,
        alpha=ALPHA,
        max_component_count=max_component_count if can_add_pairs else 0,
    )
    create_rng = partial(create_keyed_rng, options.seed)
    evaluation = evaluate(plan.estimator, views, inference_options, create_rng)
    messages, test = list(evaluation.warning_messages), None
    if (permutation := evaluation.tests.get(options.rule)) is not None:
        test = _convert_permutation_result(permutation)
        messages += permutation.warning_messages
    elif evaluation.holdout is not None and evaluation.holdout.null is not None:
        test = _convert_holdout_result(evaluation.holdout)
    result = MethodResult(
        name,
        evaluation.fitted,
        evaluation.uncertainty,
        compute_training_scores(evaluation.fitted, views),
        evaluation.is_tuned,
        test,
        evaluation.holdout,
    )
    if result.is_bayesian:
        from ccakit.analysis.bayesian_checks import run_bayesian_checks

        evidence, checks, failures = run_bayesian_checks(
            result.fitted, views, options.checks, options.seed
        )
        result, messages = replace(result, evidence=evidence, checks=checks), messages + failures
    return result, messages


def run_wide_test(
    views: Views, pair_count: int, options: ResamplingOptions
) -> tuple[PairTest, list[str]]:
    """Return the robust test of at most `pair_count` pairs, and its warning messages."""
    if options.rule != "robust":
        raise InputError(
            f"rule={options.rule!r} (--rule) needs more rows than variables. Use the default rule."
        )
    rng = create_keyed_rng(options.seed, PERMUTATION_KEY)
    result = run_robust_test(views, pair_count, options.permutations, rng, ALPHA)
    return _convert_permutation_result(result), list(result.warning_messages)


def _convert_permutation_result(result: PermutationResult) -> PairTest:
    return PairTest(
        name=result.rule,
        p_values=result.p_values,
        significant_count=count_leading_true(result.significant()),
        min_p_value=result.min_p_value,
        statistics=result.statistics[None],
        null=result.null,
        statistic_name=result.statistic_name,
        description=result.description,
    )


def _convert_holdout_result(result: HoldoutResult) -> PairTest:
    assert result.null is not None and result.p_values is not None
    assert result.statistics is not None and result.n_significant is not None
    split_count, permutation_count, pair_count = result.null.shape
    return PairTest(
        name="holdout",
        p_values=result.p_values,
        significant_count=result.n_significant,
        min_p_value=split_count / (permutation_count + 1),
        statistics=result.statistics,
        null=result.null.reshape(-1, pair_count),
        statistic_name="out-of-sample correlation",
        description=(
            "Each pair was tested on held-out subjects by the omnibus test of the multiple holdout "
            "framework (Monteiro et al., 2016). In each split the held-out scores, with Student-t "
            f"row weights, were permuted {permutation_count:,} times, with an allowance for "
            "clustering and unequal variances. The smallest p-value was Bonferroni-corrected for "
            f"the {split_count} splits."
        ),
    )
