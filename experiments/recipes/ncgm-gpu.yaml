# `ncgm`, larger and longer, for a GPU.
model:
  class_path: tsrlab.lightning_modules.NCGM
  init_args:
    width: 96
    heads: 4
    blocks: 4
    pair_widths: [96, 48]
    appearance: rulings
    relative_geometry: true
    layout: true
    separators: true
    phrases: true
    likeness: true
    dropout: 0.1
    pair_samples: 8
    hard_pairs: true
    vary_tables: true
    train_words: 110
    optimizer: soap
    lr: 1.5e-3
    weight_decay: 0.1
    cooldown: 0.7
data:
  batch_size: 32
  max_device_batch: 32
trainer:
  max_steps: 24000
  val_check_interval: 8000
  precision: 32-true  # the matrices are too small to gain from bfloat16
  gradient_clip_val: 1.0
