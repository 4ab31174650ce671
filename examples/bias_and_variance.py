"""Underfitting, overfitting and a tuned penalty: ridge on splines of a simulated noisy curve.

python examples/bias_and_variance.py
"""

import numpy as np
from sklearn.preprocessing import SplineTransformer

from oddsmith.models import Ridge, plot_bias_variance, plot_train_test_error, regression_metrics

rng = np.random.default_rng(0)
x = rng.uniform(0, 10, (2_080, 1))
y = np.sin(x[:, 0]) + rng.normal(0, 0.4, len(x))
train = slice(80)
test = slice(80, None)
splines = SplineTransformer(n_knots=25).fit(x[train]).transform(x)

tuned = Ridge(cv=10).fit(splines[train], y[train])
print("Simulated data.")
for name, alpha in {"underfit": 1e4, "tuned": tuned.alpha_, "overfit": 1e-4}.items():
    predictions = Ridge(alpha).fit(splines[train], y[train]).predict(splines)
    train_mse = regression_metrics(y[train], predictions[train])["mse"]
    test_mse = regression_metrics(y[test], predictions[test])["mse"]
    print(f"{name:>8}: training MSE {train_mse:.3f}, test MSE {test_mse:.3f}")

plot_train_test_error(tuned, splines[test], y[test]).save("train_test_error.png")
plot_bias_variance().save("bias_variance.png")
