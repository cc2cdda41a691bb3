# NCGM as the paper describes it. docs/ncgm.md lists what the paper leaves open, and our choices there.
model:
  class_path: tsrlab.lightning_modules.NCGM
data:
  batch_size: 4
trainer:
  max_steps: 3600
  val_check_interval: 1200
  gradient_clip_val: 1.0
