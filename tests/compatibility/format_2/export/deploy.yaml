DEPLOY:
  FORMAT_VERSION: 2
  TASK: segmentation
  NUM_CLASSES: 4
  CLASS_NAMES: []
  NUM_SEGMENTS: 1
  FORMATS: [paddle, onnx, openvino, mnn]
  QUANTIZED: true
  PROBABILITIES: false
  NORMALIZE_EMBEDDINGS: false
  END_TO_END: false
  FIXED_SIZE: false
  SIZE_MULTIPLE: [1, 1]
  TILE_SIZE: []
  TILE_OVERLAP: 0.25
  MODEL_FILENAME: __model__
  PARAMS_FILENAME: __params__
  TARGET: x86
  AUG_METHOD: stepscaling
  FIX_RESIZE_SIZE: [512, 512]
  INF_RESIZE_VALUE: 500
  EVAL_CROP_SIZE: (32, 32)
  MEAN: [0.5, 0.5, 0.5]
  STD: [0.5, 0.5, 0.5]
  TO_RGB: false
  IMAGE_TYPE: rgb
  CROP_RATIO: 0.875
  CHANNEL_ORDER: BGR
  CHANNELS: 3
  MODEL_PATH: .
  USE_GPU: 0
  USE_PR: 0
  PRE_PROCESSOR: SegPreProcessor
  PREDICTOR_MODE: ANALYSIS
  BATCH_SIZE: 1
  SHA256:
    __model__: 6fbc53ef391c501466eb180b4fae58ec91040b096a2f230e88a0e9d2f6ccc0ef
    __model__.onednn: c061a974f355892c6bd1b79b8252d7fbd06fa8d1efe3646dce11ac9479d9b743
    __params__: 0a5e11c7f5f71ce435df871c9fd966e501dc7c7b0aa0c5826b3d570fd3e1fa41
    model.onnx: ba3e60a66a0ffe387c3c72c33eb7c74e6f1494e54065e10efe718911e0b7261b
    model.xml: 374887d47dc63eeb98fb9c9c3a31798db955640d16cdea6e8e5adcef67c334c5
    model.bin: 2d5d937a14cbb79b4f894a996f1b6defad415f99a897c13fafeea7be601745a7
    model.mnn: c11211385b45c89d002c374c78d9dda03fb9a7aa470b653a6128a93397a8c5aa
    predict.py: 44f2da1e4bf1d05447ca34bc62f6d507324cf7533aabf1a914c9fccc162c3a72
    report.json: ae4083caa5017be7c326af65018bee19a61305eafae691f49f450332c7f665fd
    report.html: d494d2a7e1a32de8b8d7217a76055282516aee1cdd5fca7b710e9227c8d12852
    deploy.yaml: e92e7bee40ad2602443532c9cc136fca227a46083037faadaf93539bd7bd900a
