// Orders rows by their labels, keeping the order of equal ones: return_order, and the first step of
// gather.cu.
//
// It is a radix sort of the labels. Those are ranks, so one pass serves up to 2^DIGIT_BITS uniques, and each
// further pass as many times more.
#include "common/grid.cuh"
#include "keyed/params.h"

constexpr u32 DIGITS = 1 << DIGIT_BITS, WARPS = THREADS / 32;

// By digit.
struct DigitTables {
    Index cursors[DIGITS];  // where the block's next row goes
    Index shifts[DIGITS];   // from a row's place in the tile to its place in the output; at first, counts
    alignas(16) u16 places[WARPS][DIGITS];  // each warp's count, and then its first place in the tile
};

constexpr u32 N = minimum<u32>(8, (POOL_BYTES - sizeof(DigitTables)) / THREADS / sizeof(Placed));
constexpr u32 TILE = N * THREADS;

struct OrderMemory : DigitTables {
    Placed staged[TILE];
};
static_assert(DIGITS <= THREADS && TILE < 1 << 16, "a thread owns a digit, and a place has 16 bits");

DEVICE OrderMemory& memory() { return pool_as<OrderMemory>(); }

// Each block takes one stretch of the rows.
struct Pass {
    const i64* inverse;
    const Placed* source;  // null for the first pass, which reads the inverse
    Index begin, end;
    u32 shift, bits;

    DEVICE Placed read(Index i) const { return source ? source[i] : Placed{Index(inverse[i]), i}; }
    DEVICE u32 digit_of(const Placed& item) const { return item.label >> shift & ((1u << bits) - 1); }

    DEVICE void count(Index* histograms) const {
        block_for(DIGITS, [](u32 digit) { memory().shifts[digit] = 0; });
        __syncthreads();
        ROLLED for (Index first = begin + thread_id(); first < end; first += 8 * THREADS) {
            Batch<8> batch{first, THREADS, end};
            u32 digits[8];
            UNROLL for (int j = 0; j < 8; ++j) digits[j] = digit_of(read(batch.clamped(j)));
            UNROLL for (int j = 0; j < 8; ++j) {
                if (batch.has(j)) atomicAdd(&memory().shifts[digits[j]], Index(1));
            }
        }
        __syncthreads();
        block_for(1 << bits, [&](u32 digit) {
            histograms[(block_id() << bits) + digit] = memory().shifts[digit];
            memory().cursors[digit] = memory().shifts[digit] = 0;
        });
    }

    DEVICE void start_cursors(const Index* histograms) const {
        u32 digit = thread_id() % (1 << bits);
        Index before = 0, all = 0, total;
        _Pragma("unroll 8") for (u32 i = thread_id(); i < grid_blocks() << bits; i += THREADS) {
            all += histograms[i];
            before += i >> bits < block_id() ? histograms[i] : 0;
        }
        atomicAdd(&memory().cursors[digit], before);
        atomicAdd(&memory().shifts[digit], all);
        __syncthreads();
        bool owns = thread_id() == digit;
        Index lower = block_exclusive_sum(owns ? memory().shifts[digit] : 0, total);
        if (owns) memory().cursors[digit] += lower;
    }

    // For a whole warp: how many of its earlier rows have this digit.
    DEVICE u32 rank_in_warp(u32 digit, bool active) const {
        u32 peers = __ballot_sync(FULL_WARP, active);
        UNROLL for (u32 bit = 0; bit < DIGIT_BITS; ++bit) {
            if (bit >= bits) break;
            bool set = digit >> bit & 1;
            peers &= __ballot_sync(FULL_WARP, set) ^ (set ? 0 : FULL_WARP);
        }
        u32 rank = memory().places[warp_id()][digit] + __popc(peers & lanes_below());
        __syncwarp();
        if (peers >> lane_id() == 1) memory().places[warp_id()][digit] = rank + 1;
        __syncwarp();
        return rank;
    }

    // Calls `put(place, item)` for a tile's rows, neighbouring lanes mostly with neighbouring places.
    template <class Put>
    DEVICE void move_tile(Index base, Put put) const {
        Batch<N> batch{base + warp_id() * 32 * N + lane_id(), 32, minimum<Index>(base + TILE, end)};
        Placed items[N];
        u32 ranks[N], digit = thread_id(), size = 0, length;
        UNROLL for (u32 j = 0; j < N; ++j) items[j] = read(batch.clamped(j));
        if (u32 next = minimum<Index>(end - batch.end, TILE); source)
            prefetch(source + batch.end, next);
        else
            prefetch(inverse + batch.end, next);
        ROLLED for (u32 i = lane_id(); i < DIGITS / 8; i += 32)((Quad*)memory().places[warp_id()])[i] = {};
        __syncwarp();
        UNROLL for (u32 j = 0; j < N; ++j) ranks[j] = rank_in_warp(digit_of(items[j]), batch.has(j));
        __syncthreads();
        bool owns = digit < 1 << bits;
        if (owns)
            _Pragma("unroll 8") for (u32 warp = 0; warp < WARPS; ++warp) size += memory().places[warp][digit];
        u32 place = block_exclusive_sum(size, length);
        if (owns) {
            memory().shifts[digit] = memory().cursors[digit] - place;
            memory().cursors[digit] += size;
            _Pragma("unroll 8") for (u32 warp = 0; warp < WARPS; ++warp) {
                size = memory().places[warp][digit];
                memory().places[warp][digit] = place;
                place += size;
            }
        }
        __syncthreads();
        UNROLL for (u32 j = 0; j < N; ++j) {
            if (batch.has(j))
                memory().staged[memory().places[warp_id()][digit_of(items[j])] + ranks[j]] = items[j];
        }
        __syncthreads();
        each_own<N>(length, [&](u32, u32 i) {
            Placed item = memory().staged[i];
            put(memory().shifts[digit_of(item)] + i, item);
        });
    }
};

KERNEL(THREADS, 1) order(const __grid_constant__ OrderParams p) {
    Grid grid(p.barrier);
    u64 uniques = p.total ? *p.total : p.uniques;
    u32 passes = counting_passes(uniques), bits = divide_up<u32>(bit_length(uniques - 1), passes);
    Index rows = p.rows, share = divide_up<Index>(rows, 32 * grid_blocks()) * 32;
    Index begin = minimum<Index>(block_id() * share, rows);
    Pass pass{p.inverse, nullptr, begin, minimum(begin + share, rows), 0, bits};
    ROLLED for (u32 number = 0; number < passes; ++number) {
        Placed* target = p.space.buffers[number % 2];
        bool is_last = number == passes - 1;
        pass.count(p.space.histograms);
        grid.sync();
        pass.start_cursors(p.space.histograms);
        ROLLED for (Index base = pass.begin; base < pass.end; base += TILE) {
            pass.move_tile(base, [&](Index place, const Placed& item) {
                if (is_last && p.order)
                    p.order[place] = item.row;
                else
                    target[place] = item;
            });
        }
        if (!is_last) grid.sync();
        pass.source = target;
        pass.shift += bits;
    }
}
