"""A word table made by counting, so that tokens used alike start alike."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

_MOST_COMPONENTS = 256
_POWER_ITERATIONS = 3


@torch.no_grad()
def fill_from_counts(table: Tensor, passages: NDArray[np.int64], topic_share: float = 0.0) -> int:
    """Overwrite the rows of tokens that occur in `passages` ([count, length]), and return the FLOPs that it took.

    A token's neighbours tell its part in a sentence, and the passages it occurs in tell its subject. The second get
    `topic_share` of the columns and of the variance.
    """
    size, width = table.shape
    counts = np.bincount(passages.ravel(), minlength=size)
    seen = np.flatnonzero(counts)
    passages = (np.cumsum(counts > 0) - 1)[passages]
    components = min(width, _MOST_COMPONENTS, len(seen))
    topics = min(round(topic_share * components), len(passages))

    vectors, flops = _principal_directions(_neighbour_matrix(passages, len(seen)), components - topics)
    if topics:
        topic_vectors, topic_flops = _principal_directions(_passage_matrix(passages, len(seen)), topics)
        vectors = torch.cat([vectors * (1 - topic_share) ** 0.5, topic_vectors * topic_share**0.5], 1)
        flops += topic_flops
    rotation = torch.nn.init.orthogonal_(torch.empty(components, width))
    table[torch.from_numpy(seen)] = vectors @ rotation * table.std() * width**0.5
    return flops + 2 * vectors.numel() * width


def _counts(rows: NDArray[np.int64], columns: NDArray[np.int64], shape: tuple[int, int]) -> sparse.coo_array:
    cells, counts = np.unique(rows * shape[1] + columns, return_counts=True)
    return sparse.coo_array((counts.astype(np.float32), np.divmod(cells, shape[1])), shape)


def _neighbour_matrix(passages: NDArray[np.int64], size: int) -> sparse.csr_array:
    """A token's row lists its right neighbours, then its left ones, as log(1 + observed / expected)."""
    pairs = _counts(passages[:, :-1].ravel(), passages[:, 1:].ravel(), (size, size))
    pairs.data = np.log1p(pairs.data * pairs.sum() / pairs.sum(1)[pairs.row] / pairs.sum(0)[pairs.col])
    return sparse.hstack([pairs, pairs.T], "csr")


def _passage_matrix(passages: NDArray[np.int64], size: int) -> sparse.csr_array:
    numbers = np.repeat(np.arange(len(passages)), passages.shape[1])
    cells = _counts(passages.ravel(), numbers, (size, len(passages)))
    cells.data = np.log1p(cells.data * len(passages) / cells.sum(1)[cells.row])
    return cells.tocsr()


def _principal_directions(matrix: sparse.csr_array, components: int) -> tuple[Tensor, int]:
    """Unit rows of the centred matrix's leading components, weighted by the roots of their singular values.

    A randomised SVD that centres as it multiplies, since the centred matrix would be dense.
    """
    rows, columns = matrix.shape
    transposed, mean = matrix.T.tocsr(), torch.from_numpy(matrix.mean(0)).float()
    sketch_width = min(2 * components, rows)  # the extra half makes it accurate on this flat spectrum

    def project(basis: Tensor) -> Tensor:
        return torch.from_numpy(transposed @ basis.numpy()) - mean[:, None] * basis.sum(0)

    basis = torch.randn(rows, sketch_width)
    for _ in range(_POWER_ITERATIONS):
        projected = project(basis)
        basis = torch.linalg.qr(torch.from_numpy(matrix @ projected.numpy()) - mean @ projected).Q.contiguous()
    projected = project(basis)
    squares, turns = torch.linalg.eigh((projected.T @ projected).double())
    vectors = basis @ (turns * squares.clamp(min=0) ** 0.25)[:, sketch_width - components :].float()
    sparse_products = (2 * _POWER_ITERATIONS + 1) * 2 * matrix.nnz * sketch_width
    dense_products = (4 * _POWER_ITERATIONS * rows + rows + 2 * columns) * sketch_width**2
    return torch.nn.functional.normalize(vectors, dim=1), sparse_products + dense_products
