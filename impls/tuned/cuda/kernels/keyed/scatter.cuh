// Reduces rows with atomics, in the order in which they lie. Hot labels must not queue for one address, so
// each block keeps lines for them in shared memory, in which every lane has a total of its own.
#pragma once
#include "reductions.cuh"

// A load that lets the cache drop the line first, in favour of the totals.
template <class T>
DEVICE T read_once(const T* address) {
    typedef typename Choice<
        sizeof(T) == 16, uint4,
        typename Choice<sizeof(T) == 8, u64,
                        typename Choice<sizeof(T) == 4, u32,
                                        typename Choice<sizeof(T) == 2, u16, u8>::type>::type>::type>::type
        Bits;
    union {
        Bits bits;
        T value;
    } loaded{__ldcs((const Bits*)address)};
    return loaded.value;
}

// A lane takes SPAN columns of a row.
template <class Op, u32 SPAN>
class Scatter {
    typedef typename Op::Total Total;
    typedef Pack<Total, SPAN> Totals;
    static constexpr u32 MOST_LINES = THREADS, VOTES = 8 * THREADS, SAMPLES = 4;  // samples for each thread
    static constexpr u32 TAG_BYTES = MOST_LINES * sizeof(Index);

    const ReduceParams& p;
    Op op;
    Total* totals;
    Index packs, groups;  // in a row; a warp takes a group of 32 packs
    u32 team;             // the lanes that share a row
    u32 lines;            // zero or a power of two; a label can only have the line that its low bits name

    static DEVICE Index* tags() { return pool_at<Index>(0); }
    // This lane's totals lie 32 apart.
    DEVICE Total* line(u32 number, Index group) const {
        return pool_at<Total>(TAG_BYTES) + (number * groups + group) * 32 * SPAN + lane_id();
    }
    DEVICE u32 used_lines() const { return least<u64>(lines, p.uniques); }

    // A line goes to the label that a sample holds most often. All blocks draw the same, so it is read once.
    DEVICE void elect() const {
        u32 *votes = pool_at<u32>(TAG_BYTES), *best = votes + VOTES, bids[SAMPLES];
        Index labels[SAMPLES];
        UNROLL for (u32 j = 0; j < SAMPLES; ++j) labels[j] =
            p.inverse[__umul64hi(mix(mix(u64(thread_id()) * SAMPLES + j + 1)), p.values.rows)];
        fill_shared(votes, 4 * (VOTES + lines), 0);
        __syncthreads();
        UNROLL for (u32 j = 0; j < SAMPLES; ++j) atomicAdd(&votes[labels[j] % VOTES], 1u);
        __syncthreads();
        UNROLL for (u32 j = 0; j < SAMPLES; ++j) {
            bids[j] = votes[labels[j] % VOTES] << 16 | (j * THREADS + thread_id());
            atomicMax(&best[labels[j] & (lines - 1)], bids[j]);
        }
        __syncthreads();
        UNROLL for (u32 j = 0; j < SAMPLES; ++j) {
            if (best[labels[j] & (lines - 1)] == bids[j]) tags()[labels[j] & (lines - 1)] = labels[j];
        }
        __syncthreads();
    }

    DEVICE void add_rows() const {
        constexpr int N = SPAN > 1 ? 4 : 8;
        typedef Pack<Word, SPAN> Words;
        u32 height = 32 / team;
        Index turns = divide_up<Index>(p.values.rows, N * height) * groups;
        ROLLED for (Index turn = warp_id() * grid_blocks() + block_id(); turn < turns;
                    turn += 32 * grid_blocks()) {
            Index group = WIDE ? turn % groups : 0, pack = 32 * group + (lane_id() & (team - 1));
            if (pack >= packs) continue;
            Batch<N> batch{(WIDE ? turn / groups : turn) * N * height + lane_id() / team, height,
                           Index(p.values.rows)};
            Index labels[N];
            Words words[N];
            UNROLL for (int j = 0; j < N; ++j) {
                labels[j] = __ldcs((const Index*)&p.inverse[batch.clamped(j)]);
                words[j] = read_once((const Words*)address_of(p.values, batch.clamped(j), pack * SPAN));
            }
            UNROLL for (int j = 0; j < N; ++j) {
                if (!batch.has(j)) break;
                Totals own;
                UNROLL for (u32 c = 0; c < SPAN; ++c) own.at[c] =
                    op.start(canonical(p.values, words[j].at[c]));
                u32 number = labels[j] & (lines - 1);
                if (lines && tags()[number] == labels[j]) {
                    UNROLL for (u32 c = 0; c < SPAN; ++c)
                        Op::combine_shared(line(number, group) + 32 * c, own.at[c]);
                } else {
                    combine_global(op, &totals[(labels[j] * packs + pack) * SPAN], own);
                }
            }
        }
    }

    DEVICE void flush() const {
        ROLLED for (u32 i = warp_id(); i < used_lines() * groups; i += 32) {
            u32 number = WIDE ? i / groups : i, group = WIDE ? i % groups : 0, pack = 32 * group + lane_id();
            if (tags()[number] == NONE) continue;
            Totals own;
            UNROLL for (u32 c = 0; c < SPAN; ++c) own.at[c] = line(number, group)[32 * c];
            ROLLED for (u32 step = 16; step >= team; step /= 2) {
                UNROLL for (u32 c = 0; c < SPAN; ++c) own.at[c] =
                    Op::combine(own.at[c], __shfl_xor_sync(FULL_WARP, own.at[c], step));
            }
            if (pack < packs) combine_global(op, &totals[(tags()[number] * packs + pack) * SPAN], own);
        }
    }

    DEVICE void finish() const {
        constexpr int N = 4;
        each_batch<N>(p.uniques * packs, [&](const Batch<N>& batch) {
            Totals own[N] = {};
            Index counts[N];
            UNROLL for (int j = 0; j < N; ++j) {
                if (batch.has(j)) own[j] = ((const Totals*)totals)[batch.at(j)];
                counts[j] = p.counts ? p.counts[batch.clamped(j) / packs] : 0;
            }
            UNROLL for (int j = 0; j < N; ++j) {
                if (batch.has(j)) write_result(op, p, batch.at(j), own[j], counts[j]);
            }
        });
    }

public:
    DEVICE explicit Scatter(const ReduceParams& p)
        : p(p),
          op(p),
          totals((Total*)p.totals),
          packs(columns_of(p.values) / SPAN),
          groups(WIDE ? divide_up<Index>(packs, 32) : 1),
          team(1 << bit_length(least<Index>(packs, 32) - 1)) {
        u64 fitting = (POOL_BYTES - TAG_BYTES) / (32 * sizeof(Totals)) / groups;
        u64 worthwhile = p.values.rows / grid_blocks() * team / 32;
        lines = 1 << bit_length(least<u64>(least(fitting, worthwhile), MOST_LINES)) >> 1;
    }

    DEVICE void run(Grid& grid) const {
        fill((Totals*)totals, p.uniques * packs, Totals{});
        grid.arrive();
        bool all_fit = p.uniques <= lines;
        block_for(lines, [&](u32 number) { tags()[number] = all_fit ? number : NONE; });
        if (lines && !all_fit) elect();
        fill_shared(pool_at<Total>(TAG_BYTES), used_lines() * groups * 32 * sizeof(Totals), 0);
        grid.wait();
        add_rows();
        __syncthreads();
        flush();
        if (op.finishes_as_is()) return;
        grid.sync();
        finish();
    }
};

template <class Op>
DEVICE void scatter(const ReduceParams& p, Grid& grid) {
    if (VECTOR_SPAN<Op> > 1 && p.values.vectors)
        Scatter<Op, VECTOR_SPAN<Op>>(p).run(grid);
    else
        Scatter<Op, 1>(p).run(grid);
}
