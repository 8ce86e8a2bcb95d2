"""Maximum a posteriori fitting from per-game log likelihoods, in few passes over the games.

The outer product of the games' gradients approximates the Hessian (Berndt, Hall, Hall and Hausman).
"""

from collections.abc import Callable

import numpy as np

from halfmove.runtime.arrays import FloatArray
from halfmove.runtime.progress import iter_with_progress

_FINITE_DIFFERENCE_STEP = 1e-4
_MAX_STEP_SIZE = 1.0
_MAX_ITERATIONS = 6
_MAX_STEP_HALVINGS = 5
_CONVERGENCE_TOLERANCE = 2.0  # a gain in log likelihood too small to matter


def fit_bhhh(
    compute_log_likelihoods: Callable[[FloatArray], FloatArray], parameter_count: int, prior_standard_deviation: float
) -> tuple[FloatArray, FloatArray]:
    """Return the posterior mode of the parameters, and each game's influence on it, [game, parameter].

    Args:
        compute_log_likelihoods: Maps a parameter vector to each game's log likelihood.
        parameter_count: The length of the parameter vector.
        prior_standard_deviation: That of each parameter's normal prior, whose mean is 0.
    """
    precision = prior_standard_deviation**-2
    parameters = np.zeros(parameter_count)
    log_likelihoods = compute_log_likelihoods(parameters)
    for _ in iter_with_progress("Fitting", range(_MAX_ITERATIONS)):
        gradients = compute_finite_differences(compute_log_likelihoods, parameters, log_likelihoods)
        covariance = np.linalg.inv(gradients @ gradients.T + precision * np.eye(parameter_count))
        step = covariance @ (gradients.sum(axis=1) - precision * parameters)
        gain = 0.0
        step /= max(1.0, np.abs(step).max() / _MAX_STEP_SIZE)
        for _ in range(_MAX_STEP_HALVINGS):
            trial_parameters = parameters + step
            trial_log_likelihoods = compute_log_likelihoods(trial_parameters)
            gain = float(
                (trial_log_likelihoods - log_likelihoods).sum()
                - precision * (trial_parameters @ trial_parameters - parameters @ parameters) / 2
            )
            if gain > 0:
                parameters = trial_parameters
                log_likelihoods = trial_log_likelihoods
                break
            step /= 2
        if not gain > _CONVERGENCE_TOLERANCE:
            break
    # The gradients predate the last step, so their mean is not 0, and would pass for a correlation between games.
    return parameters, (gradients.T - gradients.sum(axis=1) / max(len(log_likelihoods), 1)) @ covariance


def compute_finite_differences(
    function: Callable[[FloatArray], FloatArray], point: FloatArray, value: FloatArray
) -> FloatArray:
    """Return the forward-difference Jacobian [parameter, ...] of `function` at `point`, where it equals `value`."""
    return np.array(
        [
            (function(point + perturbation) - value) / _FINITE_DIFFERENCE_STEP
            for perturbation in _FINITE_DIFFERENCE_STEP * np.eye(len(point))
        ]
    )
