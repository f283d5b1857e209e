"""Lists, images and masks, augmentation, the reader and the data check. Nothing here imports Paddle."""
