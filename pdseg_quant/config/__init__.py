"""Configs: the keys and their defaults, loading, and validation."""

from yacs.config import CfgNode as Config

from pdseg_quant.config.loading import load_config

__all__ = ["Config", "load_config"]
