"""Matching of the rows of two tables, on their ids or by position."""

from itertools import product

import numpy as np
import pandas as pd

from ccakit._utils.messages import join_with_and
from ccakit.exceptions import InputError
from ccakit.tables.ids import MIN_ID_ROWS, MIN_UNIQUE_FRACTION, IdColumn, IdEvidence
from ccakit.tables.table import Table

JoinKey = tuple[IdColumn, IdColumn]
PROBE_COUNT = 100  # evenly spaced values, of which one must be shared before all are compared
MAX_COMPARED_COLUMNS = 30
BY_POSITION_REMEDY = "If the rows are in the same order, set by_position=True (--by-position)."


def find_join_key(left: list[IdColumn], right: list[IdColumn]) -> JoinKey | None:
    """Return the pair of candidates that best matches two tables, or None if no pair does."""
    left, right = ([c for c in ids if c.is_explicit][:1] or ids for ids in (left, right))
    tables_with_ids = {candidate.table for candidate in left + right if candidate.is_identifying}
    ranked_keys = [
        (rank, (a, b))
        for a in left
        for b in right
        if (rank := _rank_join_key(a, b, tables_with_ids)) is not None
    ]
    if not ranked_keys:
        return None
    best_rank = min(rank for rank, _ in ranked_keys)
    (a, b), *alternatives = (key for rank, key in ranked_keys if rank == best_rank)
    if a.is_row_counter and b.is_row_counter:  # A column called "id" may only number the rows.
        alternatives = [key for (_, has_duplicates, _), key in ranked_keys if not has_duplicates]
    for other_a, other_b in alternatives if not best_rank[1] else []:
        if not np.array_equal(other_b.find_rows(other_a.keys), b.find_rows(a.keys)):
            raise InputError(
                f"The columns {a.name!r} and {other_a.name!r} match the rows of "
                f"{a.table.file_name} and {b.table.file_name} differently. Choose one with id "
                "(--id)."
            )
    return a, b


def _rank_join_key(
    a: IdColumn, b: IdColumn, tables_with_ids: set[Table]
) -> tuple[int, bool, bool] | None:
    """Return (priority, has duplicates, names differ), lowest first, or None if ineligible."""
    has_same_name = a.table.name_keys[a.column] == b.table.name_keys[b.column]
    weaker, stronger = max(a.evidence, b.evidence), min(a.evidence, b.evidence)
    unique_fraction = min(a.unique_fraction, b.unique_fraction)
    if weaker == IdEvidence.FAMILY or not (common_count := a.count_common_ids(b)):
        return None
    row_counters = [c for c in (a, b) if c.evidence > IdEvidence.UNIQUE_TEXT and c.is_row_counter]
    # Row numbers are ids only if the other table kept them when it was sorted or filtered.
    if len(row_counters) == 2:
        if (
            tables_with_ids
            or stronger == IdEvidence.ROW_NAMES
            or np.array_equal(a.values, b.values)
        ):
            return None
    elif row_counters and not has_same_name:
        is_saved_index = row_counters[0].evidence == IdEvidence.ROW_NAMES
        if is_saved_index or row_counters[0].table in tables_with_ids:
            return None
    smaller_count, larger_count = sorted((len(a.unique_keys), len(b.unique_keys)))
    if weaker == IdEvidence.UNIQUE_INTEGERS:
        # Ranks, or integer scores in a small sample, can match consecutive ids by chance.
        is_sparse = np.ptp(a.values[np.isfinite(a.values)].tolist() or [0]) > 2 * larger_count
        is_significant = is_sparse and common_count >= max(20, 0.9 * larger_count)
        is_aligned = has_same_name or a.column == b.column == 0
        if unique_fraction < 0.95 or not (is_aligned or is_significant):
            return None
    elif unique_fraction < MIN_UNIQUE_FRACTION and stronger != IdEvidence.SUBJECT_NAME:
        return None
    if a.is_explicit and b.is_explicit:
        return 0, False, False
    min_overlap = 0.5 if has_same_name or weaker < IdEvidence.COUNTER else 0.9
    if common_count < min_overlap * smaller_count:
        return None
    if weaker <= IdEvidence.UNIQUE_TEXT:
        is_named = weaker <= (IdEvidence.ID_NAME if has_same_name else IdEvidence.SUBJECT_NAME)
        priority = 0 if is_named else 1
    else:
        priority = 3 if IdEvidence.ROW_NAMES in (a.evidence, b.evidence) else 2
    return priority, unique_fraction < 1, not has_same_name


def check_id_spellings(a: IdColumn, b: IdColumn) -> None:
    """Raise InputError if unmatched ids differ only in affixes, punctuation or zero padding."""
    if a.count_common_ids(b) in (len(a.unique_keys), len(b.unique_keys)):
        return

    def parse_unmatched_ids(own: IdColumn, other: IdColumn) -> pd.DataFrame:
        keys = own.unique_keys[other.find_rows(own.unique_keys) < 0]
        numbers = keys.str.replace(r"(^|\D+)0*(\d)|\D+$", r" \2", regex=True).str.strip()
        letters = keys.str.replace(r"[\W\d_]+", "", regex=True)
        stems = numbers.mask(numbers == "", letters)
        parts = pd.DataFrame({"stem": stems, "letters": letters, "label": own.labels[keys.index]})
        return parts.groupby("stem").head(10)  # bounds the size of the merge

    pairs = parse_unmatched_ids(a, b).merge(parse_unmatched_ids(b, a), on="stem")
    for _, a_letters, a_label, b_letters, b_label in pairs.itertuples(index=False):
        if a_letters in b_letters or b_letters in a_letters:
            raise InputError(
                f"The id {a_label!r} of {a.table.file_name} and the id {b_label!r} of "
                f"{b.table.file_name} are unmatched, but differ only in an affix, punctuation or "
                "leading zeros. Spell them identically if they are one subject, and otherwise "
                "rename one."
            )


def create_unmatched_error(tables: list[Table], ids: list[IdColumn | None]) -> InputError:
    """Return the error for two `tables` without a join key. `ids` are their most probable ids."""
    a, b = ids
    if a is not None and b is not None:
        summary = "No id is in both files"
        if count := a.count_common_ids(b):
            summary = f"The id is uncertain, with {count:,} values in both files"
        return InputError(
            f"{summary}: "
            f"{a.format_examples()} and {b.format_examples()}. Spell the ids identically, or name "
            f"the id column of each file with id (--id). {BY_POSITION_REMEDY}"
        )
    id_column = a or b
    if id_column is None:
        return InputError(
            f"{tables[1].file_name} has no id column in common with {tables[0].file_name}. Add "
            "one, and name it with id (--id)."
        )
    remedy = BY_POSITION_REMEDY
    if id_column.is_probable:
        remedy = "If that column is a variable, and the rows are in the same order, set id='none'."
    return InputError(
        f"{tables[a is not None].file_name} has no id column that matches "
        f"{id_column.format_examples()}. Add one, or name the id column of each file with id "
        f"(--id). {remedy}"
    )


def check_no_reordered_column(left: Table, right: Table) -> None:
    """Raise InputError if two tables without id candidates share a column in different orders.

    Several matches indicate ranks or quantile-normalised variables, not an id.
    """
    matches: list[tuple[int, int]] = []
    left_values, right_values = (
        {
            j: np.unique(values[~np.isnan(values)])
            for j, values in enumerate(table.numbers[:, :MAX_COMPARED_COLUMNS].T)
            if len(np.unique(values[:1000])) == len(values[:1000]) and (np.diff(values) != 1).any()
        }
        for table in (left, right)
    )
    for (i, a), (j, b) in product(left_values.items(), right_values.items()):
        if len(matches) > 1 or not _count_common_values(a[:: 1 + len(a) // PROBE_COUNT], b):
            continue
        common_count = _count_common_values(a, b)
        if common_count >= max(MIN_ID_ROWS, len(a) / 2) or 4 < common_count == len(a) == len(b):
            matches.append((i, j))
    if len(matches) == 1:
        i, j = matches[0]
        if not np.array_equal(left.numbers[:, i], right.numbers[:, j]):
            raise InputError(
                f"Column {left.names[i]!r} of {left.file_name} and column {right.names[j]!r} of "
                f"{right.file_name} share unique values in different rows, so they may be ids. "
                f"If so, name them with id (--id). {BY_POSITION_REMEDY}"
            )


def _count_common_values(values: np.ndarray, sorted_values: np.ndarray) -> int:
    ends = (np.searchsorted(sorted_values, values, side) for side in ("left", "right"))
    return int(np.count_nonzero(np.not_equal(*ends)))


def match_by_position(tables: list[Table]) -> dict[Table, np.ndarray]:
    """Return each subject's row in each table, or -1 where that row of the file is empty."""
    offsets = {t: t.row_numbers - (t.header_row or t.row_numbers[0] - 1) for t in tables}
    if len({values[-1] for values in offsets.values()}) == 1:
        positions = np.unique(np.concatenate(list(offsets.values())))
        return {table: pd.Index(values).get_indexer(positions) for table, values in offsets.items()}
    if len(set(map(len, tables))) == 1:
        return {table: np.arange(len(table)) for table in tables}
    a = tables[0]
    b = next(table for table in tables if len(table) != len(a))
    remedy = "Add an id column to each file and name it with id (--id), or use the same rows."
    if len(a.names) in (len(b), len(b.names)) or len(b.names) == len(a):
        remedy += " If a file is transposed, with subjects as columns, set transpose (--transpose)."
    sizes = join_with_and([f"{table.file_name} has {len(table):,} rows" for table in (a, b)])
    raise InputError(f"{sizes}, so they cannot be paired by position. {remedy}")
