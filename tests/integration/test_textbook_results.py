"""Reproduce published results through the public API."""

from datetime import date

import polars as pl
import pytest
from pytest import approx

from oddsmith.data_loaders import read_french, read_table
from oddsmith.models import (
    OLS,
    BestSubset,
    ElasticNet,
    Lasso,
    Logistic,
    Ridge,
    Stepwise,
    classification_metrics,
    convert_penalty,
    factor_regression,
    welch_goyal_series,
)


@pytest.fixture
def hitters(shared):
    table = pl.read_csv(shared / "textbook/Hitters.csv").drop_nulls()
    dummy_levels = {"League": "N", "Division": "W", "NewLeague": "N"}
    dummies = [(pl.col(name) == level).alias(name + level) for name, level in dummy_levels.items()]
    return table.with_columns(dummies).drop("Salary", *dummy_levels), table["Salary"]


def test_ols_reproduces_hitters_fit(hitters):
    features, y = hitters
    x = features["AtBat", "Hits"]
    for model in (OLS().fit(x, y), Ridge(0).fit(x, y)):
        assert [model.intercept_, *model.coef_] == approx(
            [141.27198, -1.215996, 8.211915], rel=1e-6
        )
    errors = OLS().fit(x, y).summary()["standard_error"].to_list()
    assert errors == approx([76.5526, 0.637152, 2.079921], rel=1e-6)


def test_ridge_reproduces_hitters_fit_on_unscaled_features(hitters):
    features, y = hitters
    model = Ridge(1_000, standardise=False).fit(features["AtBat", "Hits"], y)
    assert [model.intercept_, *model.coef_] == approx([138.68220, -1.150630, 7.991243], rel=1e-6)


@pytest.mark.parametrize(
    ("l1_ratio", "expected"),
    [
        (0, [55.59649, -0.4532752, 3.84764, 6.041818]),
        (0.4, [44.95943, 0, 2.489822, 5.411571]),
        (1, [81.34367, 0, 2.296641, 5.033264]),
    ],
)
def test_converted_penalty_reproduces_glmnet_fit(hitters, l1_ratio, expected):
    # From R's glmnet 4.1.6: coef(glmnet(x, y, alpha = l1_ratio, lambda = 30, thresh = 1e-16)).
    features, y = hitters
    x = features["AtBat", "Hits", "Walks"]
    scales = {"source": "glmnet", "to": "sklearn", "y_deviation": y.std(ddof=0)}
    penalty = convert_penalty(30, "elastic_net", n=263, l1_ratio=l1_ratio, **scales)
    model = ElasticNet(penalty.value, l1_ratio=penalty.l1_ratio).fit(x, y)
    assert [model.intercept_, *model.coef_] == approx(expected, rel=1e-6)


def get_nonzero_coefficients(model):
    table = model.coefficients().filter(pl.col("coefficient") != 0)
    return dict(table.select("feature", "per_deviation").rows())


def test_lasso_reproduces_hitters_fit(hitters):
    expected = {"Hits": 82.869, "Walks": 47.323, "CRuns": 66.585, "CRBI": 132.622}
    expected |= {"PutOuts": 59.347, "DivisionW": -48.858}
    assert get_nonzero_coefficients(Lasso(20).fit(*hitters)) == approx(expected, abs=5e-4)


def test_subset_selection_reproduces_hitters_six_feature_model(hitters):
    expected = {"AtBat", "Hits", "Walks", "CRBI", "PutOuts", "DivisionW"}
    for model in (BestSubset(6), Stepwise(6)):
        assert set(get_nonzero_coefficients(model.fit(*hitters))) == expected


def test_logistic_reproduces_default_fit(shared):
    table = pl.read_csv(shared / "textbook/Default.csv")
    model = Logistic(0).fit(table[["balance"]], table["default"])
    summary = model.summary()
    assert summary["coefficient"].to_list() == approx([-10.651331, 0.00549892], rel=1e-6)
    assert summary["standard_error"].to_list() == approx([0.361169, 0.000220376], rel=1e-5)
    scores = classification_metrics(
        table["default"] == "Yes", model.predict_proba(table[["balance"]])[:, 1]
    )
    assert scores["auc"] == approx(0.94798, abs=5e-6)


def test_logistic_reproduces_smarket_accuracy(shared):
    table = pl.read_csv(shared / "textbook/Smarket.csv", infer_schema_length=None)
    train = table.filter(pl.col("Year") < 2005)
    test = table.filter(Year=2005)
    model = Logistic(0).fit(train["Lag1", "Lag2"], train["Direction"])
    is_correct = model.predict(test["Lag1", "Lag2"]) == test["Direction"].to_numpy()
    assert (is_correct.sum(), len(is_correct)) == (141, 252)


def test_factor_regression_reproduces_hml_alpha_and_beta(shared):
    factors = read_french(shared / "textbook/F-F_Research_Data_Factors.csv")
    period = factors.filter(pl.col("date").is_between(date(1963, 7, 1), date(1991, 12, 1)))
    table = factor_regression(period["date", "HML"], factors, "capm", excess=True)
    assert table["coefficient"].to_list() == approx([0.0046281, -0.20080], rel=3e-5)
    assert table["t"].to_list() == approx([3.599, -7.188], abs=5e-4)


def test_welch_goyal_series_reproduces_equity_premium_r2(shared):
    years = read_table(shared / "textbook/welch_goyal_annual.csv")
    index = pl.col("Index")
    dividends = pl.col("D12")
    years = years.filter(pl.col("yyyy") <= 2005).with_columns(
        premium=((index + dividends) / index.shift()).log() - pl.col("Rfree").log1p(),
        dp=(dividends / index).log(),
        ep=(pl.col("E12") / index).log(),
    )
    table = welch_goyal_series(years, "premium", ["dp", "ep", "eqis"])
    assert table["forecasts"][0] == 114
    assert table["r2_os"][:3].to_list() == approx([-0.012225, -0.008823, 0.043721], abs=5e-7)
    assert table["clark_west_t"][[0, 2]].to_list() == approx([0.3214, 1.7894], abs=5e-5)
