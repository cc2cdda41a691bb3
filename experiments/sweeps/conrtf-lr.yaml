# ConRTF's learning rate and its warm-up.
project: tsrlab
name: conrtf-lr
program: tsrlab
command: ["${env}", "${interpreter}", -m, "${program}", fit, --config, conrtf, "${args}"]
metric: {name: val/grits_con, goal: maximize}
method: random
run_cap: 12
parameters:
  model.lr: {distribution: log_uniform_values, min: 1.0e-4, max: 3.0e-3}
  model.warmup_steps:
    values: [100, 200, 400]
