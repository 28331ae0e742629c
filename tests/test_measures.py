import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from spamd.evaluation.measures import Rate, ranking_error


def test_ranking_error_agrees_with_scikit_learn_and_its_interval_covers():
    chance, covered = np.random.default_rng(0), 0
    for _ in range(200):
        ham, spam = chance.normal(0, 1, 300).round(1).tolist(), chance.normal(2, 1, 200).round(1).tolist()
        estimate = ranking_error(ham, spam)
        assert estimate.value == pytest.approx(100 * (1 - roc_auc_score([0] * 300 + [1] * 200, ham + spam)))
        covered += estimate.low < 7.865 < estimate.high  # the normal tail at the square root of 2
    assert 180 <= covered <= 198


def test_wilson_interval():
    assert Rate(10, 100).estimate == pytest.approx((10, 5.523, 17.437), abs=1e-3)
    assert Rate(0, 100).estimate == pytest.approx((0, 0, 3.699), abs=1e-3)
