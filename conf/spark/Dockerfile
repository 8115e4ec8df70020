# From the project's root: docker build -f conf/spark/Dockerfile --build-arg EXTRAS=s3 -t IMAGE .
# Build it on the kind of processor that the cluster has, as the kernels are compiled for that.
ARG BASE=apache/spark:4.3.0-scala2.13-java25-python3-ubuntu
FROM ${BASE}
ARG EXTRAS=s3
USER root

# The base image has an older Python. Its pyspark is kept, as Spark adds that to the path.
RUN python3 -m pip install --no-cache-dir uv \
    && UV_PYTHON_INSTALL_DIR=/opt/python uv venv --python 3.14 /opt/venv
ENV PATH=/opt/venv/bin:$PATH PYSPARK_PYTHON=/opt/venv/bin/python

COPY pyproject.toml README.md /opt/graphsep/
COPY graphsep_spark /opt/graphsep/graphsep_spark
COPY jobs /opt/graphsep/jobs
COPY conf/cluster.yaml /opt/graphsep/conf/
RUN uv pip install --no-cache --compile-bytecode --python /opt/venv \
        "/opt/graphsep[${EXTRAS}]" graphframes-py \
    && graphsep compile
USER 185
