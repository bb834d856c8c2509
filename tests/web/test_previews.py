"""Samples as they are drawn."""

import base64
import io

import numpy as np
import pytest
import torch
from PIL import Image

from loaderlens.views.sample_panel import sample_panel
from loaderlens.views.scene import Scene
from support.in_process import traced

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
PIXELS[0, :2] = [[0], [255]]
CHW = torch.from_numpy(PIXELS).permute(2, 0, 1)


def previews(sample, **given):
    trace, _ = traced([sample, sample], **given)
    return sample_panel(Scene("batches", {"sample": "1"}, trace)).previews


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (CHW, PIXELS),
        (PIXELS, PIXELS),
        (CHW / 255, PIXELS),
        ((CHW / 255 - 0.45) / 0.22, PIXELS),
        (CHW[:1], PIXELS[..., 0]),
        (PIXELS[..., 0], PIXELS[..., 0]),
    ],
)
def test_images_of_any_layout_and_scale_come_out_as_they_went_in(image, expected):
    (shown,) = previews(image)
    drawn = np.asarray(Image.open(io.BytesIO(base64.b64decode(shown.image.partition(",")[2]))))
    assert shown.size == (8, 6)
    assert np.abs(drawn.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("box", [[4.0, 3, 6, 5], [4.0, 3, 2, 2], [5 / 8, 4 / 6, 2 / 8, 2 / 6]])
def test_boxes_are_drawn_from_corners_sizes_or_fractions(box):
    assert previews({"image": CHW, "boxes": torch.tensor([box])}, collate="list")[0].boxes == [[4, 3, 2, 2]]


def test_waveforms_text_and_features():
    wave, text, features = previews(
        {"audio": torch.linspace(-1, 1, 16000)[None], "text": "<hi>", "x": torch.tensor([1.5, 2])}
    )
    heights = [int(point.split()[1]) for point in wave.wave[1:].split("L")]
    assert (wave.shape, heights[0], heights[-1]) == ((1, 16000), 47, 1)
    assert (text.text, features.text) == ("<hi>", "[1.5, 2]")


def test_a_named_tokenizer_turns_ids_into_text(client, opened, user_file):
    file = user_file("""
        class Letters:
            def id_to_token(self, token): return "-abc"[token]
        letters = Letters()
        data = [torch.tensor([1, 2, 3]), torch.tensor([3])]
    """)
    page = client.get(
        "/padding", params={"source": opened(f"{file}:data"), "collate": "pad", "tokenizer": "letters"}
    ).text
    assert '<td class="real">c</td><td class="pad">-</td>' in page
