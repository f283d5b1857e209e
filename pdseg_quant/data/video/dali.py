"""Video files, decoded by NVIDIA DALI."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from pdseg_quant.data.video.pyav import VideoFile, upright
from pdseg_quant.errors import UserError


class DaliFile(VideoFile):
    """Its frames are counted and chosen as for any video file. Only the decoder differs."""

    def __init__(self, path: Path, gpu: int | None) -> None:
        super().__init__(path)
        self._gpu = gpu

    def frames(self, numbers: list[int]) -> list[np.ndarray]:
        inputs = {"file": [np.fromfile(self.path, np.uint8)], "numbers": [np.array(numbers, np.int32)]}
        try:
            (clips,) = _pipeline(self._gpu).run(**inputs)
        except RuntimeError as error:
            reason = str(error).rpartition("failed:")[2].strip().partition("\n")[0]
            limit = "On a CPU it reads VP9, but not H.264. " if self._gpu is None else ""
            raise UserError(
                f"DALI cannot decode {self.path}, which is {self.codec} ({reason}). {limit}"
                "Remove DATALOADER.BACKEND, or re-encode the clip."
            ) from None
        (first,) = self._frames_at([0])  # DALI ignores a phone's rotation tag, which PyAV gives with a frame
        return [upright(rgb[..., ::-1], first) for rgb in np.array(clips.as_cpu()[0])]


def _pipeline(gpu: int | None) -> Any:
    """One for each clip: it is built in 3 ms, and can neither be shared by threads nor outlive an error."""
    from nvidia.dali import Pipeline, fn

    with Pipeline(batch_size=1, num_threads=1, device_id=gpu, prefetch_queue_depth=1) as pipeline:
        file, numbers = fn.external_source(name="file"), fn.external_source(name="numbers")
        pipeline.set_outputs(
            fn.decoders.video(file, frames=numbers, device="cpu" if gpu is None else "mixed")
        )
    return pipeline
