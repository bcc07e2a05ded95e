"""Tests of support vector regression."""

import numpy as np
from sklearn.svm import SVR

from analytics.forecasting.temporal import svr
from analytics.numerics.torch_utils import to_array, to_tensor


def test_svr_with_all_rows_as_support_vectors_matches_libsvm(monkeypatch):
    monkeypatch.setattr(svr, "REWEIGHTING_ROUNDS", 50)  # run to convergence, like libsvm
    rng = np.random.default_rng(0)
    features = rng.uniform(-2, 2, (150, 2))
    targets = np.sin(2 * features[:, 0]) * features[:, 1] + rng.normal(0, 0.2, 150)
    targets[:5] += 10
    regressor = svr.fit_svr(
        to_tensor(features),
        to_tensor(targets),
        to_tensor(features),
        to_tensor(np.array([[2, 0.8, 0.1]])),
    )
    expected = SVR(C=2, gamma=0.8, epsilon=0.1).fit(features, targets).predict(features)
    assert np.abs(to_array(regressor(to_tensor(features)))[0] - expected).mean() < 0.02
