#!/usr/bin/env bash
# Pack the project and its libraries for `spark-submit --archives`, with the kernels compiled.
#   pack.sh [ARCHIVE [EXTRAS]], where EXTRAS are some of s3,gcs,azure
# Run it with the executors' Python version (PYTHON, default python3) and processor type.
set -euo pipefail
project="$(cd "$(dirname "$0")/../.." && pwd)"
archive="${1:-graphsep-env.tar.gz}"
# Resolved once, as a version manager may select another Python in another directory.
python="$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')"
site="$(mktemp -d)"
trap 'rm -rf "$site"' EXIT

# pyspark is left out, so that the cluster's own copy is the one that loads.
"$python" -m pip install --quiet --target "$site" "$project${2:+[$2]}" graphframes-py
(cd "$site" && "$python" -m graphsep_spark compile)
tar -C "$site" -c . | gzip -1 > "$archive"
echo "$archive"
