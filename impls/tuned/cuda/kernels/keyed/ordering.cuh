// Places rows by their labels, keeping the order of equal ones. Labels are ranks, so no key is read or
// compared again: one counting pass serves up to 2^DIGIT_BITS uniques, and each further pass as many times
// more.
#pragma once
#include "../common/grid.cuh"
#include "params.h"

struct alignas(2 * sizeof(Index)) Placed {
    Index label, row;
};

namespace ordering {
constexpr u32 DIGITS = 1 << DIGIT_BITS, WARPS = THREADS / 32;
constexpr u32 TABLE_BYTES = DIGITS * (2 * sizeof(Index) + 2 * WARPS);
constexpr u32 N = least<u32>(8, (POOL_BYTES - TABLE_BYTES) / THREADS / sizeof(Placed)), TILE = N * THREADS;

// By digit: where the block's next row goes; that less its place in the tile; and each warp's first place in
// the tile.
DEVICE Index* cursors() { return pool_at<Index>(0); }
DEVICE Index* shifts() { return cursors() + DIGITS; }
DEVICE u16* places(u32 warp) { return (u16*)(shifts() + DIGITS) + warp * DIGITS; }
DEVICE Placed* staged() { return pool_at<Placed>(TABLE_BYTES); }

// Each block takes one stretch of the rows.
struct Pass {
    const i64* inverse;
    const Placed* source;  // null for the first pass, which reads the inverse
    Index begin, end;
    u32 shift, bits;

    DEVICE Placed read(Index i) const { return source ? source[i] : Placed{Index(inverse[i]), i}; }
    DEVICE u32 digit_of(const Placed& item) const { return item.label >> shift & ((1u << bits) - 1); }

    DEVICE void count(Index* histograms) const {
        block_for(DIGITS, [](u32 digit) { shifts()[digit] = 0; });
        __syncthreads();
        ROLLED for (Index first = begin + thread_id(); first < end; first += 8 * THREADS) {
            Batch<8> batch{first, THREADS, end};
            u32 digits[8];
            UNROLL for (int j = 0; j < 8; ++j) digits[j] = digit_of(read(batch.clamped(j)));
            UNROLL for (int j = 0; j < 8; ++j) {
                if (batch.has(j)) atomicAdd(&shifts()[digits[j]], Index(1));
            }
        }
        __syncthreads();
        block_for(1 << bits, [&](u32 digit) {
            histograms[(block_id() << bits) + digit] = shifts()[digit];
            cursors()[digit] = shifts()[digit] = 0;
        });
    }

    DEVICE void start_cursors(const Index* histograms) const {
        u32 digit = thread_id() % (1 << bits);
        Index before = 0, all = 0, total;
        _Pragma("unroll 8") for (u32 i = thread_id(); i < grid_blocks() << bits; i += THREADS) {
            all += histograms[i], before += i >> bits < block_id() ? histograms[i] : 0;
        }
        atomicAdd(&cursors()[digit], before), atomicAdd(&shifts()[digit], all);
        __syncthreads();
        bool owns = thread_id() == digit;
        Index lower = block_exclusive_sum(owns ? shifts()[digit] : 0, total);
        if (owns) cursors()[digit] += lower;
    }

    // For a whole warp: how many of its earlier rows have this digit.
    DEVICE u32 take_turn(u32 digit, bool active) const {
        u32 peers = __ballot_sync(FULL_WARP, active);
        UNROLL for (u32 bit = 0; bit < DIGIT_BITS; ++bit) {
            if (bit >= bits) break;
            bool set = digit >> bit & 1;
            peers &= __ballot_sync(FULL_WARP, set) ^ (set ? 0 : FULL_WARP);
        }
        u32 turn = places(warp_id())[digit] + __popc(peers & lanes_below());
        __syncwarp();
        if (peers >> lane_id() == 1) places(warp_id())[digit] = turn + 1;
        __syncwarp();
        return turn;
    }

    // Calls `put(place, item)` for a tile's rows, neighbouring lanes mostly with neighbouring places.
    template <class Put>
    DEVICE void move_tile(Index base, Put put) const {
        Batch<N> batch{base + warp_id() * 32 * N + lane_id(), 32, least<Index>(base + TILE, end)};
        Placed items[N];
        u32 turns[N], digit = thread_id(), size = 0, length;
        UNROLL for (u32 j = 0; j < N; ++j) items[j] = read(batch.clamped(j));
        if (u32 next = least<Index>(end - batch.end, TILE); source)
            prefetch(source + batch.end, next);
        else
            prefetch(inverse + batch.end, next);
        ROLLED for (u32 i = lane_id(); i < DIGITS / 8; i += 32)((Quad*)places(warp_id()))[i] = {};
        __syncwarp();
        UNROLL for (u32 j = 0; j < N; ++j) turns[j] = take_turn(digit_of(items[j]), batch.has(j));
        __syncthreads();
        bool owns = digit < 1 << bits;
        if (owns) _Pragma("unroll 8") for (u32 warp = 0; warp < WARPS; ++warp) size += places(warp)[digit];
        u32 place = block_exclusive_sum(size, length);
        if (owns) {
            shifts()[digit] = cursors()[digit] - place, cursors()[digit] += size;
            _Pragma("unroll 8") for (u32 warp = 0; warp < WARPS; ++warp) {
                size = places(warp)[digit], places(warp)[digit] = place, place += size;
            }
        }
        __syncthreads();
        UNROLL for (u32 j = 0; j < N; ++j) {
            if (batch.has(j)) staged()[places(warp_id())[digit_of(items[j])] + turns[j]] = items[j];
        }
        __syncthreads();
        each_own<N>(length, [&](u32, u32 i) {
            Placed item = staged()[i];
            put(shifts()[digit_of(item)] + i, item);
        });
    }
};

// Writes the rows to `order` if that is set. Otherwise returns them with their labels, after a grid barrier.
DEVICE const Placed* place_rows(const i64* inverse, Index rows, u64 uniques, const OrderSpace& space,
                                i64* order, Grid& grid) {
    u32 passes = counting_passes(uniques), bits = divide_up<u32>(bit_length(uniques - 1), passes);
    Index share = divide_up<Index>(rows, 32 * grid_blocks()) * 32,
          begin = least<Index>(block_id() * share, rows);
    Pass pass{inverse, nullptr, begin, least(begin + share, rows), 0, bits};
    ROLLED for (u32 number = 0; number < passes; ++number) {
        Placed* target = space.buffers[number % 2];
        bool finishes = order && number == passes - 1;
        pass.count(space.histograms);
        grid.sync();
        pass.start_cursors(space.histograms);
        ROLLED for (Index base = pass.begin; base < pass.end; base += TILE) {
            pass.move_tile(base, [&](Index place, const Placed& item) {
                finishes ? void(order[place] = item.row) : void(target[place] = item);
            });
        }
        if (!finishes) grid.sync();
        pass.source = target, pass.shift += bits;
    }
    return pass.source;
}
}  // namespace ordering
