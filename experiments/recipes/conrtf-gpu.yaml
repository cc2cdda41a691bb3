# `conrtf`, larger and longer, for a GPU: size T on Table Transformer's ResNet-18, which is trained too.
model:
  class_path: tsrlab.lightning_modules.ConRTF
  init_args:
    size: t
    init: microsoft/table-transformer-structure-recognition-v1.1-all
    freeze: stem
    image_size: [576, 576]
    queries: 40
    line_queries: [64, 24]
    threshold: 0.4
    optimizer: soap
    lr: 1.2e-3
    backbone_lr: 0.2
    weight_decay: 0.05
    warmup_steps: 200
    cooldown: 0.7
data:
  batch_size: 32
  max_device_batch: 32
  group: false  # batch norm would learn from its batch-mates how many rows a table has
  splice: 0.6
trainer:
  max_steps: 11000
  val_check_interval: 4000
