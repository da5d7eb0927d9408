"""The logistic regression behind the match score, and the BLAS limit that it runs under."""

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from citewell.gate.blas import limit_blas_threads
from citewell.gate.fitting import INTERCEPT_PENALTY, L2_PENALTY, TrainingExample, fit_logistic_regression


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_the_weights_minimise_the_penalised_log_loss(noise):
    rng = np.random.default_rng(0)
    features = rng.normal(3, [1, 10, 0.1], (400, 3))
    targets, sample_weights = features[:, 0] + noise * rng.normal(size=400) > 3.5, rng.choice([0.1, 1.0], 400)
    examples = [
        TrainingExample(features=row, is_correct=target, sample_weight=weight)
        for row, target, weight in zip(features, targets, sample_weights, strict=True)
    ]
    *weights, intercept = fit_logistic_regression(examples)

    mean, scale = features.mean(axis=0), features.std(axis=0)
    residuals = sample_weights * (1 / (1 + np.exp(-(features @ weights + intercept))) - targets)
    gradient = residuals @ ((features - mean) / scale) + L2_PENALTY * scale * weights
    assert gradient == pytest.approx(0, abs=1e-5)
    assert residuals.sum() + INTERCEPT_PENALTY * (intercept + mean @ weights) == pytest.approx(0, abs=1e-5)


def test_the_blas_limit_stays_in_effect():
    limit_blas_threads()
    assert all(pool["num_threads"] == 1 for pool in threadpool_info() if "numpy" in pool["filepath"])
