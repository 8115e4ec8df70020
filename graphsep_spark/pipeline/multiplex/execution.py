"""The stages of `graphsep multiplex`."""

from graphsep_spark.analyses.multiplex.diffusion import write_diffusion
from graphsep_spark.analyses.multiplex.embedding import write_spectral_embedding
from graphsep_spark.analyses.multiplex.settings import MultiplexSettings
from graphsep_spark.analyses.multiplex.stacking import build_multiplex
from graphsep_spark.analyses.multiplex.sweep import build_couplings, write_sweep
from graphsep_spark.graph.keyed_edges import read_keyed_edges
from graphsep_spark.pipeline.multiplex import MultiplexArguments
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import open_run
from graphsep_spark.settings.reading import FileSettings, TextSettings


def multiplex(args: MultiplexArguments) -> Result:
    """Write the diffusion, coupling sweep and spectral embedding, and return the result."""
    with open_run(args) as run:
        resources = run.resources
        output = run.output
        settings = args.select_settings(MultiplexSettings)
        couplings = build_couplings(settings)
        layer_edges = read_keyed_edges(
            resources, args.edges, "layer", args.select_settings(FileSettings)
        )
        run.set_network(layer_edges.network)
        layers, duplicate_records = build_multiplex(layer_edges, settings, resources.thread_count)
        run.add_records(duplicate_records)
        run.add_records(
            write_diffusion(resources, output, layers, settings, args.select_settings(TextSettings))
        )
        run.add_records(write_sweep(resources, output, layers, couplings, args.dx, args.seed))
        write_spectral_embedding(resources, output, layers, args.dx, args.spectral_dim, args.seed)
    return run.result
