from graphsep_spark.cli import main

main()
