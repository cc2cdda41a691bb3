# The NCGM paper's ablation of the modalities. The full model comes first, as the baseline.
project: tsrlab
name: ncgm-modalities
program: tsrlab
command: ["${env}", "${interpreter}", -m, "${program}", fit, --config, ncgm-paper, "${args}"]
metric: {name: val/adjacency_f1, goal: maximize}
method: grid
parameters:
  model.modalities:
    values:
      - [geometry, appearance, content]
      - [geometry, appearance]
      - [geometry, content]
      - [appearance, content]
      - [geometry]
      - [appearance]
      - [content]
  seed_everything:
    values: [0, 1, 2]
