# An ImageNet ResNet-18, fine-tuned on CIFAR-100's images stretched to 64x64.
# The epochs suit 100 images a class: `train` takes 624 steps and `train_quant` 156.
TASK: classification
BATCH_SIZE: 64
TRAIN_CROP_SIZE: (64, 64)
EVAL_CROP_SIZE: (64, 64)
MEAN: [0.485, 0.456, 0.406]
STD: [0.229, 0.224, 0.225]
AUG:
  AUG_METHOD: padcrop
  CROP_PADDING: 4
  CROP_RATIO: 1.0
  TO_RGB: True
DATASET:
  DATA_DIR: dataset/cifar100
  NUM_CLASSES: 100
MODEL:
  MODEL_NAME: resnet18
  PRETRAINED_BACKBONE: timm/resnet18.a1_in1k
SOLVER:
  OPTIMIZER: adam
  LR: 0.002
  NUM_EPOCHS: 4
  LABEL_SMOOTHING: 0.1
QUANT:
  LR: 0.00005
  NUM_EPOCHS: 1
