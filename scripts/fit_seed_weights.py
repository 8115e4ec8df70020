"""Fit the default weights of `graphsep prioritize` on public gene sets.

    python scripts/fit_seed_weights.py DATA_DIRECTORY

The training sets are Gene Ontology processes and Reactome pathways on BioGRID networks. The terms
of yeast-processes are excluded in yeast and no disease is used, so both benchmarks are held out.
"""

import json
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.evaluation.labels import load_labels
from graphsep_spark.graph.loading import read_network
from graphsep_spark.prediction.seeds import model
from graphsep_spark.prediction.seeds.features import FEATURE_GROUPS, FEATURE_NAMES
from graphsep_spark.prediction.seeds.prioritizer import Prioritizer
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.embedding import EmbeddingSettings
from graphsep_spark.settings.reading import FileSettings, ReadingSettings
from graphsep_spark.settings.runtime import RuntimeSettings

TRAINING_FILES = {
    "biogrid-human": ("labels", "labels-reactome"),
    "biogrid-pombe": ("labels",),
    "biogrid-yeast": ("labels",),
}
READING_SETTINGS = ReadingSettings(min_term_size=5, max_term_size=300)


def collect_rows(resources: Resources, data_directory: Path) -> model.TrainingRows:
    """Return the training rows of a sample of the folds of each of TRAINING_FILES."""
    held_out = pd.read_csv(data_directory / "yeast-processes/labels.tsv.gz", sep="\t", header=None)
    sampling_weights = np.array([group != "degree" for group in FEATURE_GROUPS.values()], float)
    parts = []
    for name, label_files in TRAINING_FILES.items():
        graph = read_network(
            resources, data_directory / name / "edges.tsv.gz", FileSettings()
        ).graph
        prioritizer = Prioritizer.from_layers(
            Embedder(resources, graph, EmbeddingSettings(), 0), {}
        )
        for label_file in label_files:
            path = data_directory / name / f"{label_file}.tsv.gz"
            labels = load_labels(resources, path, graph.ids, READING_SETTINGS).labels
            is_kept = ~pd.Index(labels.classes).isin(held_out[1] if "yeast" in name else [])
            sets = sparse.csr_array(labels.label_matrix.T, dtype=np.float32)[is_kept]
            queries = model.Queries.from_sets(sets, 0)
            parts.append(prioritizer.sample_rows(queries, sampling_weights))
    return model.TrainingRows.from_parts(parts)


def main() -> None:
    with ExitStack() as cleanup:
        rows = collect_rows(Resources(RuntimeSettings(), cleanup), Path(sys.argv[1]))
    weights = rows.fit_weights(rows.features[:, 0], 1.0, np.zeros(len(FEATURE_NAMES)), -np.inf)
    text = json.dumps(dict(zip(FEATURE_NAMES, weights.round(3).tolist(), strict=True)), indent=2)
    Path(model.__file__).with_name(model.DEFAULT_WEIGHTS_FILE).write_text(f"{text}\n")


if __name__ == "__main__":
    main()
