"""Networks as `paddle.nn` layers, and the pretrained and legacy weights that fit them."""
