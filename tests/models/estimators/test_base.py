import numpy as np
import pytest
from pytest import approx
from sklearn import linear_model
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.utils.estimator_checks import parametrize_with_checks

from oddsmith import OddsmithError
from oddsmith.models import (
    OLS,
    PCR,
    BestSubset,
    ElasticNet,
    Interactions,
    Lasso,
    Logistic,
    PostLasso,
    Ridge,
    Stepwise,
    Winsoriser,
)
from tests.models.helpers import make_reference_pipeline, make_regression_data

REGRESSORS = [OLS(), Ridge(), Lasso(), ElasticNet(), PostLasso(), BestSubset(), Stepwise(), PCR()]


def get_expected_failures(model):
    if not isinstance(model, BestSubset):
        return {}
    reason = "the check fits 30 features, and BestSubset takes at most 24"
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@parametrize_with_checks(
    [*REGRESSORS, Logistic(), Winsoriser(), Interactions()],
    expected_failed_checks=get_expected_failures,
)
def test_estimator_passes_sklearn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "model", [Ridge(0), Lasso(0.01), Lasso(1e-9), Logistic(0), Logistic(0.01, l1_ratio=1)]
)
def test_predictions_ignore_constant_duplicate_and_empty_features(model):
    x, y = make_regression_data(4)
    padded_x = np.column_stack([x, np.full(200, 0.1), np.full(200, np.nan), x[:, 0]])
    method_name = "predict_proba" if isinstance(model, Logistic) else "predict"
    y = y > 0 if isinstance(model, Logistic) else y
    expected = getattr(model.fit(x, y), method_name)(x)
    assert getattr(model.fit(padded_x, y), method_name)(padded_x) == approx(expected, abs=1e-6)


@pytest.mark.parametrize("model", REGRESSORS, ids=str)
def test_fit_handles_degenerate_and_badly_scaled_features(model):
    rng = np.random.default_rng(0)
    signals = rng.normal(size=(300, 2))
    x = np.column_stack(
        [
            1e-12 * signals[:, 0],
            1e12 + 1e3 * signals[:, 1],
            signals[:, 0],
            np.full(300, 0.1),
            np.full(300, np.nan),
        ]
    )
    y = signals.sum(axis=1) + rng.normal(0, 0.1, 300)
    assert model.fit(x, y).score(x, y) > 0.99


def test_tuning_matches_grid_search_with_time_series_split():
    x, y = make_regression_data(2)
    alphas = list(np.logspace(-3, 0, 12))
    search = GridSearchCV(
        make_reference_pipeline(linear_model.Lasso(tol=1e-12, max_iter=10**6)),
        {"lasso__alpha": alphas},
        cv=TimeSeriesSplit(5),
        scoring="neg_mean_squared_error",
    ).fit(x, y)
    model = Lasso(alphas).fit(x, y)
    assert model.alpha_ == search.best_params_["lasso__alpha"]
    expected_losses = -search.cv_results_["mean_test_score"][::-1]
    assert model.validation_["loss"].to_list() == approx(expected_losses)


@pytest.mark.parametrize(("cv", "splitter"), [("leave_one_out", LeaveOneOut()), (4, KFold(4))])
def test_one_standard_error_rule_matches_cross_val_score(cv, splitter):
    x, y = make_regression_data(3, row_count=40)
    alphas = [300, 100, 30, 10, 3, 1]
    references = [make_reference_pipeline(linear_model.Ridge(alpha)) for alpha in alphas]
    fold_losses = np.array(
        [
            -cross_val_score(reference, x, y, cv=splitter, scoring="neg_mean_squared_error")
            for reference in references
        ]
    )
    mean_loss = fold_losses.mean(axis=1)
    best_index = mean_loss.argmin()
    standard_error = fold_losses[best_index].std(ddof=1) / fold_losses.shape[1] ** 0.5
    expected_alpha = alphas[np.argmax(mean_loss <= mean_loss[best_index] + standard_error)]
    model = Ridge(alphas, cv=cv, rule="1se").fit(x, y)
    assert model.validation_["loss"].to_list() == approx(mean_loss)
    assert model.alpha_ == expected_alpha > alphas[best_index]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (BestSubset(9), "at most n_features=6"),
        (Stepwise(1.5), "use an integer"),
        (Ridge(cv="loo"), "leave_one_out"),
        (Ridge(cv="purged"), "pass groups=table"),
        (Ridge(cv="validation_set", rule="1se"), "at least 2 validation folds .* got 1"),
    ],
)
def test_fit_raises_on_invalid_parameter(model, message):
    with pytest.raises(OddsmithError, match=message):
        model.fit(*make_regression_data(0))
