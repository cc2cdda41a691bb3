# Our recipe for a few thousand tables: a size-N detector on Table Transformer's frozen ResNet-18.
model:
  class_path: tsrlab.lightning_modules.ConRTF
  init_args:
    backbone: resnet18
    init: microsoft/table-transformer-structure-recognition-v1.1-all
    freeze: backbone
    image_size: [448, 640]
    queries: 30
    line_queries: [48, 24]
    denoising: 40
    threshold: 0.4
    lr: 1.0e-3
    warmup_steps: 200
    cooldown: 0.5
data:
  batch_size: 8
trainer:
  max_steps: 4500
  val_check_interval: 750
