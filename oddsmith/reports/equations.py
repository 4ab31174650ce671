"""The LaTeX for the placeholder {{ equation(name) }}."""

from typing import Any

from oddsmith.results.findings import Findings

_KELLY_FRACTION = r"f = \frac{q - c}{1 - c}"
_R2_OS = (
    r"R^2_\text{OS} = 1 - \frac{\sum_{i,t} (y_{i,t} - \hat{y}_{i,t})^2}"
    r"{\sum_{i,t} (y_{i,t} - b_{i,t})^2}"
)
_ELASTIC_NET_PENALTY = r"\lambda \left( \rho \|\beta\|_1 + \frac{1 - \rho}{2} \|\beta\|_2^2 \right)"


def get_equations(findings: Findings) -> dict[str, str | None]:
    """Return the LaTeX of each equation by name, or None if it does not apply to `findings`."""
    model = findings.trial.model
    objective = _build_objective(get_forecaster_settings(findings))
    uses_kelly = findings.trial.strategy.get("sizing", {}).get("kind") == "kelly"
    return {
        "target": model.target.latex if model else None,
        "model": objective and rf"\min_{{\beta_0, \beta}} \; {objective}",
        "kelly": _KELLY_FRACTION if uses_kelly else None,
        "r2_os": _R2_OS if model else None,
    }


def get_forecaster_settings(findings: Findings) -> dict[str, Any]:
    """Return the stored settings that hold the keys "model" and "target", if the run has them."""
    return findings.trial.strategy.get("forecaster") or findings.trial.strategy


def _build_objective(settings: dict[str, Any]) -> str | None:
    """Return the objective function of the model in `settings`, or None for another model."""
    if "model" not in settings:
        return None
    # An outcome model uses the price as an offset, and so fits only the price's error.
    has_offset = settings.get("target", {}).get("kind") == "outcome"
    price_offset = "p_{i,t} - " if has_offset else ""
    logit_offset = r"\operatorname{logit} p_{i,t} + " if has_offset else ""
    squared_error = rf"\sum_{{i,t}} (y_{{i,t}} - {price_offset}\beta_0 - x_{{i,t}}^\top \beta)^2"
    log_loss = (
        rf"\sum_{{i,t}} \operatorname{{loss}} "
        rf"(y_{{i,t}}, {logit_offset}\beta_0 + x_{{i,t}}^\top \beta)"
    )
    objectives = {
        "ols": squared_error,
        "ridge": rf"{squared_error} + \lambda \|\beta\|_2^2",
        "lasso": rf"\frac{{1}}{{2n}} {squared_error} + \lambda \|\beta\|_1",
        "elastic_net": rf"\frac{{1}}{{2n}} {squared_error} + {_ELASTIC_NET_PENALTY}",
        "logistic": rf"\frac{{1}}{{n}} {log_loss} + {_ELASTIC_NET_PENALTY}",
    }
    return objectives.get(settings["model"].get("kind"))
