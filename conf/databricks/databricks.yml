# From this directory: databricks bundle deploy --var catalog=CATALOG --var schema=SCHEMA
bundle:
  name: graphsep

variables:
  catalog:
    description: A catalog of Unity Catalog
  schema:
    description: Its schema that holds the tables `edges` and `labels`, and gets `graphsep_*`
  volume:
    description: A volume of that schema, for the wheel and the run folder
    default: graphsep
  node_type:
    description: An instance type with 4 cores and at least 30 GiB
    default: i3.xlarge

workspace:
  artifact_path: /Volumes/${var.catalog}/${var.schema}/${var.volume}/bundle

artifacts:
  graphsep:
    type: whl
    path: .
    build: python3 -m pip wheel ../.. --no-deps --wheel-dir dist
    files:
      - source: dist/*.whl

resources:
  jobs:
    graphsep:
      name: graphsep
      max_concurrent_runs: 1
      schedule:
        quartz_cron_expression: 0 30 2 * * ?
        timezone_id: UTC
      job_clusters:
        - job_cluster_key: main
          new_cluster:
            spark_version: 18.x-cpu-ml-scala2.13
            node_type_id: ${var.node_type}
            num_workers: 4
            spark_conf: # small heaps, because the work is done in Python
              spark.driver.memory: 6g
              spark.executor.memory: 6g
            data_security_mode: SINGLE_USER # so that Dask's workers can reach the driver
      tasks:
        - task_key: run
          job_cluster_key: main
          max_retries: 1 # a second try resumes from the finished stages
          libraries:
            - whl: dist/*.whl
          python_wheel_task:
            package_name: graphsep_spark
            entry_point: graphsep
            parameters:
              - run
              - "`${var.catalog}`.`${var.schema}`.edges"
              - "--labels=`${var.catalog}`.`${var.schema}`.labels"
              - --out=/Volumes/${var.catalog}/${var.schema}/${var.volume}/run
              - "--table-prefix=`${var.catalog}`.`${var.schema}`.graphsep"
              - --engine=spark
              - --dask=spark
              - --memory=64GB # Python on the whole cluster
              - --driver-memory=16GB
              - --task-memory=1GB # per core, allow twice this for Spark and twice for Dask
              - --partitions=16
              - --log-format=json

targets:
  default:
    default: true
