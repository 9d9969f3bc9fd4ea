// A bitmap that also holds, beside each 32 bits, the number of set bits before them. One load gives a rank.
#pragma once
#include "grid.cuh"

struct alignas(2 * sizeof(Index)) Cell {
    u32 bits;
    Index before;

    DEVICE Index rank(u32 position) const { return before + __popc(bits & ((1u << position % 32) - 1)); }
};

DEVICE Index cells_for(u64 bits) { return (bits + 31) / 32; }

DEVICE void clear_cells(Cell* cells, Index length) { fill((u64*)cells, length * (sizeof(Cell) / 8), u64(0)); }

// Number the set bits, and return how many there are. It ends with a grid barrier.
DEVICE Index rank_cells(Cell* cells, Index length, Range* partials, Grid& grid) {
    Index span = divide_up<Index>(length, grid_threads()) * 32;
    Index begin = minimum<Index>(grid_thread() / 32 * span, length), end = minimum(begin + span, length);
    Index present = 0, total;
    _Pragma("unroll 4") for (Index i = begin + lane_id(); i < end; i += 32) present += __popc(cells[i].bits);
    Index rank = __shfl_sync(FULL_WARP, block_exclusive_sum(present, total), 0);
    if (length > THREADS) {
        Index* sums = (Index*)partials;
        if (thread_id() == 0) sums[block_id()] = total;
        grid.sync();
        Index before = 0, all = 0;
        ROLLED for (u32 block = lane_id(); block < grid_blocks(); block += 32) {
            all += sums[block], before += block < block_id() ? sums[block] : 0;
        }
        rank += warp_sum(before), total = warp_sum(all);
    } else {  // the first block has them all
        block_exclusive_sum(Index(thread_id() < length ? __popc(cells[thread_id()].bits) : 0), total);
    }
    ROLLED for (Index base = begin; base < end; base += 4 * 32) {
        Batch<4> batch{base + lane_id(), 32, end};
        u32 counts[4];
        UNROLL for (int j = 0; j < 4; ++j) counts[j] = batch.has(j) ? __popc(cells[batch.at(j)].bits) : 0;
        UNROLL for (int j = 0; j < 4; ++j) {
            u32 through = warp_inclusive_sum(counts[j]);
            if (batch.has(j)) cells[batch.at(j)].before = rank + through - counts[j];
            rank += __shfl_sync(FULL_WARP, through, 31);
        }
    }
    grid.sync();
    return total;
}

// Calls `use(rank, position)` for each set bit. Neighbouring lanes get neighbouring ranks.
template <class Use>
DEVICE void each_bit(const Cell* cells, Index length, Use use) {
    // A warp takes short stretches from far apart, since the set bits may crowd together.
    u32 warps = grid_threads() / 32, warp = warp_id() * grid_blocks() + block_id(),
        span = length > 2 * warps ? 4 : 1;
    ROLLED for (Index base = warp * span; base < length; base += 32 * warps) {
        Index own = base + (lane_id() & -span) * warps + (lane_id() & (span - 1));
        Cell cell = own < length ? cells[own] : Cell{0, 0};
        if (!__any_sync(FULL_WARP, cell.bits)) continue;
        u32 through = warp_inclusive_sum(u32(__popc(cell.bits))), count = __shfl_sync(FULL_WARP, through, 31);
        Index offset = cell.before + __popc(cell.bits) - through;
        ROLLED for (u32 i = lane_id(); i - lane_id() < count; i += 32) {
            u32 lane = 0, bit = 0;
            UNROLL for (int step = 16; step; step >>= 1) {
                if (__shfl_sync(FULL_WARP, through, lane + step - 1) <= i) lane += step;
            }
            u32 bits = __shfl_sync(FULL_WARP, cell.bits, lane);
            u32 from_top = __shfl_sync(FULL_WARP, through, lane) - i;
            UNROLL for (int step = 16; step; step >>= 1) {
                if (u32(__popc(bits >> (bit + step))) >= from_top) bit += step;
            }
            Index rank = __shfl_sync(FULL_WARP, offset, lane) + i,
                  position = 32 * __shfl_sync(FULL_WARP, own, lane) + bit;
            if (i < count) use(rank, position);
        }
    }
}
