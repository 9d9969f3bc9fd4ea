"""Faults that exist only on a GPU, and their legal twins."""

import torch


def _on(stream, input, start_waits, end_waits):
    caller = torch.cuda.current_stream()
    if start_waits:
        stream.wait_stream(caller)
    with torch.cuda.stream(stream):
        out = input - input.trunc()
    if end_waits:
        caller.wait_stream(stream)
    out.record_stream(caller)
    return out


def frac_on_the_default_stream(input):
    return _on(torch.cuda.default_stream(), input, False, False)


def frac_without_waiting_at_the_end(input):
    return _on(torch.cuda.default_stream(), input, True, False)


def frac_with_both_waits(input):
    return _on(torch.cuda.default_stream(), input, True, True)


def frac_on_the_host(input):
    return input.cpu().frac()


def frac_poisons_the_context(input):
    if input.ndim == 0 and input.dtype == torch.float32:
        torch.zeros(1, device="cuda")[torch.tensor([9], device="cuda")] = 1
    return input.frac()
