# graphsep run EDGES --labels FILE --out DIR --config conf/laptop.yaml
# Any flag is a key here. A flag on the command line overrides this file.
engine: local
memory: 4GB
dim: 64
export: [csv]
