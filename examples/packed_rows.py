"""Unique rows of an integer matrix, by packing each row into one int64. See docs/worked-example.md."""

import torch


def unique(x, return_inverse=False, return_counts=False, dim=None):
    if dim != 0 or x.ndim != 2 or x.numel() == 0 or x.dtype not in (torch.int32, torch.int64):
        raise NotImplementedError("only the rows of an int32 or int64 matrix")
    lows, highs = x.amin(0).tolist(), x.amax(0).tolist()
    spans = [high - low + 1 for low, high in zip(lows, highs, strict=True)]

    keys = x.new_zeros(len(x), dtype=torch.int64)
    for column, low, span in zip(x.T, lows, spans, strict=True):
        keys = keys * span + (column.long() - low)
    _, inverse, counts = torch.unique(keys, return_inverse=True, return_counts=True)

    one_of_each = torch.empty_like(counts).scatter_(0, inverse, torch.arange(len(x), device=x.device))
    extras = (inverse,) * return_inverse + (counts,) * return_counts
    return (x[one_of_each], *extras) if extras else x[one_of_each]
