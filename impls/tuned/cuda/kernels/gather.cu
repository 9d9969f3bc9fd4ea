// The values of reduce_by_key, given the inverse of the keys: reduces the rows in the order of their labels,
// which order.cu has found, with no atomics. The inputs alone decide the order of the additions, so sums
// repeat bit for bit.
//
// A thread takes some columns of a chunk of rows. The chunk's first and last label may go on in its
// neighbours, so their totals become two rows of a shorter list, which is reduced in the same way.
#include "keyed/reductions.cuh"

// Some neighbouring columns of a row.
template <class T, u32 LENGTH>
struct alignas(minimum<u32>(16, LENGTH * sizeof(T))) Pack {
    T at[LENGTH];
};

// `place` counts packs. `count` is the number of rows for a mean, and otherwise zero.
template <u32 SPAN>
DEVICE void write_result(const Op& op, const ReduceParams& p, Index place, const Pack<Total, SPAN>& totals,
                         Index count) {
    Pack<Op::Out, SPAN> out;
    UNROLL for (u32 c = 0; c < SPAN; ++c) out.at[c] = op.finish(totals.at[c], count);
    ((decltype(out)*)p.out)[place] = out;
}

// The columns that a thread takes if the rows can be read as vectors.
constexpr u32 VECTOR_SPAN = FLAT ? 1 : minimum<u32>(4, minimum(16 / sizeof(Word), 32 / sizeof(Total)));

// Reduces a list of `rows` rows, of which a thread takes SPAN columns. If FIRST, the list is the values in
// the order of `p.placed`, and otherwise the partial totals in buffer `!side`. New partial totals go to
// buffer `side`.
template <u32 SPAN, bool FIRST>
DEVICE void reduce_chunks(const ReduceParams& p, Index rows, bool side) {
    typedef Pack<Total, SPAN> Totals;
    typedef typename Choice<FIRST, Pack<Word, SPAN>, Totals>::type Loaded;
    constexpr int N = 4;
    const Op op(p);
    const Index* labels_in = p.partial_labels[!side];
    Index packs = columns_of(p.values) / SPAN, chunks = divide_up<Index>(rows, CHUNK_ROWS);
    grid_for(chunks * packs, [&](Index task) {
        Index chunk = task / packs, pack = task % packs;
        Index begin = chunk * CHUNK_ROWS, end = minimum<Index>(begin + CHUNK_ROWS, rows);
        Index label = FIRST ? p.placed[begin].label : labels_in[begin];
        Totals totals{};
        u32 count = 0;
        bool may_start_earlier = chunks > 1;
        auto write_partial = [&](Index place) {
            if (!pack) p.partial_labels[side][place] = label;
            ((Totals*)p.partial_totals[side])[place * packs + pack] = totals;
        };
        auto end_label = [&] {
            if (may_start_earlier)
                write_partial(2 * chunk);
            else
                write_result(op, p, label * packs + pack, totals,
                             !p.counts ? 0
                             : FIRST   ? count
                                       : p.counts[label]);
            totals = {};
            count = 0;
            may_start_earlier = false;
        };
        ROLLED for (Batch<N> batch{begin, 1, end}; batch.first < end; batch.first += N) {
            Placed items[N];
            Loaded loaded[N];
            UNROLL for (int j = 0; j < N; ++j) {
                Index i = batch.clamped(j);
                items[j] = FIRST ? p.placed[i] : Placed{labels_in[i], i};
            }
            UNROLL for (int j = 0; j < N; ++j) {
                loaded[j] = FIRST ? *(const Loaded*)address_of(p.values, items[j].row, pack * SPAN)
                                  : ((const Loaded*)p.partial_totals[!side])[items[j].row * packs + pack];
            }
            UNROLL for (int j = 0; j < N; ++j) {
                if (!batch.has(j)) break;
                if (items[j].label != label) end_label();
                label = items[j].label;
                UNROLL for (u32 c = 0; c < SPAN; ++c) {
                    if constexpr (FIRST)
                        totals.at[c] =
                            op.combine(totals.at[c], op.start(canonical(p.values, loaded[j].at[c])));
                    else
                        totals.at[c] = op.combine(totals.at[c], loaded[j].at[c]);
                }
                ++count;
            }
        }
        if (may_start_earlier || chunks == 1) end_label();
        if (chunks > 1) write_partial(2 * chunk + 1);
    });
}

KERNEL(THREADS, 1) gather(const __grid_constant__ ReduceParams p) {
    Grid grid(p.barrier);
    Index rows = p.values.rows;
    if (VECTOR_SPAN > 1 && p.values.vectors)
        reduce_chunks<VECTOR_SPAN, true>(p, rows, false);
    else
        reduce_chunks<1, true>(p, rows, false);
    ROLLED for (bool side = true; rows > CHUNK_ROWS; side = !side) {
        grid.sync();
        rows = partial_rows(rows);
        reduce_chunks<1, false>(p, rows, side);
    }
}
