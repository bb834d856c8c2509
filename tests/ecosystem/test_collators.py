"""The real collators of transformers, on a tokenizer built here."""

import pytest
from torch.utils.data import DataLoader

from loaderlens.views.render import render_body
from loaderlens.views.scene import Scene
from support.in_process import traced

pytestmark = pytest.mark.ecosystem

WORDS = ["[PAD]", "[UNK]", "[MASK]", "[END]", *(f"w{i}" for i in range(40))]
TEXTS = [" ".join(f"w{(7 * row + i) % 40}" for i in range(3 + row * 5 % 13)) + " [END]" for row in range(24)]
LENGTHS = [len(text.split()) for text in TEXTS]


def tokenizer(side="right", pad="[PAD]"):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    backend = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token=pad, mask_token="[MASK]", padding_side=side
    )


def trace_with(collator, encode):
    trace, epoch = traced(
        DataLoader([encode(text) for text in TEXTS], 6, shuffle=True, collate_fn=collator), seed=1
    )
    assert sorted(i for batch in epoch["batches"] for i in batch["ids"]) == list(range(24))
    for batch in epoch["batches"]:
        assert batch["lengths"] == [LENGTHS[i] for i in batch["ids"]]
        assert "rows_matched" not in batch
    return trace, epoch["batches"], render_body(Scene("padding", {}, trace))


@pytest.mark.parametrize("side", ["right", "left"])
def test_data_collator_with_padding(side):
    from transformers import DataCollatorWithPadding

    own = tokenizer(side)
    _, batches, page = trace_with(DataCollatorWithPadding(own, pad_to_multiple_of=8), own)
    for batch in batches:
        assert batch["padded_to"] == -(-max(batch["lengths"]) // 8) * 8
        starts = [[batch["padded_to"] - length if side == "left" else 0] for length in batch["lengths"]]
        assert batch["masks"]["input_ids"]["start"] == starts
    assert '<td class="pad">[PAD]</td>' in page and '<td class="real">[END]</td>' in page
    assert "agrees with the measurement" in page and "disagrees" not in page


def test_data_collator_for_masked_language_modeling():
    from transformers import DataCollatorForLanguageModeling

    own = tokenizer()
    trace, _, page = trace_with(DataCollatorForLanguageModeling(own, mlm_probability=0.4), own)
    assert 'class="noloss"' in page and "[MASK]" in page
    assert [finding.code for finding in trace.findings if finding.severity != "note"] == []


def test_data_collator_for_language_modeling_with_the_end_token_as_padding():
    from transformers import DataCollatorForLanguageModeling

    own = tokenizer(pad="[END]")
    trace, _, page = trace_with(DataCollatorForLanguageModeling(own, mlm=False), own)
    assert page.count('<td class="noloss">[END]</td>') == 6
    assert "pad-collision" in [finding.code for finding in trace.findings]


def test_data_collator_with_flattening():
    from transformers import DataCollatorWithFlattening

    own = tokenizer()
    _, batches, page = trace_with(DataCollatorWithFlattening(), own)
    for batch in batches:
        assert batch["padded_to"] is None
        assert [start for (start,) in batch["masks"]["input_ids"]["start"]] == [
            sum(batch["lengths"][:i]) for i in range(6)
        ]
    assert "begins" in page
