# Our recipe: NCGM with the additions that docs/ncgm.md describes.
model:
  class_path: tsrlab.lightning_modules.NCGM
  init_args:
    heads: 4
    pair_widths: [48, 32]
    appearance: rulings
    relative_geometry: true
    layout: true
    separators: true
    feedback: true
    pair_samples: 5
    hard_pairs: true
    vary_tables: true
    train_words: 160
    lr: 2.0e-3
    weight_decay: 0.05
data:
  batch_size: 8
trainer:
  max_steps: 12000
  val_check_interval: 2000
  gradient_clip_val: 1.0
