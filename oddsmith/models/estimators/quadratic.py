"""Solver of the penalised quadratic problem that least squares and logistic regression share."""

import warnings

import numpy as np

from oddsmith._core.errors import OddsmithError

# An eigenvalue below this fraction of the largest is treated as exact collinearity.
RANK_TOLERANCE = 1e-12
# Feature-sign search changes one sign per step, so with more features a warm start is too slow.
MAX_WARM_START_FEATURES = 40
# The total number of matrix elements in a batch of linear systems.
MAX_BATCH_ELEMENTS = 1_000_000


class FitError(OddsmithError):
    """The training rows do not determine a model. A walk-forward skips and reports such a refit."""


def decompose_gram(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nonzero eigenvalues of `gram` in descending order, and their eigenvectors."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    nonzero = np.flatnonzero(eigenvalues > RANK_TOLERANCE * eigenvalues.max(initial=0))[::-1]
    return eigenvalues[nonzero], eigenvectors[:, nonzero]


def solve_normal_equations(gram: np.ndarray, linear_term: np.ndarray) -> np.ndarray:
    """Solve gram · β = linear_term. Collinear columns split their coefficient evenly."""
    scale = np.sqrt(np.diag(gram).clip(0))
    scale[scale == 0] = 1
    eigenvalues, eigenvectors = decompose_gram(gram / np.outer(scale, scale))
    return eigenvectors @ (eigenvectors.T @ (linear_term / scale) / eigenvalues) / scale


def minimise_quadratic(
    gram: np.ndarray,
    linear_term: np.ndarray,
    alphas: np.ndarray,
    l1_ratio: float,
    initial_coef: np.ndarray | None = None,
) -> np.ndarray:
    """Minimise ½β'Gβ − m'β + α(ρ‖β‖₁ + ½(1 − ρ)‖β‖²) for each α.

    Args:
        gram: The matrix G.
        linear_term: The vector m.
        alphas: The penalties α, in descending order.
        l1_ratio: The fraction ρ.
        initial_coef: A warm start for each α, such as the solution of a similar problem.

    Returns:
        One row β for each α.
    """
    feature_count = len(linear_term)
    variances = np.diag(gram)[np.diag(gram) > 0]
    if l1_ratio == 0 and len(alphas) > 1 and len(variances) and np.ptp(np.log10(variances)) < 2:
        # The features have similar scales, so one decomposition is accurate for every α.
        eigenvalues, eigenvectors = decompose_gram(gram)
        return (linear_term @ eigenvectors / (eigenvalues + alphas[:, None])) @ eigenvectors.T
    if l1_ratio == 0 or not alphas.any():
        identity = np.eye(feature_count)
        return np.array(
            [solve_normal_equations(gram + alpha * identity, linear_term) for alpha in alphas]
        )

    if initial_coef is None or feature_count > MAX_WARM_START_FEATURES:
        initial_coef = _run_coordinate_descent(gram, linear_term, alphas, l1_ratio, initial_coef)
    batch_size = max(MAX_BATCH_ELEMENTS // feature_count**2, 1)
    batches = (slice(start, start + batch_size) for start in range(0, len(alphas), batch_size))
    return np.vstack(
        [
            _run_feature_sign_search(
                gram, linear_term, alphas[batch, None], l1_ratio, initial_coef[batch]
            )
            for batch in batches
        ]
    )


def _run_coordinate_descent(
    gram: np.ndarray,
    linear_term: np.ndarray,
    alphas: np.ndarray,
    l1_ratio: float,
    initial_coef: np.ndarray | None,
) -> np.ndarray:
    """Approximate the result of `minimise_quadratic` with scikit-learn's `enet_path`."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import enet_path

    # A square root of the Gram matrix is a small data set with the same solution as the full one.
    scale = np.sqrt(np.diag(gram).clip(0))
    nonzero_scale = np.where(scale > 0, scale, 1)
    eigenvalues, eigenvectors = decompose_gram(gram / np.outer(nonzero_scale, nonzero_scale))
    rank = len(eigenvalues)
    if not rank:
        return np.zeros((len(alphas), len(linear_term)))
    x = np.asfortranarray(np.sqrt(rank * eigenvalues)[:, None] * eigenvectors.T * scale)
    y = np.sqrt(rank / eigenvalues) * (eigenvectors.T @ (linear_term / nonzero_scale))
    with warnings.catch_warnings():
        # Feature-sign search checks the optimality of the result afterwards.
        warnings.simplefilter("ignore", ConvergenceWarning)
        _, coef_path, _ = enet_path(
            x,
            y,
            l1_ratio=l1_ratio,
            alphas=alphas,
            coef_init=None if initial_coef is None else initial_coef[0].copy(),
            precompute=False,
            check_input=False,
            tol=1e-9,
            max_iter=2_000,
        )
    return np.asarray(coef_path.T)


def _run_feature_sign_search(
    gram: np.ndarray,
    linear_term: np.ndarray,
    alphas: np.ndarray,
    l1_ratio: float,
    initial_coef: np.ndarray,
) -> np.ndarray:
    """Refine `initial_coef` to the exact solutions by feature-sign search (Lee et al., 2006).

    Coordinate descent converges slowly on nearly collinear features, which indicators often are.
    Each row is a separate problem, and the unconverged rows take each step in one batch.
    """
    solutions = initial_coef.copy()
    unconverged = np.arange(len(initial_coef))
    for _ in range(20 * len(linear_term) + 20):
        coef = solutions[unconverged]
        l1_penalty = alphas[unconverged] * l1_ratio
        l2_penalty = alphas[unconverged] * (1 - l1_ratio)
        scale = np.sqrt((np.diag(gram) + l2_penalty).clip(0))
        nonzero_scale = np.where(scale > 0, scale, 1)
        negative_gradient = linear_term - coef @ gram - l2_penalty * coef  # Of the smooth part.
        signs = np.sign(coef)
        term_size = (np.abs(linear_term) / nonzero_scale).max(axis=1)
        coef_size = (scale * np.abs(coef)).sum(axis=1)
        tolerance = 1e-10 * (term_size + coef_size)[:, None] * nonzero_scale

        # Once the nonzero coefficients are optimal, activate the zero that violates the KKT
        # conditions most.
        is_stationary = np.abs(negative_gradient - l1_penalty * signs) <= tolerance
        is_optimal_for_signs = (is_stationary | (coef == 0)).all(axis=1)
        excess_gradient = np.abs(negative_gradient) - l1_penalty - tolerance
        violation = np.where(coef == 0, excess_gradient / nonzero_scale, 0)
        violating_rows = np.flatnonzero(is_optimal_for_signs & (violation.max(axis=1) > 0))
        activated = violating_rows, violation[violating_rows].argmax(axis=1)
        signs[activated] = np.sign(negative_gradient[activated])

        needs_step = ~is_optimal_for_signs
        needs_step[violating_rows] = True
        if not needs_step.any():
            return solutions
        # With this damping, a singular system steps along its null space until a coefficient is 0.
        damping = l2_penalty + 1e-13 * nonzero_scale**2
        kkt_residual = negative_gradient - l1_penalty * signs
        unconverged = unconverged[needs_step]
        solutions[unconverged] = _take_active_set_step(
            gram,
            coef[needs_step],
            signs[needs_step] != 0,
            damping[needs_step],
            kkt_residual[needs_step],
        )
    raise FitError(
        "The L1 solver did not converge: some features are almost exactly collinear.",
        "remove near-duplicate features, increase alpha, or decrease l1_ratio.",
    )


def _take_active_set_step(
    gram: np.ndarray,
    coef: np.ndarray,
    is_active: np.ndarray,
    damping: np.ndarray,
    kkt_residual: np.ndarray,
) -> np.ndarray:
    """Take a Newton step in the active entries of each row of `coef`, up to the first zero crossing."""
    columns = np.flatnonzero(is_active.any(axis=0))
    mask = is_active[:, columns]
    diagonal = np.arange(len(columns))
    systems = gram[np.ix_(columns, columns)] * (mask[:, :, None] & mask[:, None, :])
    systems[:, diagonal, diagonal] += np.where(mask, damping[:, columns], 1)
    right_hand_sides = (kkt_residual[:, columns] * mask)[:, :, None]
    step = np.zeros_like(coef)
    step[:, columns] = np.linalg.solve(systems, right_hand_sides)[:, :, 0]
    zero_crossing = np.divide(-coef, step, out=np.full_like(step, np.inf), where=coef * step < 0)
    step_length = np.minimum(zero_crossing.min(axis=1, keepdims=True), 1)
    return np.where(zero_crossing <= step_length, 0, coef + step_length * step)
