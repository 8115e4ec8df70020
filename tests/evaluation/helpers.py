import numpy as np
from scipy import sparse


def build_label_matrix(labels, class_count=None):
    """Return a one-hot sparse matrix. A negative label gives an empty row."""
    labels = np.asarray(labels)
    return sparse.csr_array(labels[:, None] == np.arange(class_count or labels.max() + 1))
