"""A SciPy CSR array's rows. Products cost their non-zeros; anything else sees dense blocks."""

from functools import cache, partial
from typing import Any, Self

from scipy import sparse

from lincls_jax.data.matrices import without_offsets
from lincls_jax.rows.block import Rows, fitting_rows
from lincls_jax.rows.sources.dense import BLOCK_CELLS, Dense
from lincls_jax.rows.sources.source import Job, Source
from lincls_jax.rows.standardize import Basis, Standardized

BLOCK_NON_ZEROS = 2**18  # The fewest that are worth a thread.


class Sparse(Dense):
    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        self._cells = rows.X  # With a basis, less the offsets that it has taken up.
        self._centred = cache(partial(without_offsets, rows.X))

    def in_basis(self, basis: Basis | None) -> Self:
        other = Source.in_basis(self, basis)
        if basis is not None:
            other._cells, origin = self._centred()
            other.basis = basis._replace(center=basis.center - origin)
            other._mild = other.basis.is_mild
        return other

    def _multiplies(self, job: Job) -> bool:
        return getattr(job.f, "products", False) and self._mild

    def _block_rows(self, job: Job) -> int:
        (n, p), stored = self.rows.X.shape, max(self.rows.X.nnz, 1)
        if not self._multiplies(job):
            return super()._block_rows(job)
        if job.long and 16 * stored >= n * p:  # `gram` makes such blocks dense.
            return super()._block_rows(job)
        # Each block costs a few passes over the columns too, so it must be long beside them.
        usual = n * max(BLOCK_NON_ZEROS, 25 * p) // stored + 1
        return fitting_rows(usual, job.long, job.width, 4 * BLOCK_CELLS)

    def _matrix(self, job: Job, place: slice) -> Any:
        part = _view(sparse.csr_array, self._cells, place)
        if not self._multiplies(job):
            cells = part.toarray().astype(float, copy=False)
            return cells if self.basis is None else self.basis(cells)
        if self.basis is None:
            return part
        return Standardized(part, self.basis, _view(sparse.csc_array, self._cells, place))


def _view(kind: Any, X: Any, place: slice) -> Any:
    """Some rows as a CSR array, or their transpose as a CSC one. SciPy's own slices are copies."""
    shape = place.stop - place.start, X.shape[1]
    part, starts = kind(shape[:: 1 if kind is sparse.csr_array else -1]), X.indptr[place.start :]
    stored = slice(starts[0], starts[shape[0]])
    part.data, part.indices = X.data[stored], X.indices[stored]
    part.indptr = starts[: shape[0] + 1] - starts[0]
    return part
