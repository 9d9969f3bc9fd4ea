// The values of reduce_by_key, given the inverse of the keys: adds each row to its label's totals with
// atomics.
//
// Frequent labels must not queue for one address. So each block keeps a direct-mapped cache of totals in
// shared memory, whose lines go to the labels that are most frequent in a sample.
#include "keyed/reductions.cuh"

constexpr u32 MAX_LINES = THREADS, VOTE_BINS = 8 * THREADS, SAMPLES_PER_THREAD = 4;
constexpr u32 CACHE_TOTALS = (POOL_BYTES - MAX_LINES * sizeof(Index)) / 16 * 16 / sizeof(Total);

struct ScatterMemory {
    Index tags[MAX_LINES];  // the label that holds each line, or NONE. Its low bits are the line's number.
    union {
        struct {
            u32 votes[VOTE_BINS], best_bids[MAX_LINES];
        } election;
        Total cache[CACHE_TOTALS];  // in a line, every lane of a warp has totals of its own
    };
};
static_assert(sizeof(ScatterMemory) <= POOL_BYTES);
static_assert(SAMPLES_PER_THREAD * THREADS < 1 << 16, "a bid holds a sample's votes and its number");

DEVICE ScatterMemory& memory() { return *pool_at<ScatterMemory>(0); }

// A load that lets the L2 cache evict the line first, in favour of the totals.
template <class T>
DEVICE T read_once(const T* address) {
    typedef
        typename Choice<sizeof(T) == 16, uint4, typename Choice<sizeof(T) == 8, u64, Word>::type>::type Bits;
    static_assert(sizeof(Bits) == sizeof(T));
    union {
        Bits bits;
        T value;
    } loaded{__ldcs((const Bits*)address)};
    return loaded.value;
}

// A lane takes a pack of SPAN neighbouring columns of a row.
template <u32 SPAN>
class Scatter {
    typedef Pack<Total, SPAN> Totals;

    const ReduceParams& p;
    Op op;
    Index packs;    // in a row
    Index stripes;  // in a row. A stripe is the 32 packs that a warp takes together.
    u32 team;       // the lanes that share a row
    u32 lines;      // zero or a power of two

    DEVICE u32 used_lines() const { return least<u64>(lines, p.uniques); }

    // This lane's total for column `c` of its pack.
    DEVICE Total* cached_total(u32 line, Index stripe, u32 c) const {
        return &memory().cache[((line * stripes + stripe) * SPAN + c) * 32 + lane_id()];
    }

    // A row is stored transposed, so that the lanes of one atomic instruction have neighbouring addresses.
    DEVICE Total* global_total(Index label, Index pack, u32 c) const {
        return (Total*)p.totals + (label * SPAN + c) * packs + pack;
    }

    // Gives each line to its most frequent label in a sample. All blocks draw the same sample, so it is read
    // from memory only once.
    DEVICE void elect_labels() const {
        auto& election = memory().election;
        Index labels[SAMPLES_PER_THREAD];
        u32 bids[SAMPLES_PER_THREAD];
        UNROLL for (u32 j = 0; j < SAMPLES_PER_THREAD; ++j) {
            u64 random = mix(mix(u64(thread_id()) * SAMPLES_PER_THREAD + j + 1));
            labels[j] = p.inverse[__umul64hi(random, p.values.rows)];
        }
        fill_shared(&election, sizeof(election), 0);
        __syncthreads();
        UNROLL for (u32 j = 0; j < SAMPLES_PER_THREAD; ++j) {
            atomicAdd(&election.votes[labels[j] % VOTE_BINS], 1u);
        }
        __syncthreads();
        UNROLL for (u32 j = 0; j < SAMPLES_PER_THREAD; ++j) {
            bids[j] = election.votes[labels[j] % VOTE_BINS] << 16 | (j * THREADS + thread_id());
            atomicMax(&election.best_bids[labels[j] & (lines - 1)], bids[j]);
        }
        __syncthreads();
        UNROLL for (u32 j = 0; j < SAMPLES_PER_THREAD; ++j) {
            u32 line = labels[j] & (lines - 1);
            if (election.best_bids[line] == bids[j]) memory().tags[line] = labels[j];
        }
        __syncthreads();
    }

    DEVICE void add_rows() const {
        constexpr int N = SPAN > 1 ? 4 : 8;
        typedef Pack<Word, SPAN> Words;
        u32 warp_rows = 32 / team;
        Index tasks = divide_up<Index>(p.values.rows, N * warp_rows) * stripes;
        ROLLED for (Index task = warp_id() * grid_blocks() + block_id(); task < tasks;
                    task += grid_threads() / 32) {
            Index stripe = WIDE ? task % stripes : 0;
            Index pack = 32 * stripe + (lane_id() & (team - 1));
            if (pack >= packs) continue;
            Index first_row = (WIDE ? task / stripes : task) * N * warp_rows + lane_id() / team;
            Batch<N> batch{first_row, warp_rows, Index(p.values.rows)};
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
                u32 line = labels[j] & (lines - 1);
                if (lines && memory().tags[line] == labels[j]) {
                    UNROLL for (u32 c = 0; c < SPAN; ++c)
                        op.accumulate(cached_total(line, stripe, c), own.at[c]);
                } else {
                    UNROLL for (u32 c = 0; c < SPAN; ++c)
                        op.accumulate(global_total(labels[j], pack, c), own.at[c]);
                }
            }
        }
    }

    DEVICE void flush_cache() const {
        ROLLED for (u32 i = warp_id(); i < used_lines() * stripes; i += THREADS / 32) {
            u32 line = WIDE ? i / stripes : i;
            u32 stripe = WIDE ? i % stripes : 0;
            Index label = memory().tags[line], pack = 32 * stripe + lane_id();
            if (label == NONE) continue;
            ROLLED for (u32 c = 0; c < SPAN; ++c) {
                Total total = *cached_total(line, stripe, c);
                ROLLED for (u32 step = 16; step >= team; step /= 2) {
                    total = op.combine(total, exchange(total, step));
                }
                if (pack < packs) op.accumulate(global_total(label, pack, c), total);
            }
        }
    }

    DEVICE void write_results() const {
        constexpr int N = SPAN > 1 ? 2 : 4;
        each_batch<N>(p.uniques * packs, [&](const Batch<N>& batch) {
            Totals totals[N] = {};
            Index counts[N];
            UNROLL for (int j = 0; j < N; ++j) {
                Index label = batch.clamped(j) / packs, pack = batch.clamped(j) % packs;
                counts[j] = p.counts ? p.counts[label] : 0;
                if (!batch.has(j)) continue;
                UNROLL for (u32 c = 0; c < SPAN; ++c) totals[j].at[c] = *global_total(label, pack, c);
            }
            UNROLL for (int j = 0; j < N; ++j) {
                if (batch.has(j)) write_result(op, p, batch.at(j), totals[j], counts[j]);
            }
        });
    }

public:
    DEVICE explicit Scatter(const ReduceParams& p)
        : p(p),
          op(p),
          packs(columns_of(p.values) / SPAN),
          stripes(WIDE ? divide_up<Index>(packs, 32) : 1),
          team(1 << bit_length(least<Index>(packs, 32) - 1)) {
        u64 fitting = CACHE_TOTALS / (32 * SPAN) / stripes;
        u64 worthwhile =
            p.values.rows / grid_blocks() * team / 32;  // each line has to be cleared and flushed
        lines = 1 << bit_length(least<u64>(least(fitting, worthwhile), MAX_LINES)) >> 1;
    }

    DEVICE void run(Grid& grid) const {
        fill((Totals*)p.totals, p.uniques * packs, Totals{});
        grid.arrive();
        bool all_fit = p.uniques <= lines;
        block_for(lines, [&](u32 line) { memory().tags[line] = all_fit ? line : NONE; });
        if (lines && !all_fit) elect_labels();
        fill_shared(memory().cache, used_lines() * stripes * 32 * sizeof(Totals), 0);
        grid.wait();
        add_rows();
        __syncthreads();
        flush_cache();
        if (p.reduction == Reduction::SUM && p.totals == p.out) return;
        grid.sync();
        write_results();
    }
};

KERNEL(THREADS, 1) scatter(const __grid_constant__ ReduceParams p) {
    Grid grid(p.barrier);
    // Transposed totals cannot lie in the result, so only those that are wider than it can use packs.
    if constexpr (WIDE && accumulator == Accumulator::NARROW_FLOAT) {
        if (p.values.vectors && p.values.columns >= 16) return Scatter<4>(p).run(grid);
    }
    Scatter<1>(p).run(grid);
}
