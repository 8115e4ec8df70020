# graphsep modules BIOGRID.tab3.txt --labels goa.gaf --obo go-basic.obo --out DIR --config conf/biology.yaml
biogrid_id: symbol
exclude_evidence: [ND, IEA]
min_term_size: 10
max_term_size: 300
