"""Proximal Newton solver for penalised logistic regression, batched over penalties."""

from dataclasses import dataclass

import numpy as np

from oddsmith.models.estimators.base import Candidate
from oddsmith.models.estimators.quadratic import FitError, decompose_gram, minimise_quadratic

# The intermediate arrays of a chunk of this many rows fit in the CPU cache.
CHUNK_ROWS = 4_096
MAX_ITERATIONS = 200


@dataclass(frozen=True)
class LogLoss:
    """The weighted mean log loss of the log-odds design · coef + offset.

    The last column of `design` is 1, for the intercept. `weight` sums to 1.
    """

    design: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    offset: np.ndarray

    def with_class_weights(self, negative_weight: float, positive_weight: float) -> LogLoss:
        """Reweight the two classes, and add the resulting shift in log-odds to the offset."""
        if negative_weight == positive_weight:
            return self
        class_factor = negative_weight * (1 - self.y) + positive_weight * self.y
        weight = self.weight * class_factor
        offset = self.offset + np.log(positive_weight / negative_weight)
        y = positive_weight * self.y / class_factor
        return LogLoss(self.design, y, weight / weight.sum(), offset)

    def compute_loss_and_gradient(self, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the loss and its gradient at each row of `coefs`."""
        loss = np.zeros(len(coefs))
        gradient = np.zeros_like(coefs)
        for rows in self._get_chunks():
            design = self.design[rows]
            y = self.y[rows]
            weight = self.weight[rows]
            log_odds = coefs @ design.T + self.offset[rows]
            softplus = compute_softplus(log_odds)
            loss += softplus @ weight - log_odds @ (weight * y)
            # Compute weight · (probability − y) in place, to avoid temporary arrays.
            log_odds -= softplus
            residual = np.exp(log_odds, out=log_odds)
            residual -= y
            residual *= weight
            gradient += residual @ design
        return loss, gradient

    def compute_hessian(self, coef: np.ndarray) -> np.ndarray:
        hessian = np.zeros((len(coef), len(coef)))
        for rows in self._get_chunks():
            smaller_odds = np.exp(-np.abs(self.design[rows] @ coef + self.offset[rows]))
            sqrt_weight = np.sqrt(self.weight[rows] * smaller_odds) / (1 + smaller_odds)
            weighted_design = self.design[rows] * sqrt_weight[:, None]
            hessian += weighted_design.T @ weighted_design
        return hessian

    def has_separation(self, coef: np.ndarray, column_std: np.ndarray) -> bool:
        """Return whether the loss at `coef` has no curvature in a direction in which the data varies."""
        scale = np.where(column_std > 0, column_std, 1)
        scale_matrix = np.outer(scale, scale)
        gram = self.design.T @ (self.design * self.weight[:, None])
        eigenvalues, eigenvectors = decompose_gram(gram / scale_matrix)
        whitening = eigenvectors / np.sqrt(eigenvalues)
        curvature = whitening.T @ (self.compute_hessian(coef) / scale_matrix) @ whitening
        return bool(np.linalg.eigvalsh(curvature)[0] < 1e-11)

    def _get_chunks(self) -> list[slice]:
        return [slice(start, start + CHUNK_ROWS) for start in range(0, len(self.y), CHUNK_ROWS)]


def compute_softplus(log_odds: np.ndarray) -> np.ndarray:
    """Compute ln(1 + exp(log_odds)), several times faster than `np.logaddexp`."""
    result: np.ndarray = np.abs(log_odds)
    np.negative(result, out=result)
    np.exp(result, out=result)
    result += 1
    np.log(result, out=result)
    result += np.maximum(log_odds, 0)
    return result


def fit_logistic(
    objective: LogLoss,
    candidates: list[Candidate],
    initial_coef: np.ndarray,
    *,
    penalty_scale: np.ndarray,
    column_std: np.ndarray,
    penalise_intercept: bool,
    approximate: bool,
) -> np.ndarray:
    """Minimise the penalised log loss. One pass over the data serves all unconverged candidates.

    Args:
        objective: The unpenalised loss.
        candidates: The `alpha` and `l1_ratio` of each fit.
        initial_coef: The starting point, with a row for each candidate.
        penalty_scale: The penalty applies to coef · penalty_scale.
        column_std: The standard deviation of each column, in which step sizes are measured.
        penalise_intercept: Include the last coefficient in the penalty.
        approximate: Use a loose tolerance, and share one Hessian among the candidates for as long
            as their steps shrink quickly.

    Returns:
        One row of coefficients for each candidate.
    """
    candidate_count = len(candidates)
    alphas = np.array([candidate["alpha"] for candidate in candidates])
    l1_ratios = np.array([candidate["l1_ratio"] for candidate in candidates])
    penalised_columns = slice(None, None if penalise_intercept else -1)
    tolerance = 1e-2 if approximate else 1e-6
    coefs = initial_coef.copy()
    accepted_coefs = initial_coef.copy()
    best_losses = np.full(candidate_count, np.inf)
    previous_step_sizes = np.full(candidate_count, np.inf)
    hessians = [objective.compute_hessian(coefs[candidate_count // 2])] * candidate_count
    needs_exact_hessian = np.full(candidate_count, not approximate and candidate_count > 1)
    unconverged = list(range(candidate_count))
    for _ in range(MAX_ITERATIONS):
        losses, gradients = objective.compute_loss_and_gradient(coefs[unconverged])
        for index, loss, gradient in zip(list(unconverged), losses, gradients, strict=True):
            alpha = alphas[index]
            l1_ratio = l1_ratios[index]
            scaled_coef = coefs[index] * penalty_scale
            beta = scaled_coef[penalised_columns]
            loss += alpha * (l1_ratio * np.abs(beta).sum() + (1 - l1_ratio) / 2 * beta @ beta)
            if loss > best_losses[index] + 1e-12:  # Backtrack: halve the last step.
                coefs[index] = (coefs[index] + accepted_coefs[index]) / 2
                needs_exact_hessian[index] = True
                continue
            best_losses[index] = loss
            accepted_coefs[index] = coefs[index]
            if needs_exact_hessian[index]:
                hessians[index] = objective.compute_hessian(coefs[index])
            next_scaled_coef = _take_newton_step(
                hessians[index] / np.outer(penalty_scale, penalty_scale),
                gradient / penalty_scale,
                scaled_coef,
                alpha,
                l1_ratio,
                penalise_intercept,
            )
            coefs[index] = next_scaled_coef / penalty_scale
            step_size = np.abs((coefs[index] - accepted_coefs[index]) * column_std).max()
            if step_size < tolerance:
                unconverged.remove(index)
            is_converging_slowly = step_size > previous_step_sizes[index] / 3
            needs_exact_hessian[index] |= not approximate or is_converging_slowly
            previous_step_sizes[index] = step_size
        if not unconverged:
            if not any(objective.has_separation(coef, column_std) for coef in coefs[alphas == 0]):
                return coefs
            break
    raise FitError(
        "Logistic regression did not converge. The features may separate the classes perfectly.",
        "increase alpha, or remove the feature that leaks the label.",
    )


def _take_newton_step(
    hessian: np.ndarray,
    gradient: np.ndarray,
    coef: np.ndarray,
    alpha: float,
    l1_ratio: float,
    penalise_intercept: bool,
) -> np.ndarray:
    """Minimise the penalty plus the quadratic approximation of the loss at `coef`."""
    linear_term = hessian @ coef - gradient
    alphas = np.array([alpha])
    if penalise_intercept:
        return minimise_quadratic(hessian, linear_term, alphas, l1_ratio, coef[None])[0]
    # Eliminate the unpenalised intercept, which centres the other columns.
    intercept_curvature = max(hessian[-1, -1], 1e-300)
    column_means = hessian[-1, :-1] / intercept_curvature
    gram = hessian[:-1, :-1] - np.outer(column_means, hessian[-1, :-1])
    centred_term = linear_term[:-1] - column_means * linear_term[-1]
    slopes = minimise_quadratic(gram, centred_term, alphas, l1_ratio, coef[None, :-1])[0]
    return np.append(slopes, linear_term[-1] / intercept_curvature - column_means @ slopes)
