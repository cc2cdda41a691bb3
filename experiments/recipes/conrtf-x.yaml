# ConRTF-X on all of PubTables-1M. The rates and the batch are D-FINE's; the schedule is ours.
model:
  class_path: tsrlab.lightning_modules.ConRTF
  init_args:
    size: x
    init: ustc-community/dfine-xlarge-coco
    freeze: stem
    lr: 2.5e-4
    backbone_lr: 0.01
    weight_decay: 1.25e-4
    cooldown: 0.1
data:
  batch_size: 32
  max_device_batch: 4
trainer:
  max_epochs: 12
  val_check_interval: 5000
