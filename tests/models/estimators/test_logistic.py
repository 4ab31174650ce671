import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from oddsmith import OddsmithError
from oddsmith.models import Logistic
from tests.models.helpers import make_reference_pipeline, make_regression_data


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_logistic_matches_sklearn(l1_ratio):
    x, y = make_regression_data(0, missing_fraction=0.1)
    reference = LogisticRegression(
        C=1 / (200 * 0.02), l1_ratio=l1_ratio, solver="saga", tol=1e-12, max_iter=10**5
    )
    expected = make_reference_pipeline(reference).fit(x, y > 0).predict_proba(x)
    model = Logistic(0.02, l1_ratio=l1_ratio).fit(x, y > 0)
    assert model.predict_proba(x) == approx(expected, abs=1e-6)


def test_offset_matches_statsmodels_and_large_alpha_shrinks_to_it():
    x, y = make_regression_data(1)
    x = StandardScaler().fit_transform(x)
    offset = np.linspace(-2, 1, 200)
    reference = sm.GLM(y > 0, sm.add_constant(x), sm.families.Binomial(), offset=offset).fit()
    unpenalised = Logistic(0).fit(x, y > 0, offset=offset)
    assert [*unpenalised.intercept_, *unpenalised.coef_[0]] == approx(reference.params, abs=1e-7)
    penalised = Logistic(1e9).fit(x, y > 0, offset=offset)
    assert penalised.decision_function(x, offset=offset) == approx(offset, abs=1e-7)


@pytest.mark.parametrize("classes_touch", [False, True])
def test_separable_classes_raise_without_penalty(classes_touch):
    x = np.array([[-3.0], [-2], [-1], [0], [0 if classes_touch else 0.5], [1], [2], [3]])
    y = np.arange(8) > 3
    with pytest.raises(OddsmithError, match="separate the classes"):
        Logistic(0).fit(x, y)
    assert Logistic(1e-5).fit(x, y).predict(x[[0, -1]]).tolist() == [False, True]


def test_summary_odds_ratios_match_statsmodels_and_are_null_with_penalty():
    x, y = make_regression_data(1, feature_count=2)
    x = StandardScaler().fit_transform(x)
    reference = sm.Logit(y > 0, sm.add_constant(x)).fit(disp=0)
    expected = np.exp(np.column_stack([reference.params, reference.conf_int()]))
    table = Logistic(0).fit(x, y > 0).summary()["odds_ratio", "odds_low", "odds_high"]
    assert table.to_numpy() == approx(expected, rel=1e-5)
    assert Logistic(0.1).fit(x, y > 0).summary()["odds_low"].is_null().all()


def test_class_weight_shifts_threshold_but_not_probabilities():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 1))
    y = rng.random(20_000) < 1 / (1 + np.exp(3 - x[:, 0]))
    model = Logistic(0, class_weight="balanced").fit(x, y)
    reference = LogisticRegression(C=np.inf, class_weight="balanced", tol=1e-10).fit(x, y)
    assert model.decision_function(x) == approx(reference.decision_function(x), abs=1e-5)
    assert model.predict_proba(x)[:, 1].mean() == approx(y.mean(), rel=0.02)
    assert reference.predict_proba(x)[:, 1].mean() > 4 * y.mean()
