"""Every check. Where two causes could each explain the other, the earlier one leads."""

from loaderlens.analysis.checks import (
    augmentation,
    batching,
    collation,
    dropped,
    evaluation,
    failures,
    mutation,
    ordering,
    pad_collision,
    padding_waste,
    ranks,
    repeated,
    shuffling,
    splits,
)
from loaderlens.analysis.checks.finding import Check
from loaderlens.analysis.checks.scope import for_evaluation, for_training, maybe_training

CHECKS = (
    Check(
        "data-mutated", "The first batches change no stored row and share no buffer", mutation.data_mutated
    ),
    Check("dataset-error", "Every sample that was asked for loads", failures.raised("dataset-error")),
    Check("collate-error", "Every batch collates", failures.raised("collate-error")),
    Check("pickle-error", "Spawned workers start", failures.raised("pickle-error"), failures.has_workers),
    Check("empty-epoch", "Every epoch has batches", batching.empty_epoch),
    Check("labels-misaligned", "No row carries another sample's label", collation.labels_misaligned),
    Check("split-overlap", "No sample is also trained on", splits.split_overlap, for_evaluation),
    Check("rank-overlap", "Each rank has samples of its own", ranks.rank_overlap),
    Check("same-order", "No shuffle repeats its order", ordering.same_order, maybe_training),
    Check("samples-repeated", "No sample arrives twice in an epoch", repeated.samples_repeated),
    Check("samples-dropped", "Every sample arrives", dropped.samples_dropped),
    Check("uneven-ranks", "All ranks get equally many batches", ranks.uneven_ranks),
    Check(
        "length-mismatch",
        "len(loader) is the number of batches",
        batching.length_mismatch,
        batching.has_length,
    ),
    Check(
        "poor-shuffle",
        "Batches are not much less mixed than by chance",
        shuffling.poor_shuffle,
        maybe_training,
    ),
    Check("tiny-batch", "No sample is left in a batch by itself", batching.tiny_batch, for_training),
    Check("same-augmentation", "No random draws repeat", augmentation.same_augmentation, maybe_training),
    Check(
        "eval-augmented",
        "The samples are the same in every epoch",
        evaluation.eval_augmented,
        for_evaluation,
    ),
    Check("eval-shuffled", "The order is the same in every epoch", ordering.eval_shuffled, for_evaluation),
    Check("short-batch", "The last batch is not short", batching.short_batch, for_evaluation),
    Check("batch-axis", "No two fields disagree on the batch axis", collation.batch_axis),
    Check(
        "pad-collision", "The mask hides no real value", pad_collision.pad_collision, padding_waste.is_padded
    ),
    Check(
        "padding-waste",
        "At most half of the slots are padding",
        padding_waste.padding_waste,
        padding_waste.is_padded,
    ),
)
CODES = tuple(check.code for check in CHECKS)
