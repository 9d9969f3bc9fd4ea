// The values of reduce_by_key, given the inverse of the keys: adds each row to its label's totals with
// atomics.
//
// Frequent labels must not queue for one address. So each block keeps a direct-mapped cache of totals in
// shared memory, whose lines go to the labels that are most frequent in a sample.
// If the totals of all labels would not stay in the L2 cache, each pass over the rows takes a range of
// labels.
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
static_assert(SAMPLES_PER_THREAD * THREADS < 1 << 16, "a bid holds a sample's votes and its number");

DEVICE ScatterMemory& memory() { return pool_as<ScatterMemory>(); }

// The lanes of a warp take neighbouring columns, so that an atomic instruction touches few sectors.
class Scatter {
    const ReduceParams& p;
    Op op;
    Index columns;
    Index stripes;  // in a row. A stripe is the 32 columns that a warp takes together.
    u32 team;       // the lanes that share a row
    u32 lines;      // zero or a power of two

    // The labels of one pass over the rows, and their totals.
    struct Pass {
        Index first, labels;
        Total* totals;

        DEVICE bool has(Index label) const { return label - first < labels; }
    };

    DEVICE u32 used_lines() const { return minimum<u64>(lines, p.uniques); }

    DEVICE Total* cached_total(u32 line, Index stripe) const {
        return &memory().cache[(line * stripes + stripe) * 32 + lane_id()];
    }

    DEVICE Total* global_total(const Pass& pass, Index label, Index column) const {
        return pass.totals + (label - pass.first) * columns + column;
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

    // Its loads let the L2 cache evict their lines first, in favour of the totals.
    DEVICE void add_rows(const Pass& pass) const {
        constexpr int N = 8;
        u32 warp_rows = 32 / team;
        Index tasks = divide_up<Index>(p.values.rows, N * warp_rows) * stripes;
        ROLLED for (Index task = warp_id() * grid_blocks() + block_id(); task < tasks;
                    task += grid_threads() / 32) {
            Index stripe = WIDE ? task % stripes : 0;
            Index column = 32 * stripe + (lane_id() & (team - 1));
            if (column >= columns) continue;
            Index first_row = (WIDE ? task / stripes : task) * N * warp_rows + lane_id() / team;
            Batch<N> batch{first_row, warp_rows, Index(p.values.rows)};
            Index labels[N];
            Word words[N];
            UNROLL for (int j = 0; j < N; ++j) {
                labels[j] = __ldcs((const Index*)&p.inverse[batch.clamped(j)]);
                words[j] = __ldcs(address_of(p.values, batch.clamped(j), column));
            }
            UNROLL for (int j = 0; j < N; ++j) {
                if (!batch.has(j) || !pass.has(labels[j])) continue;
                Total own = op.start(canonical(p.values, words[j]));
                u32 line = labels[j] & (lines - 1);
                if (lines && memory().tags[line] == labels[j])
                    op.accumulate(cached_total(line, stripe), own);
                else
                    op.accumulate(global_total(pass, labels[j], column), own);
            }
        }
    }

    DEVICE void flush_cache(const Pass& pass) const {
        ROLLED for (u32 i = warp_id(); i < used_lines() * stripes; i += THREADS / 32) {
            u32 line = WIDE ? i / stripes : i;
            u32 stripe = WIDE ? i % stripes : 0;
            Index label = memory().tags[line], column = 32 * stripe + lane_id();
            if (!pass.has(label)) continue;
            Total total = *cached_total(line, stripe);
            ROLLED for (u32 step = 16; step >= team; step /= 2) total =
                op.combine(total, exchange(total, step));
            if (column < columns) op.accumulate(global_total(pass, label, column), total);
        }
    }

    DEVICE void write_results(const Pass& pass) const {
        constexpr int N = 4;
        each_batch<N>(pass.labels * columns, [&](const Batch<N>& batch) {
            Total totals[N] = {};
            Index counts[N];
            UNROLL for (int j = 0; j < N; ++j) {
                counts[j] = p.counts ? __ldcs(&p.counts[pass.first + batch.clamped(j) / columns]) : 0;
                if (batch.has(j)) totals[j] = pass.totals[batch.at(j)];
            }
            UNROLL for (int j = 0; j < N; ++j) {
                if (batch.has(j))
                    ((Op::Out*)p.out)[pass.first * columns + batch.at(j)] = op.finish(totals[j], counts[j]);
            }
        });
    }

    DEVICE void start_cache() const {
        bool all_fit = p.uniques <= lines;
        block_for(lines, [&](u32 line) { memory().tags[line] = all_fit ? line : NONE; });
        if (lines && !all_fit) elect_labels();
        fill_shared(memory().cache, used_lines() * stripes * 32 * sizeof(Total), 0);
    }

public:
    DEVICE explicit Scatter(const ReduceParams& p)
        : p(p),
          op(p),
          columns(columns_of(p.values)),
          stripes(WIDE ? divide_up<Index>(columns, 32) : 1),
          team(1 << bit_length(minimum<Index>(columns, 32) - 1)) {
        u64 fitting = CACHE_TOTALS / 32 / stripes;
        u64 worthwhile = p.values.rows / grid_blocks() * team / 32;  // a line has to be cleared and flushed
        lines = 1 << bit_length(minimum<u64>(minimum(fitting, worthwhile), MAX_LINES)) >> 1;
    }

    DEVICE void run(Grid& grid) const {
        ROLLED for (Index first = 0; first < p.uniques; first += p.pass_labels) {
            Total* totals = p.totals ? (Total*)p.totals : (Total*)p.out + first * columns;
            Pass pass{first, minimum<Index>(p.pass_labels, p.uniques - first), totals};
            if (first) grid.sync();
            fill(totals, pass.labels * columns, Total{});
            grid.arrive();
            if (!first) start_cache();
            grid.wait();
            add_rows(pass);
            __syncthreads();
            flush_cache(pass);
            if (p.reduction == Reduction::SUM && !p.totals) continue;
            grid.sync();
            write_results(pass);
        }
    }
};

KERNEL(THREADS, 1) scatter(const __grid_constant__ ReduceParams p) {
    Grid grid(p.barrier);
    Scatter(p).run(grid);
}
