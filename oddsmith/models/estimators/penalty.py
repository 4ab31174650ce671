"""Conversion of a penalty between the scikit-learn, textbook and glmnet scales."""

from typing import Literal, NamedTuple

from oddsmith._core.errors import OddsmithError, make_unknown_name_error

Scale = Literal["textbook", "sklearn", "glmnet"]
DEFAULT_L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "elastic_net": 0.5, "logistic": 0.0}


class Penalty(NamedTuple):
    """A regularisation penalty and the scale that it is expressed on.

    Attributes:
        value: The strength of the penalty, which glmnet calls lambda.
        l1_ratio: The fraction of the penalty that is L1, which glmnet calls alpha.
        scale: "sklearn", "textbook" or "glmnet".

    Examples:
        >>> from oddsmith.models import convert_penalty
        >>> convert_penalty(0.1, "lasso", n=200, to="glmnet").value
        0.1
    """

    value: float
    l1_ratio: float
    scale: Scale


def convert_penalty(
    value: float,
    model: str,
    *,
    n: float,
    source: Scale = "sklearn",
    to: Scale = "textbook",
    l1_ratio: float | None = None,
    y_deviation: float | None = None,
) -> Penalty:
    """Convert a penalty to the value that gives the same fit on another scale.

    The "textbook" objective is RSS (or −log-likelihood) + λ(ρ‖β‖₁ + (1 − ρ)‖β‖²). The `alpha` of
    oddsmith's estimators is on the "sklearn" scale.

    Args:
        value: The penalty to convert.
        model: "ridge", "lasso", "elastic_net" or "logistic".
        n: The number of training rows.
        source: The scale of `value`: "sklearn", "textbook" or "glmnet".
        to: The scale to convert to.
        l1_ratio: ρ on the source scale. None uses the model's default.
        y_deviation: The standard deviation of y (divisor n). glmnet divides y by it, which changes
            the L2 penalty of a least-squares model.

    Returns:
        The penalty on the scale `to`. Its `l1_ratio` can differ from the one passed in.

    Examples:
        >>> convert_penalty(20, "lasso", n=263)
        Penalty(value=10520.0, l1_ratio=1.0, scale='textbook')
    """
    if model not in DEFAULT_L1_RATIOS:
        raise make_unknown_name_error("model", model, DEFAULT_L1_RATIOS)
    if l1_ratio is None or model in ("ridge", "lasso"):
        l1_ratio = DEFAULT_L1_RATIOS[model]
    if not (value >= 0 and n > 0 and 0 <= l1_ratio <= 1):
        raise OddsmithError(
            f"Cannot convert a penalty with value={value}, n={n} and l1_ratio={l1_ratio}.",
            "value must be 0 or more, n above 0, and l1_ratio from 0 to 1.",
        )
    is_logistic = model == "logistic"
    if not is_logistic and l1_ratio < 1 and "glmnet" in (source, to) and not y_deviation:
        raise OddsmithError(
            "glmnet's L2 penalty depends on the standard deviation of y; got "
            f"y_deviation={y_deviation}.",
            "pass y_deviation=numpy.std(y).",
        )
    # The L1 and L2 weights of each scale, as multiples of those of `ElasticNet`.
    multipliers = {
        "textbook": (n, n / 2) if is_logistic else (2 * n, n),
        "sklearn": (1, n if model == "ridge" else 1),
        "glmnet": (1, 1 if is_logistic else y_deviation or 1),
    }
    for scale in (source, to):
        if scale not in multipliers:
            raise make_unknown_name_error("scale", scale, multipliers)
    l1_weight = l1_ratio * multipliers[to][0] / multipliers[source][0]
    l2_weight = (1 - l1_ratio) * multipliers[to][1] / multipliers[source][1]
    total_weight = l1_weight + l2_weight
    return Penalty(float(value * total_weight), float(l1_weight / total_weight), to)
