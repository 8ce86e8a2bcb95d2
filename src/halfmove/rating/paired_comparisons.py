"""Strengths from results: the Bradley-Terry model with Davidson's draws, at its posterior mode under a normal prior.

Win, draw and loss have the logits x, ln k and -x, where x is White's strength less Black's, plus White's edge.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.sparse.linalg import LinearOperator, cg

from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.stats.davidson import compute_probabilities

_MAX_NEWTON_STEPS = 30
_CONVERGENCE_TOLERANCE = 2e-3
_MAX_STEP_SIZE = 1.5
_MAX_CG_ITERATIONS = 40


class Prior(NamedTuple):
    """A normal prior on the strengths, White's advantage (`edge`) and the draw logit, all in logits."""

    means: FloatArray
    precision: sparse.csr_array
    edge: float
    edge_sd: float
    log_k: FloatArray | float  # for each game, if they differ
    log_k_sd: float  # of a shift that all games share


class Posterior(NamedTuple):
    """The posterior mode in logits, with the precision matrix of the strengths."""

    strengths: FloatArray
    precision: sparse.csr_array
    edge: float
    draw_shift: float


def build_difference_matrix(white: IntArray, black: IntArray, strength_count: int) -> sparse.csr_array:
    """Return the sparse matrix [game, `strength_count`] with 1 in the column `white` and -1 in the column `black`."""
    columns = np.column_stack([white, black]).ravel()
    signs = np.tile([1.0, -1.0], len(white))
    return sparse.csr_array((signs, columns, 2 * np.arange(len(white) + 1)), (len(white), strength_count))


def compute_result_probabilities(
    win_logit: FloatArray, log_k: FloatArray | float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the probabilities of White's win, a draw and Black's win for `win_logit` (ln x) and `log_k`."""
    return compute_probabilities(np.exp(win_logit), np.exp(log_k))


def fit_strengths(design: sparse.csr_array, outcomes: IntArray, prior: Prior) -> Posterior:
    """Find the posterior mode for `outcomes`, given the difference matrix `design` and `prior`, by Newton's method.

    Conjugate gradients solve each step, preconditioned by the tridiagonal part of the precision.
    """
    strengths = prior.means.astype(float)
    edge = prior.edge
    draw_shift = 0.0
    margins = 1.0 - outcomes
    draw_count = int((outcomes == 1).sum())
    design_transpose = design.T.tocsr()
    for _ in range(_MAX_NEWTON_STEPS):
        win, draw, loss = compute_result_probabilities(design @ strengths + edge, prior.log_k + draw_shift)
        residuals = margins - (win - loss)
        variance = win + loss - (win - loss) ** 2
        precision = prior.precision + design_transpose @ (design * variance[:, None]).tocsr()
        step = _solve_newton_step(precision, design_transpose @ residuals - prior.precision @ (strengths - prior.means))
        step = step.clip(-_MAX_STEP_SIZE, _MAX_STEP_SIZE)
        strengths = strengths + step

        win, draw, loss = compute_result_probabilities(design @ strengths + edge, prior.log_k + draw_shift)
        gradient = (margins - (win - loss)).sum() - (edge - prior.edge) / prior.edge_sd**2
        edge += gradient / (variance.sum() + prior.edge_sd**-2)
        gradient = draw_count - draw.sum() - draw_shift / prior.log_k_sd**2
        draw_shift += (shift_step := float(np.clip(gradient / (draw @ (1 - draw) + prior.log_k_sd**-2), -1, 1)))
        if max(np.sqrt(np.square(step).mean()), abs(shift_step)) < _CONVERGENCE_TOLERANCE:
            break
    return Posterior(strengths, precision, float(edge), draw_shift)


def compute_banded_cholesky(precision: sparse.csr_array) -> FloatArray:
    """Return the lower Cholesky factor of the tridiagonal part of `precision`, in banded form."""
    return np.asarray(cholesky_banded([precision.diagonal(), np.append(precision.diagonal(-1), 0)], lower=True))


def _solve_newton_step(precision: sparse.csr_array, gradient: FloatArray) -> FloatArray:
    """Approximately solve `precision` @ step = `gradient` by preconditioned conjugate gradients."""
    factor = (compute_banded_cholesky(precision), True)
    preconditioner = LinearOperator(
        precision.shape, lambda vector: cho_solve_banded(factor, vector, check_finite=False)
    )
    return np.asarray(cg(precision, gradient, rtol=0.02, maxiter=_MAX_CG_ITERATIONS, M=preconditioner)[0])
