import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import lincls_jax as lc
from lincls_jax.data.matrices import LazyMatrix
from lincls_jax.estimators import validation

rng = np.random.default_rng(0)
X = np.c_[rng.integers(4, size=(9000, 3)), np.arange(9000) % 1000 == 7]
y = (X[:, 0] - X[:, 1] + rng.logistic(size=9000) > 0) * 1


def in_blocks(X):
    return LazyMatrix(X.shape, lambda: (X[i : i + 2000] for i in range(0, len(X), 2000)))


@pytest.mark.parametrize(
    "estimator",
    [lc.LogisticRegression(), lc.GDA(), lc.MultinomialNB(), lc.CategoricalNB(), lc.NaiveBayes()],
    ids=str,
)
def test_a_mapped_file_gives_the_answer_in_memory_and_shows_progress(
    estimator, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(validation, "_WATCHED_CELLS", 8000)
    np.save(tmp_path / "X.npy", X)
    mapped, weight = np.load(tmp_path / "X.npy", mmap_mode="r"), np.arange(9000) // 2500
    expected = clone(estimator).fit(X, y, weight).predict_proba(X)
    assert_allclose(estimator.fit(mapped, y, weight).predict_proba(mapped), expected, atol=1e-9)
    printed = capsys.readouterr()
    assert "9,000 of 9,000 rows in pass 2" in printed.err
    assert not printed.out


def test_separation_by_five_rows_of_a_file_is_found():
    flagged = np.c_[X[:, :3], np.isin(np.arange(9000), np.flatnonzero(y)[::900][:5])]
    with pytest.warns(lc.SeparationWarning, match="column 'x3' .* 5 of 9,000 rows"):
        lc.LogisticRegression().fit(in_blocks(flagged), y)


def test_a_bad_cell_is_named_by_its_place_in_the_whole():
    spoilt = np.where(np.arange(X.size).reshape(X.shape) == 4 * 8001 + 2, np.nan, X)
    for estimator in lc.GDA(), lc.CategoricalNB():
        with pytest.raises(lc.InputError, match="NaN in column 'x2', at row 8001 "):
            estimator.fit(in_blocks(spoilt), y, np.arange(9000) % 2)


@pytest.mark.parametrize("estimator", [lc.LogisticRegression(), lc.GaussianNB()], ids=str)
def test_the_rows_are_never_all_in_memory(estimator):
    block = rng.normal(size=(20_000, 30))
    rows = LazyMatrix((10**6, 30), lambda: (block.copy() for _ in range(50)))
    labels = np.tile(block[:, 0] + rng.logistic(size=20_000) > 0, 50)
    tracemalloc.start()
    estimator.fit(rows, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * block.nbytes / 4
    expected = clone(estimator).fit(block, labels[:20_000])
    assert_allclose(estimator.predict_proba(block), expected.predict_proba(block), atol=1e-6)
