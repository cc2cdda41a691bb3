# The NCGM paper's ablation of fusion and context. The full model comes first, as the baseline.
project: tsrlab
name: ncgm-fusion
program: tsrlab
command: ["${env}", "${interpreter}", -m, "${program}", fit, --config, ncgm-paper, "${args}"]
metric: {name: val/adjacency_f1, goal: maximize}
method: grid
parameters:
  model.fusion:
    values: [ccs, late, early]
  model.context:
    values: [ece, attention]
  seed_everything:
    values: [0, 1, 2]
