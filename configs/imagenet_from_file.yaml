# An ImageNet classifier that exists only as a file trains its own quantized copy, on images with no labels.
# Name the file with TRAIN.PRETRAINED_MODEL_DIR. The preprocessing below must be the file's own.
TASK: classification
BATCH_SIZE: 4
TRAIN_CROP_SIZE: (224, 224)
EVAL_CROP_SIZE: (224, 224)
MEAN: [0.485, 0.456, 0.406]
STD: [0.229, 0.224, 0.225]
AUG:
  MIN_CROP_AREA: 0.4
  TO_RGB: True
DATASET:
  DATA_DIR: dataset/imagenet
  NUM_CLASSES: 1000
DISTILL:
  WEIGHT: 1
QUANT:
  NUM_EPOCHS: 2
  CALIBRATION_BATCHES: 16
FREEZE:
  FORMATS: [onnx, mnn]
