"""Lookup and serialization of estimators by `kind`, for `--set model=ridge` and saved runs."""

from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, PlainSerializer

from oddsmith._core.errors import OddsmithError, make_unknown_name_error


def get_estimator_classes() -> dict[str, Any]:
    """Return the built-in estimator classes by `kind`."""
    # Imported here, because these modules import scikit-learn, which is slow.
    from oddsmith.models.estimators.linear import ElasticNet, Lasso, Ridge
    from oddsmith.models.estimators.logistic import Logistic
    from oddsmith.models.estimators.subset_selection import (
        OLS,
        PCR,
        BestSubset,
        PostLasso,
        Stepwise,
    )

    classes = OLS, Ridge, Lasso, ElasticNet, PostLasso, BestSubset, Stepwise, PCR, Logistic
    return {estimator_class.kind: estimator_class for estimator_class in classes}


def resolve_estimator(model: Any) -> Any:
    """Return a validated, unfitted clone of `model`, which is an estimator or a built-in `kind`."""
    from sklearn.base import clone

    if isinstance(model, str):
        classes = get_estimator_classes()
        if model not in classes:
            raise make_unknown_name_error("model", model, classes)
        model = classes[model]()
    can_predict = hasattr(model, "predict") or hasattr(model, "predict_proba")
    if isinstance(model, type) or not (hasattr(model, "fit") and can_predict):
        raise OddsmithError(
            f"{model!r} is not an estimator.",
            "pass an instance with fit and predict, such as Ridge() or a scikit-learn pipeline.",
        )
    if _is_built_in(model):
        model.validate_params()
        if model.cv in ("validation_set", "leave_one_out") or isinstance(model.cv, int):
            raise OddsmithError(
                f"cv={model.cv!r} assumes independent rows, but the labels of adjacent bars overlap.",
                'use cv="forward" or cv="purged".',
            )
    return clone(model, safe=False)


def get_estimator_kind(model: Any) -> str:
    """Return the `kind` of a built-in `model`, or the class name of any other."""
    return model.kind if _is_built_in(model) else type(model).__name__


def _is_built_in(model: Any) -> bool:
    return isinstance(model, tuple(get_estimator_classes().values()))


def _to_json_value(value: Any) -> Any:
    if isinstance(value, list | tuple | np.ndarray):
        return [_to_json_value(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    is_finite_float = isinstance(value, float) and np.isfinite(value)
    return value if is_finite_float or isinstance(value, str | int | None) else repr(value)


def _serialize_estimator(model: Any) -> dict[str, Any]:
    params = model.get_params(deep=False) if hasattr(model, "get_params") else {}
    return {
        "kind": get_estimator_kind(model),
        **{name: _to_json_value(value) for name, value in params.items()},
    }


# The type of a settings field that takes an estimator or a built-in `kind`.
Estimator = Annotated[
    Any, BeforeValidator(resolve_estimator), PlainSerializer(_serialize_estimator)
]
