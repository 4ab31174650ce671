"""Standard errors of an unpenalised fit, computed with statsmodels."""

from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from oddsmith._core.errors import OddsmithError, make_unknown_name_error
from oddsmith.models.estimators.base import PathModel, centre_and_impute
from oddsmith.models.estimators.moments import Sample
from oddsmith.models.estimators.quadratic import decompose_gram

# statsmodels' `cov_type` for each value of `errors`.
COVARIANCE_TYPES = {"plain": "nonrobust", "robust": "HC1", "hac": "HAC", "cluster": "cluster"}


def build_regression_table(
    model: PathModel[Any], sample: Sample, *, errors: str, lags: int | None, groups: Any
) -> pl.DataFrame:
    """Build the table of `OLS.summary` for a `model` that was fitted on `sample`.

    `errors`, `lags` and `groups` are as in `OLS.summary`. A term that is not identified, because its
    feature is constant or collinear, has a null standard error.
    """
    import statsmodels.api as sm
    from scipy import stats

    path = model.path_.select_candidate(model.selected_index_)
    has_weight = sample.weight > 0
    covariance_options = _build_covariance_options(errors, lags, groups, has_weight)
    sample = sample[has_weight]
    row_count = len(sample.y)
    # Whitening gives a well-conditioned design matrix of full rank, whatever the features are.
    scale = np.where(path.feature_std > 0, path.feature_std, np.inf)
    standardised = centre_and_impute(sample.x, path.feature_mean) / scale
    eigenvalues, eigenvectors = decompose_gram(standardised.T @ standardised / row_count)
    whitening = eigenvectors / np.sqrt(eigenvalues)
    design = np.column_stack([np.ones(row_count), standardised @ whitening])
    term_count = design.shape[1]
    if row_count <= term_count:
        raise OddsmithError(
            f"Standard errors need more rows than terms; got {row_count} rows and {term_count} terms.",
            "use more rows or fewer features.",
        )
    if is_classifier(model):
        family = sm.families.Binomial()
        glm = sm.GLM(sample.y, design, family, sample.offset, var_weights=sample.weight)
        fit = glm.fit(**covariance_options)
        distribution = stats.norm
    else:
        y = sample.y if sample.offset is None else sample.y - sample.offset
        fit = sm.WLS(y, design, sample.weight).fit(use_t=True, **covariance_options)
        distribution = stats.t(getattr(fit, "df_resid_inference", None) or fit.df_resid)

    # Map the covariance of the whitened coefficients back to the intercept and the features.
    slope_map = np.column_stack([np.zeros(len(scale)), whitening / scale[:, None]])
    term_map = np.vstack([np.eye(1, term_count) - path.feature_mean @ slope_map, slope_map])
    standard_error = np.sqrt(np.einsum("ij,jk,ik->i", term_map, fit.cov_params(), term_map))
    is_unidentified = (eigenvectors**2).sum(axis=1) < 1 - 1e-8
    standard_error[1:][is_unidentified] = np.nan
    intercept = path.centred_intercept[0] - path.feature_mean @ path.coef[0]
    estimate = np.append(intercept, path.coef[0])
    with np.errstate(divide="ignore", invalid="ignore"):
        t_statistic = estimate / standard_error
    margin = distribution.ppf(0.975) * standard_error
    columns = {
        "term": ["intercept", *model.get_feature_names()],
        "coefficient": estimate,
        "standard_error": standard_error,
        "t": t_statistic,
        "p": 2 * distribution.sf(np.abs(t_statistic)),
        "low": estimate - margin,
        "high": estimate + margin,
    }
    return pl.DataFrame(columns, nan_to_null=True)


def _build_covariance_options(
    errors: str, lags: int | None, groups: Any, has_weight: np.ndarray
) -> dict[str, Any]:
    if errors not in COVARIANCE_TYPES:
        raise make_unknown_name_error("type of standard errors", errors, COVARIANCE_TYPES)
    if (groups is not None) != (errors == "cluster") or (lags is not None and errors != "hac"):
        raise OddsmithError(
            f"errors={errors!r} cannot be combined with lags={lags} and "
            f"{'no groups' if groups is None else 'groups'}.",
            'pass groups exactly when errors="cluster", and lags only with errors="hac".',
        )
    options: dict[str, Any] = {}
    if errors == "hac":
        options["maxlags"] = int(4 * (has_weight.sum() / 100) ** (2 / 9)) if lags is None else lags
    if errors == "cluster":
        group_codes = np.unique(np.asarray(groups), return_inverse=True)[1]
        if group_codes.shape != has_weight.shape or np.ptp(group_codes[has_weight]) == 0:
            raise OddsmithError(
                "groups must have one value for each row, and at least two distinct values.",
                f"pass a column of {len(has_weight)} values, such as market_id.",
            )
        options["groups"] = group_codes[has_weight]
    return {"cov_type": COVARIANCE_TYPES[errors], "cov_kwds": options}
