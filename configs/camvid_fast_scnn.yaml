# Fast-SCNN from scratch, for CamVid's 11 classes at 480x360. Sized for a CPU: more epochs score higher.
# An epoch is 45 steps: `train` takes 810 steps and `train_quant` 135.
BATCH_SIZE: 8
TRAIN_CROP_SIZE: (256, 192)
EVAL_CROP_SIZE: (480, 360)
AUG:
  AUG_METHOD: stepscaling
  MIN_SCALE_FACTOR: 0.75
  MAX_SCALE_FACTOR: 1.25
DATASET:
  DATA_DIR: dataset/camvid
  NUM_CLASSES: 11
  CLASS_NAMES: [Sky, Building, Pole, Road, Pavement, Tree, SignSymbol, Fence, Car, Pedestrian, Bicyclist]
MODEL:
  MODEL_NAME: fast_scnn
  BN_MOMENTUM: 0.9
SOLVER:
  OPTIMIZER: adam
  LR: 0.003
  NUM_EPOCHS: 18
  # Small and rare classes count for more, as they do in mIoU.
  CROSS_ENTROPY_WEIGHT: [0.6, 0.6, 2.0, 0.6, 1.0, 0.8, 2.0, 2.0, 1.0, 2.5, 3.0]
QUANT:
  LR: 0.0003
  NUM_EPOCHS: 3
TRAIN:
  SNAPSHOT_EPOCH: 6
