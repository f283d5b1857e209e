# Embeddings of handwritten characters, scored on alphabets that training never sees.
TASK: retrieval
BATCH_SIZE: 48
TRAIN_CROP_SIZE: (64, 64)
EVAL_CROP_SIZE: (64, 64)
MEAN: [0.485, 0.456, 0.406]
STD: [0.229, 0.224, 0.225]
AUG:
  MIN_CROP_AREA: 0.6
  CROP_RATIO: 0.9
  MIRROR: False  # a mirrored character is another character
  TO_RGB: True
DATASET:
  DATA_DIR: dataset/omniglot
  NUM_CLASSES: 90
RETRIEVAL:
  IMAGES_PER_IDENTITY: 4
MODEL:
  MODEL_NAME: resnet18
  EMBEDDING_SIZE: 512
  PRETRAINED_BACKBONE: timm/resnet18.a1_in1k
SOLVER:
  OPTIMIZER: adam
  LR: 0.002
  NUM_EPOCHS: 10
  LOSS: [arc_margin_loss, triplet_loss]
  MARGIN: 0.2
  MARGIN_SCALE: 16
QUANT:
  LR: 0.00005
  NUM_EPOCHS: 1
