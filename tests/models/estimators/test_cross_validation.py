from datetime import timedelta

import numpy as np
import pytest

from oddsmith.indicators import momentum
from oddsmith.models import PriceChange, PurgedKFold, dataset


@pytest.mark.parametrize("by", ["market", "event", None])
def test_purged_folds_share_no_label_or_group(null_data, by):
    table = dataset([momentum()], PriceChange("5d"), null_data).drop_nulls("label")
    folds = list(PurgedKFold(4, embargo="7d", by=by).split(table, groups=table))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(table.height))
    for train_rows, test_rows in folds:
        train = table[train_rows]
        test = table[test_rows]
        is_before_block = train["known_at"] <= test["time"].min()
        is_after_embargo = train["time"] > test["known_at"].max() + timedelta(days=7)
        assert (is_before_block | is_after_embargo).all()
        assert train.height > table.height / 4
        if by is not None:
            assert set(train[f"{by}_id"]).isdisjoint(test[f"{by}_id"])
