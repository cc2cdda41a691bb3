# NCGM's learning rate and weight decay.
project: tsrlab
name: ncgm-lr
program: tsrlab
command: ["${env}", "${interpreter}", -m, "${program}", fit, --config, ncgm, "${args}"]
metric: {name: val/grits_con, goal: maximize}
method: random
run_cap: 12
parameters:
  model.lr: {distribution: log_uniform_values, min: 3.0e-4, max: 6.0e-3}
  model.weight_decay: {distribution: log_uniform_values, min: 1.0e-3, max: 0.2}
