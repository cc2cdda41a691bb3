# ConRTF-N on all of PubTables-1M. The rates and the batch are D-FINE's; the schedule is ours.
model:
  class_path: tsrlab.lightning_modules.ConRTF
  init_args:
    size: n
    init: ustc-community/dfine-nano-coco
    lr: 8.0e-4
    backbone_lr: 0.5
    cooldown: 0.1
data:
  batch_size: 128
  max_device_batch: 32
trainer:
  max_epochs: 24
  val_check_interval: 5000
