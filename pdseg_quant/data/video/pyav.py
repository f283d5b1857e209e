"""Video files, through PyAV. Reading a packet is cheap and decoding it dear, so few are decoded."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import Interpolation

from pdseg_quant.data.decoding import require_within_limit, unreadable
from pdseg_quant.errors import UserError

# FFmpeg's quick conversion to BGR is a level too dark. This one is also DALI's, bit for bit.
_EXACT_COLOURS = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_MISSING_SECONDS = 0.5  # a whole file's stated length may differ from its packets' by a frame or two


class _Packet(NamedTuple):
    time: int  # when it is shown, which need not be the order in which it is stored
    is_keyframe: bool


class VideoFile:
    """Opening it decodes nothing, but finds out whether the file was cut short."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._packets: list[_Packet] = []
        shown, end = [], 0.0
        with self._opened() as (container, stream):
            self.codec = stream.codec_context.codec.canonical_name
            for packet in filter(lambda packet: packet.size, container.demux()):
                if packet.is_corrupt:
                    raise self._truncated("it ends within a frame")
                if packet.pts is not None:
                    end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream is stream:
                    position = len(self._packets)
                    self._packets.append(_Packet(_time(packet, position), packet.is_keyframe))
                    if not packet.is_discard:  # as is the lead-in of a clip trimmed without re-encoding
                        shown.append(position)
            stated_frames, stated_seconds = stream.frames, (container.duration or 0) / av.time_base
            if container.format.name == "avi":  # which counts dropped frames, and measures its own length
                stated_frames, stated_seconds = 0, float(stream.frames * (stream.time_base or 0))
        if not shown:
            raise self._truncated("it has no frame")
        slack = max(_MISSING_SECONDS, 2 * end / len(shown))
        if len(self._packets) != stated_frames and end + slack < stated_seconds:
            raise self._truncated(f"it ends after {end:.1f} of its {stated_seconds:.1f} seconds")
        self._shown = sorted(shown, key=lambda position: self._packets[position].time)

    def __len__(self) -> int:
        return len(self._shown)

    def frames(self, numbers: list[int]) -> list[np.ndarray]:
        frames = self._frames_at([self._shown[number] for number in numbers])
        size = frames[0].width, frames[0].height  # a stream may change it midway
        converted = (frame.reformat(*size, "bgr24", interpolation=_EXACT_COLOURS) for frame in frames)
        return [upright(frame.to_ndarray(), frames[0]) for frame in converted]

    def verify(self) -> bytes:
        self.frames([0])  # every packet was there, which leaves the codec
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    def _frames_at(self, wanted: list[int]) -> list[av.VideoFrame]:
        # The nearest, because some codecs answer a packet that repeats the last picture with no frame.
        nearest: dict[int, tuple[int, av.VideoFrame]] = {}
        for frame in self._decode({needed for position in wanted for needed in self._needed_for(position)}):
            for position in wanted:
                distance = abs((frame.pts or 0) - position)
                if position not in nearest or distance < nearest[position][0]:
                    nearest[position] = distance, frame
        if not nearest:
            raise unreadable(self.path, ValueError("no frame can be decoded"))
        return [nearest[position][1] for position in wanted]

    def _needed_for(self, position: int) -> range:
        """The packets from the last keyframe that is both stored and shown before this one."""
        start, time = position, self._packets[position].time
        while start and not (self._packets[start].is_keyframe and self._packets[start].time <= time):
            start -= 1
        return range(start, position + 1)

    def _decode(self, positions: set[int]) -> Iterator[av.VideoFrame]:
        """The frames of these packets, each with its packet's position as `pts`."""
        with self._opened() as (container, stream):
            decoder = stream.codec_context
            decoder.thread_count = 1  # the reader's workers fill the cores
            packets = filter(lambda packet: packet.size, container.demux(stream))
            for position, packet in zip(range(max(positions) + 1), packets, strict=False):
                if position in positions:
                    packet.pts = position
                    yield from decoder.decode(packet)
                    if position + 1 not in positions:
                        yield from decoder.decode(None)
                        decoder.flush_buffers()

    @contextmanager
    def _opened(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        try:
            # An absolute path cannot be mistaken for an address.
            with av.open(str(self.path.absolute()), metadata_errors="ignore") as container:
                if not container.streams.video or not container.streams.video[0].codec_context:
                    raise UserError(f"{self.path} holds no video that FFmpeg can decode. Replace it.")
                stream = container.streams.video[0]
                require_within_limit(self.path, (stream.width, stream.height))
                yield container, stream
        except av.FFmpegError as error:
            if isinstance(error, FileNotFoundError | PermissionError):
                raise unreadable(self.path, error) from None
            raise self._truncated(f"FFmpeg says: {error.strerror}") from None

    def _truncated(self, sign: str) -> UserError:
        return UserError(f"{self.path} is truncated or corrupt ({sign}). Replace it, or leave it out.")


def upright(pixels: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    return np.rot90(pixels, round(frame.rotation / 90))


def _time(packet: av.Packet, position: int) -> int:
    return next(time for time in (packet.pts, packet.dts, position) if time is not None)
