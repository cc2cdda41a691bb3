# The ConRTF paper's main comparison: D-FINE-X, which is ratio 1, against ConRTF-X.
project: tsrlab
name: conrtf-x
program: tsrlab
command: ["${env}", "${interpreter}", -m, "${program}", fit, --config, conrtf-x, "${args}"]
metric: {name: val/grits_con, goal: maximize}
method: grid
parameters:
  model.efl_ratio:
    values: [1, 3]
  seed_everything:
    values: [0, 1, 2]
