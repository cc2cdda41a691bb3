# ConRTF-S on all of PubTables-1M. The rates and the batch are D-FINE's; the schedule is ours.
model:
  class_path: tsrlab.lightning_modules.ConRTF
  init_args:
    size: s
    init: ustc-community/dfine-small-coco
    lr: 2.0e-4
    backbone_lr: 0.5
    cooldown: 0.1
data:
  batch_size: 32
  max_device_batch: 16
trainer:
  max_epochs: 20
  val_check_interval: 5000
