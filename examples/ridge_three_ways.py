"""Compare ridge coefficients from the closed form, scikit-learn and oddsmith, then tune the penalty.

python examples/ridge_three_ways.py [Hitters.csv]
"""

import sys

import numpy as np
from sklearn import linear_model

from oddsmith.data_loaders import read_table
from oddsmith.models import Ridge, convert_penalty, plot_coefficient_paths, plot_validation_curve

if sys.argv[1:]:
    table = read_table(sys.argv[1]).drop_nulls().drop("League", "Division", "NewLeague")
    x = table.drop("Salary")
    y = table["Salary"].to_numpy()
else:
    print("Simulated data.")
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 1)) + rng.normal(size=(100, 12))
    y = x @ rng.normal(size=12) + rng.normal(0, 5, 100)

penalty = 100
unscaled = np.asarray(x)
z = (unscaled - unscaled.mean(axis=0)) / unscaled.std(axis=0)
closed_form_coef = np.linalg.solve(z.T @ z + penalty * np.eye(z.shape[1]), z.T @ (y - y.mean()))
sklearn_coef = linear_model.Ridge(penalty).fit(z, y).coef_
table = Ridge(penalty).fit(x, y).coefficients()
print(table.with_columns(formula=closed_form_coef, scikit_learn=sklearn_coef))

tuned = Ridge(cv=10).fit(x, y)
print(convert_penalty(tuned.alpha_, "ridge", n=len(y), to="glmnet", y_deviation=y.std()))
plot_coefficient_paths(tuned).save("ridge_paths.png")
plot_validation_curve(tuned).save("ridge_validation.png")
