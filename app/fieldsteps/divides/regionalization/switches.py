"""Which columns of whole numbers are switches, and so must never be averaged."""

import numpy as np
import pandas as pd

from fieldsteps.divides.engine.constraints import Constraints

#: Whole numbers with no more values than this are a switch, unless they are shares of a sum.
_MOST_OPTIONS = 8


def with_switches(table: pd.DataFrame, donor_sets: list[list[tuple[int, str]]]) -> pd.DataFrame:
    """The table with its switches as categories. Each set lists rows that lend together."""
    numbers = table.select_dtypes(float)
    few = [
        name
        for name, column in numbers.items()
        if (column.dropna() % 1 == 0).all() and column.nunique() <= _MOST_OPTIONS
    ]
    if not few:
        return table
    shares = {name for rows in donor_sets for name in _shares(numbers[numbers.index.isin(rows)])}
    switches = [name for name in few if name not in shares]
    return table.astype(dict.fromkeys(switches, "Int64")).astype(
        dict.fromkeys(switches, "category")
    )


def _shares(donors: pd.DataFrame) -> list[str]:
    """The terms of fixed sums. If each term has two values, they are switches that take turns."""
    donors = donors.dropna(how="all", axis=1)
    if donors.empty:
        return []
    sums = Constraints.find(donors.to_numpy(), np.arange(donors.shape[1])).sums
    terms = (donors.iloc[:, each.columns] for each in sums)
    return [name for some in terms if some.nunique().max() > 2 for name in some.columns]
