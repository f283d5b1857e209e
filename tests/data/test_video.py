import sys

import av
import numpy as np
import pytest
from support.datasets import labelled_config, save

from pdseg_quant.data.check import check_dataset
from pdseg_quant.data.sampler import random_stream
from pdseg_quant.data.samples import eval_samples, train_samples
from pdseg_quant.data.synthetic import write_clips, write_video
from pdseg_quant.data.video import ClipReader, read_clip
from pdseg_quant.data.video.clips import segment_frames
from pdseg_quant.data.video.pyav import VideoFile
from pdseg_quant.errors import UserError

# Frame n is the grey level 8n, under a fixed texture.
FRAMES = (8 * np.arange(30)[:, None, None, None] + random_stream(0).integers(9, size=(32, 48, 3))).astype(
    np.uint8
)
KINDS = {
    "vp9.webm": ("libvpx-vp9", {"deadline": "realtime", "g": "8"}),
    "b_frames.mp4": ("libx264", {"g": "8", "bf": "3", "sc_threshold": "0"}),
    "open_gop.mkv": ("libx264", {"x264-params": "keyint=8:open-gop=1:scenecut=0:b-adapt=0"}),
    "mpeg4.avi": ("mpeg4", {"g": "8", "bf": "2", "qmax": "2", "sc_threshold": "1000000000"}),
}


def write_kind(folder, name):
    codec, options = KINDS[name]
    write_video(folder / name, FRAMES, codec, **options)
    return folder / name


def numbers_of(frames):
    return ((np.mean(frames, axis=(1, 2, 3)) - 4) / 8).round().tolist()


@pytest.mark.parametrize("name", KINDS)
def test_any_frame_of_a_file_is_found(tmp_path, name):
    clip = VideoFile(write_kind(tmp_path, name))
    assert len(clip) == 30
    for numbers in [*([number] for number in range(30)), [0, 0, 7, 15, 16, 29]]:
        assert numbers_of(clip.frames(numbers)) == numbers


def test_only_the_frames_since_the_last_keyframe_are_decoded(tmp_path, monkeypatch):
    clip, decoded = VideoFile(write_kind(tmp_path, "vp9.webm")), []
    decode = clip._decode
    monkeypatch.setattr(clip, "_decode", lambda wanted: (decoded.append(f.pts) or f for f in decode(wanted)))
    clip.frames([1, 26])
    assert decoded == [0, 1, 24, 25, 26]


def write_sideways(path):
    with av.open(path, "w") as container:
        stream = container.add_stream("libvpx-vp9", 10, width=48, height=32)
        stream.set_display_rotation(90)
        frame = np.zeros((32, 48, 3), np.uint8)
        frame[:, 32:] = 255
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")), *stream.encode()])
    return path


def test_a_phones_sideways_clip_is_turned_upright(tmp_path):
    (frame,) = read_clip(write_sideways(tmp_path / "a.mp4"), 1)
    assert frame.shape == (48, 32, 3) and frame[:12].min() > 200  # the right side is now the top


def test_a_folder_of_frames_is_in_the_order_of_their_numbers(tmp_path):
    for number, frame in enumerate(FRAMES):
        save(tmp_path / f"img_{number}.png", frame)
    np.testing.assert_array_equal(read_clip(tmp_path, 3), FRAMES[[5, 15, 25], ..., ::-1])
    save(tmp_path / "img_7.png", FRAMES[0, :8])
    with pytest.raises(UserError, match=r"img_7\.png is 48x8, but earlier frames are 48x32"):
        ClipReader(3).open(tmp_path).verify()


def test_training_draws_every_frame_of_each_segment():
    drawn = np.array([segment_frames(12, 3, random_stream(seed)) for seed in range(60)])
    assert [sorted(set(segment)) for segment in drawn.T] == np.arange(12).reshape(3, 4).tolist()
    assert segment_frames(2, 4) == [0, 0, 1, 1]


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("kept", [0, 0.3, 0.7])
def test_a_truncated_clip_is_named_before_training(tmp_path, name, kept):
    noise = random_stream(0).integers(256, size=FRAMES.shape, dtype=np.uint8)
    codec, options = KINDS[name]
    write_video(tmp_path / name, noise, codec, **options)
    content = (tmp_path / name).read_bytes()
    (tmp_path / f"cut {name}").write_bytes(content[: int(kept * len(content))])
    (tmp_path / "train.txt").write_text(f"{name} 0\ncut {name} 1\n")
    (error,) = check_dataset(labelled_config(tmp_path, task="video", classes=2), ["train"]).errors
    assert "train.txt, line 2" in error and f"cut {name} is truncated" in error


def test_an_interrupted_download_is_noticed_although_it_opens(tmp_path):
    path, source = tmp_path / "web.mp4", av.open(write_kind(tmp_path, "b_frames.mp4"))
    with source, av.open(path, "w", options={"movflags": "faststart"}) as copy:  # its index comes first
        copy.add_stream_from_template(source.streams.video[0])
        copy.mux([packet for packet in source.demux() if packet.size])
    with av.open(path) as whole:
        start = list(whole.demux())[15].pos
    content = path.read_bytes()
    for kept, sign in ((start, "of its 3.0 seconds"), (start + 2, "within a frame")):
        path.write_bytes(content[:kept])
        with pytest.raises(UserError, match=sign):
            VideoFile(path)


def test_video_samples_have_a_frame_for_each_segment(tmp_path):
    write_clips(tmp_path, train=1, val=1, frames=4)
    cfg = labelled_config(tmp_path, {"VIDEO.NUM_SEGMENTS": 5}, "video")
    assert train_samples(cfg).load(1, 0)["image"].shape == (5, 3, 16, 16)
    assert eval_samples(cfg).load(0, 0)["image"].shape == (5, 16, 16, 3)


def test_dali_is_refused_where_it_is_not_installed(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nvidia.dali", None)
    with pytest.raises(UserError, match=r"pdseg-quant\[dali\]"):
        check_dataset(labelled_config(tmp_path, {"DATALOADER.BACKEND": "dali"}, "video"), ["train"])


@pytest.fixture
def dali():
    pytest.importorskip("nvidia.dali", reason="needs the dali extra, which is 950 MB")
    return {"DATALOADER.BACKEND": "dali"}


def test_dali_gives_the_default_readers_samples(tmp_path, dali):
    write_clips(tmp_path, train=2, val=2)
    write_sideways(tmp_path / "val/class_01/val_0001.mp4")
    for samples in (train_samples, eval_samples):
        default, other = (samples(labelled_config(tmp_path, backend, "video")) for backend in ({}, dali))
        for index in range(2):
            np.testing.assert_array_equal(other.load(1, index)["image"], default.load(1, index)["image"])


def test_the_check_names_a_codec_that_dali_cannot_decode(tmp_path, dali):
    (tmp_path / "train.txt").write_text(f"{write_kind(tmp_path, 'b_frames.mp4')} 0")
    (error,) = check_dataset(labelled_config(tmp_path, dali, "video"), ["train"]).errors
    assert "b_frames.mp4, which is h264" in error and "Remove DATALOADER.BACKEND" in error
