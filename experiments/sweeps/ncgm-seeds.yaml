# NCGM as the paper describes it, three times.
project: tsrlab
name: ncgm-seeds
program: tsrlab
command: ["${env}", "${interpreter}", -m, "${program}", fit, --config, ncgm-paper, "${args}"]
metric: {name: val/adjacency_f1, goal: maximize}
method: grid
parameters:
  seed_everything:
    values: [0, 1, 2]
