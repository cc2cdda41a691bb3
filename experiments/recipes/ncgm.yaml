# Our recipe: NCGM with the additions that docs/ncgm.md describes.
model:
  class_path: tsrlab.lightning_modules.NCGM
  init_args:
    heads: 4
    pair_widths: [64, 32]
    appearance: rulings
    relative_geometry: true
    layout: true
    separators: true
    phrases: true
    likeness: true
    pair_samples: 5
    hard_pairs: true
    vary_tables: true
    train_words: 80
    optimizer: soap
    lr: 2.0e-3
    weight_decay: 0.1
    cooldown: 0.7
data:
  batch_size: 16
  max_device_batch: 16
trainer:
  max_steps: 5000
  val_check_interval: 1250
  precision: 32-true  # the matrices are too small to gain from bfloat16
  gradient_clip_val: 1.0
