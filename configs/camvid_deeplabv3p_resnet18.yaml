# DeepLabv3+ on an ImageNet ResNet-18, for CamVid's 11 classes at 480x360.
# An epoch is 61 steps: `train` takes 732 steps and `train_quant` 183.
BATCH_SIZE: 6
TRAIN_CROP_SIZE: (256, 192)
EVAL_CROP_SIZE: (480, 360)
MEAN: [0.485, 0.456, 0.406]
STD: [0.229, 0.224, 0.225]
AUG:
  AUG_METHOD: stepscaling
  MIN_SCALE_FACTOR: 0.75
  MAX_SCALE_FACTOR: 1.25
  TO_RGB: True
DATASET:
  DATA_DIR: dataset/camvid
  NUM_CLASSES: 11
  CLASS_NAMES: [Sky, Building, Pole, Road, Pavement, Tree, SignSymbol, Fence, Car, Pedestrian, Bicyclist]
MODEL:
  MODEL_NAME: deeplabv3p
  PRETRAINED_BACKBONE: timm/resnet18.a1_in1k
  BN_MOMENTUM: 0.9
  DEEPLAB:
    BACKBONE: resnet18
    OUTPUT_STRIDE: 32
    DECODER_USE_SEP_CONV: False
    ENCODER:
      ASPP_CONVS_FILTERS: 128
      ASPP_RATIOS: [1, 2, 3]
      DROPOUT_RATE: 0.1
    DECODER:
      CONV_FILTERS: 64
SOLVER:
  OPTIMIZER: adam
  LR: 0.001
  NUM_EPOCHS: 12
  # Small and rare classes count for more, as they do in mIoU.
  CROSS_ENTROPY_WEIGHT: [0.6, 0.6, 2.0, 0.6, 1.0, 0.8, 2.0, 2.0, 1.0, 2.5, 3.0]
QUANT:
  LR: 0.0001
  NUM_EPOCHS: 3
TRAIN:
  SNAPSHOT_EPOCH: 4
