import pytest
from pytest import approx
from sklearn.metrics import mean_squared_error, roc_auc_score

from oddsmith.models import (
    Lasso,
    plot_bias_variance,
    plot_calibration,
    plot_coefficient_paths,
    plot_roc,
    plot_train_test_error,
    plot_validation_curve,
)
from tests.models.helpers import make_miscalibrated_forecasts, make_regression_data

X, Y = make_regression_data(0)
TRAINING_ROW_COUNT = 60


@pytest.fixture(scope="module")
def tuned_lasso():
    return Lasso(cv=5).fit(X[:TRAINING_ROW_COUNT], Y[:TRAINING_ROW_COUNT])


def assert_renders(figure):
    assert figure.title in figure._repr_svg_()


def test_plot_coefficient_paths_contains_fitted_coefficients(tuned_lasso):
    figure = plot_coefficient_paths(tuned_lasso)
    plotted = figure.data.filter(alpha=tuned_lasso.alpha_)["coefficient"]
    assert plotted.to_list() == approx(tuned_lasso.coefficients()["per_deviation"].to_list())
    assert_renders(figure)


def test_plot_validation_curve_reports_selected_alpha(tuned_lasso):
    figure = plot_validation_curve(tuned_lasso)
    assert f"lowest at alpha = {tuned_lasso.alpha_:.3g}" in figure.caption
    assert_renders(figure)


def test_plot_train_test_error_matches_test_mse(tuned_lasso):
    x_test = X[TRAINING_ROW_COUNT:]
    y_test = Y[TRAINING_ROW_COUNT:]
    figure = plot_train_test_error(tuned_lasso, x_test, y_test)
    plotted = figure.data.filter(alpha=tuned_lasso.alpha_, rows="test")["error"].item()
    assert plotted == approx(mean_squared_error(y_test, tuned_lasso.predict(x_test)))
    assert_renders(figure)


def test_plot_bias_variance_trades_variance_for_bias_as_alpha_grows():
    figure = plot_bias_variance(repeats=30)
    table = figure.data.pivot("part", index="alpha").sort("alpha")
    assert table["bias²"][0] < table["bias²"][-1]
    assert table["variance"][0] > table["variance"][-1]
    assert_renders(figure)


def test_plot_roc_reports_auc():
    actual, probability = make_miscalibrated_forecasts()
    figure = plot_roc(actual, probability)
    assert f"{roc_auc_score(actual, probability):.3f}" in figure.caption
    assert_renders(figure)


def test_plot_calibration_renders():
    assert_renders(plot_calibration(*make_miscalibrated_forecasts()))
