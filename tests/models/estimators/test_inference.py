import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx

from oddsmith.models import OLS
from tests.models.helpers import make_regression_data


@pytest.mark.parametrize(
    ("options", "statsmodels_options"),
    [
        ({}, {}),
        ({"errors": "robust"}, {"cov_type": "HC1"}),
        ({"errors": "hac", "lags": 3}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}),
        (
            {"errors": "cluster", "groups": [f"g{index % 9}" for index in range(200)]},
            {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(200) % 9}},
        ),
    ],
)
def test_standard_errors_match_statsmodels(options, statsmodels_options):
    x, y = make_regression_data(0, feature_count=3)
    fit = sm.OLS(y, sm.add_constant(x)).fit(method="qr", use_t=True, **statsmodels_options)
    expected = np.column_stack([fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int()])
    table = OLS().fit(x, y).summary(**options).drop("term")
    assert table.to_numpy() == approx(expected, rel=1e-5)


def test_unidentified_terms_have_null_standard_error():
    x, y = make_regression_data(0, feature_count=2)
    table = OLS().fit(np.column_stack([x, x[:, 1], np.ones(200)]), y).summary()
    assert table["t"].is_null().to_list() == [False, False, True, True, True]
    assert table["t"][1] == approx(OLS().fit(x, y).summary()["t"][1])
