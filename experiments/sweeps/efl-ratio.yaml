# How much more a defining edge should weigh than an extent edge. 1 is plain D-FINE.
project: tsrlab
name: efl-ratio
program: tsrlab
command: ["${env}", "${interpreter}", -m, "${program}", fit, --config, conrtf, "${args}"]
metric: {name: val/grits_con, goal: maximize}
method: grid
parameters:
  model.efl_ratio:
    values: [1, 3, aspect]
  seed_everything:
    values: [0, 1, 2]
