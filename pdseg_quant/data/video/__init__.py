"""Clips, as video files or folders of frames."""

from pdseg_quant.data.video.clips import VIDEO_SUFFIXES, ClipReader, clips_among, read_clip

__all__ = ["VIDEO_SUFFIXES", "ClipReader", "clips_among", "read_clip"]
