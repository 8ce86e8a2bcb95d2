import numpy as np
import pytest
from scipy import sparse
from scipy.special import log_softmax

from halfmove.models.networks import Classifier, run_forward_pass

LAYER_SIZES = (5, 4, 4, 3)
ROW_COUNT = 12
L2_PENALTY = 0.3
STEP_SIZE = 1e-6


@pytest.mark.parametrize("has_soft_targets", [False, True])
@pytest.mark.parametrize("has_sample_weights", [False, True])
@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
def test_train_epoch_gradients_match_central_differences(monkeypatch, has_soft_targets, has_sample_weights, to_matrix):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(ROW_COUNT, LAYER_SIZES[0]))
    labels = rng.integers(LAYER_SIZES[-1], size=ROW_COUNT)
    probabilities = rng.dirichlet(np.ones(3), ROW_COUNT) if has_soft_targets else np.eye(3)[labels]
    weights = rng.uniform(0.5, 2, ROW_COUNT) if has_sample_weights else np.ones(ROW_COUNT)
    classifier = Classifier(LAYER_SIZES, L2_PENALTY, learning_rate=0.01, seed=0)
    # Central differences need float64, and nonzero biases so that no unit is at the kink of the ReLU.
    classifier.layers = [
        (matrix.astype(float), rng.normal(0.2, 0.1, len(biases))) for matrix, biases in classifier.layers
    ]
    gradients = {}
    monkeypatch.setattr(
        classifier, "_apply_adam_step", lambda parameter, _, gradient: gradients.update({id(parameter): gradient})
    )

    def compute_loss():
        log_probabilities = log_softmax(run_forward_pass(inputs, classifier.layers), axis=1)
        penalty = L2_PENALTY / 2 * sum((matrix**2).sum() for matrix, _ in classifier.layers)
        return (penalty - weights @ (probabilities * log_probabilities).sum(axis=1)) / ROW_COUNT

    targets = probabilities if has_soft_targets else labels
    sample_weights = weights if has_sample_weights else None
    classifier.train_epoch(to_matrix(inputs), targets, rng.permutation(ROW_COUNT), ROW_COUNT, sample_weights)

    for parameter in (array for layer in classifier.layers for array in layer):
        expected = np.empty_like(parameter)
        for index, value in np.ndenumerate(parameter.copy()):
            parameter[index] = value + STEP_SIZE
            upper_loss = compute_loss()
            parameter[index] = value - STEP_SIZE
            expected[index] = (upper_loss - compute_loss()) / (2 * STEP_SIZE)
            parameter[index] = value
        assert np.abs(expected).max() > 1e-3
        np.testing.assert_allclose(gradients[id(parameter)], expected, atol=1e-7)
