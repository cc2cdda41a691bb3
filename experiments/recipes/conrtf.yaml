# Our recipe for a few thousand tables: a size-N detector on Table Transformer's frozen ResNet-18.
model:
  class_path: tsrlab.lightning_modules.ConRTF
  init_args:
    backbone: resnet18
    init: microsoft/table-transformer-structure-recognition-v1.1-all
    freeze: backbone
    int8: true
    image_size: [448, 512]
    queries: 30
    line_queries: [48, 24]
    denoising: 40
    threshold: 0.4
    optimizer: soap
    lr: 1.2e-3
    weight_decay: 0.03
    warmup_steps: 150
    cooldown: 0.7
data:
  batch_size: 8
  group: false  # batch norm would learn from its batch-mates how many rows a table has
  splice: 0.3
trainer:
  max_steps: 3200
  val_check_interval: 800
