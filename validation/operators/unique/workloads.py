"""The inputs on which `unique` is timed."""

from __future__ import annotations

from functools import partial

from uniqbench.harness.workloads import Workload, grouped
from uniqbench.harness.workloads import generators as g

SEED_ROWS = 15320
"""The length of the input in pytorch/pytorch#18648."""

_seed = partial(Workload, sizes=(SEED_ROWS,), fixed=True)
_real = partial(Workload, sizes=(0,), fixed=True, order="local")
_ordered = partial(Workload, order="fixed")
_with_order = partial(Workload, outputs="counts", options=(("return_order", True),))
_SHARES = ("1e-5", "1e-4", "1e-3", "0.01", "0.03", "0.1", "0.3", "1")

WORKLOADS = (
    *grouped(
        "seed",
        _seed("seed_rows", "15320×2 int64 in [0,100), dim 0", g.pairs, 0),
        _seed("seed_flat", "15320×2 int64 in [0,100), flat", g.pairs, None, data_of="seed_rows"),
        _seed("seed_rows_f32", "15320×2 float32 from 4000 normal rows, dim 0", g.float_pairs, 0),
    ),
    *grouped(
        "standard",
        Workload("labels", "int32 in [0,150)", g.labels),
        Workload("ids_zipf", "int64, Zipf over 10^7", g.ids_zipf),
        Workload("ids_hashed", "Zipf over n/20 random 64-bit keys", g.ids_hashed),
        Workload("distinct_i64", "random 64-bit keys", g.random_keys),
        Workload("normal_f32", "standard normal, float32", g.normal),
        Workload("half", "standard normal, float16", partial(g.normal, dtype="float16")),
        Workload("voxels", "n×3 int32, floor of normal × (60,60,6), dim 0", g.voxels, 0),
        Workload("edges", "2×n int64, Zipf over 10^6, dim 1", g.edges, 1),
        Workload("vertices", "n×3 float32 from n/6 normal rows, dim 0", g.vertices, 0),
        Workload("wide_rows", "n/16×64 int32 in [0,50000) from n/64 rows, dim 0", g.wide_rows, 0),
    ),
    *grouped(
        "real",
        _real("photo", "the pixel colours of matplotlib's sample photograph, dim 0", g.photo, 0),
        _real("elevation", "matplotlib's sample elevation grid, int16", g.elevation, None),
        _real("tokens", "the words of pydoc_data as int64 token ids", g.tokens, None),
    ),
    *grouped(
        "non_numeric",
        Workload("strings", "<U11, from 5000 random words of 3 to 11 letters", g.words),
        Workload("datetimes", "datetime64[ns], whole minutes within 30 days", g.timestamps),
    ),
    *grouped(
        "adversarial",
        _ordered("sorted", "ascending int64 over a wide range, half of them repeats", g.ascending),
        _ordered("reversed", "descending int64 over a wide range, half of them repeats", g.descending),
        _ordered("nearly_sorted", "ascending int64 but for one element near the end", g.nearly_ascending),
        Workload("constant", "one int64 value", g.constant),
        Workload("outliers", "int64 in [0,1000) and four huge values", g.outliers),
        Workload("collide_low", "n/20 int64 keys with the same low 36 bits", g.shared_low_bits),
        Workload(
            "collide_golden", "n/20 int64 keys that collide in Fibonacci hashing", g.shared_product_bits
        ),
        _ordered(
            "calm_start",
            "a tenth from 16 values, then random keys",
            partial(g.unlike_start, distinct_start=False),
        ),
        _ordered(
            "wild_start",
            "a tenth of random keys, then 16 values",
            partial(g.unlike_start, distinct_start=True),
        ),
        Workload(
            "alternating",
            "n/20 and n/4 random 64-bit keys, in alternate calls",
            partial(g.with_share, share=0.05),
            make_odd=partial(g.with_share, share=0.25),
        ),
        Workload("long_rows", "16×n/16 int32 that differ in the last column only, dim 0", g.long_rows, 0),
    ),
    *grouped(
        "order",
        _with_order("order_labels", "return_order; int32 in [0,150)", g.labels),
        _with_order("order_ids_hashed", "return_order; Zipf over n/20 random 64-bit keys", g.ids_hashed),
        _with_order(
            "order_voxels", "return_order; n×3 int32, floor of normal × (60,60,6), dim 0", g.voxels, 0
        ),
    ),
    *(
        Workload(
            f"share_{share}",
            f"n × {share} random 64-bit keys, evenly used",
            partial(g.with_share, share=float(share)),
            group="share",
        )
        for share in _SHARES
    ),
)
