# MobileNetV3-large at half width, from scratch, on CIFAR-100 at 32x32.
# The epochs suit 100 images a class.
TASK: classification
BATCH_SIZE: 64
TRAIN_CROP_SIZE: (32, 32)
EVAL_CROP_SIZE: (32, 32)
MEAN: [0.507, 0.487, 0.441]
STD: [0.267, 0.256, 0.276]
AUG:
  AUG_METHOD: padcrop
  CROP_PADDING: 2
  CROP_RATIO: 1.0
  TO_RGB: True
DATASET:
  DATA_DIR: dataset/cifar100
  NUM_CLASSES: 100
MODEL:
  MODEL_NAME: mobilenet_v3_large
  WIDTH: 0.5
  SMALL_STEM: True
SOLVER:
  OPTIMIZER: adam
  LR: 0.003
  NUM_EPOCHS: 12
  LABEL_SMOOTHING: 0.1
QUANT:
  LR: 0.0002
  NUM_EPOCHS: 1
