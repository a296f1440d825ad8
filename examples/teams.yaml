# rayplex vcluster apply examples/teams.yaml --dry-run
primary:
  default_time_limit: 12h
virtual_clusters:
  ads:
    replica_sets: {a: 1}
    max_nodes: 3
    weight: 2
  research:
    divisible: true
    replica_sets: {b: 1}
    max_replica_sets: {a: 1, b: 2}
    preemption: true
    virtual_clusters:
      nightly:
        max_nodes: 1
