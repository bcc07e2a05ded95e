"""Tests of the array representation of boosted trees."""

import numpy as np

from analytics.detection import tree_ensemble


def test_ensemble_scores_match_lightgbm():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(2000, 8)).round(2).astype(np.float32)
    target = (table[:, 0] > 0).astype(int) + (table[:, 1] * table[:, 2] > 0.3)
    options = {"objective": "multiclass", "num_class": 3}
    ensemble = tree_ensemble.TreeEnsemble.fit(table, target, None, 15, **options)

    import lightgbm  # after `fit` has loaded the OpenMP library that it needs

    booster = lightgbm.train(
        tree_ensemble._LIGHTGBM_OPTIONS | options, lightgbm.Dataset(table, target), 15
    )
    np.testing.assert_allclose(
        ensemble.predict_scores(table), booster.predict(table, raw_score=True), atol=1e-5
    )
