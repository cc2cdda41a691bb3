# The weights of NCGM's two losses, and the partners drawn per word.
project: tsrlab
name: ncgm-loss
program: tsrlab
command: ["${env}", "${interpreter}", -m, "${program}", fit, --config, ncgm-paper, "${args}"]
metric: {name: val/adjacency_f1, goal: maximize}
method: grid
parameters:
  model.class_weight:
    values: [1.0, 3.0]
  model.contrast_weight:
    values: [1.0, 0.3, 0.0]
  model.pair_samples:
    values: [10, 5, 20]
