// Runs of single elements, in one pass. Blocks take tiles in turn. A block learns what precedes its tile from
// the summaries of the tiles since its last one, so no tile waits for another's result.
#include "common/rows.cuh"

constexpr u32 TILE = RUN_ITEMS * THREADS, POSTED = 1u << 31;

// How many heads of runs some rows hold, and the place of the last.
struct Heads {
    Index count, last;

    DEVICE void add(Heads later) { count += later.count, last = maximum(last, later.last); }
    DEVICE void add(Index base, u32 bits) {
        if (bits) add({Index(__popc(bits)), base + 31 - __clz(bits)});
    }
    DEVICE Heads of_warp() const { return {warp_sum(count), warp_max(last)}; }
};

// The heads in the tiles before `tile`, from this block's previous one on.
DEVICE Heads since_last_turn(const u32* summaries, Index tile) {
    __shared__ Heads by_warp[32];
    Heads own{0, 0};
    if (threadIdx.x < minimum<Index>(tile, grid_blocks())) {
        Index other = tile - 1 - threadIdx.x;
        u32 summary;
        while (!(summary = peek(&summaries[other]))) SPIN();
        if (summary != POSTED) own = {summary >> 16 & 0x7fff, other * TILE + (summary & 0xffff)};
    }
    own = own.of_warp();
    if (lane_id() == 0) by_warp[warp_id()] = own;
    __syncthreads();
    return by_warp[lane_id()].of_warp();
}

// A warp's part of a tile, and the word before it.
struct Stretch {
    Batch<RUN_ITEMS> batch;
    Field words[RUN_ITEMS] = {}, edge = 0;

    DEVICE Stretch(const Matrix& m, Index tile)
        : batch{tile * TILE + warp_id() * 32 * RUN_ITEMS + lane_id(), 32, Index(m.rows)} {
        if (tile * TILE >= batch.end) return;
        edge = word_at(m, minimum(maximum<Index>(batch.first - lane_id(), 1), batch.end) - 1, 0);
        UNROLL for (int j = 0; j < RUN_ITEMS; ++j) words[j] = word_at(m, batch.clamped(j), 0);
    }
};

KERNEL(THREADS, 1) consecutive(const __grid_constant__ ConsecutiveParams p) {
    __shared__ Heads by_warp[32];
    const Matrix& m = p.matrix;
    const Outputs& out = p.out;
    Index rows = m.rows, tiles = divide_up<Index>(rows, TILE);
    Grid grid(p.barrier);
    Stretch next(m, block_id());
    if (tiles > 1) fill(p.tiles, tiles, 0u), grid.arrive();
    Heads before{0, 0};
    u32 lane = lane_id(), through = (2u << lane) - 1;
    ROLLED for (Index tile = block_id(); tile < tiles; tile += grid_blocks()) {
        Stretch own = next;
        const Batch<RUN_ITEMS>& batch = own.batch;
        Index base = batch.first - lane_id(), ahead = (tile + 2 * grid_blocks()) * TILE;
        u32 bits[RUN_ITEMS];
        Heads heads{0, 0};
        Field edge = key_of(m, own.edge);
        UNROLL for (int j = 0; j < RUN_ITEMS; ++j) {
            Field key = key_of(m, own.words[j]);
            Field previous = __shfl_sync(FULL_WARP, lane < 31 ? key : edge, (lane + 31) % 32);
            bool head = key != previous || (!j && !batch.first) || (splits_nan(m) && key == NAN_KEY);
            heads.add(base + 32 * j, bits[j] = __ballot_sync(FULL_WARP, batch.has(j) && head));
            edge = key;
        }
        next = Stretch(m, tile + grid_blocks());
        if (m.row_step == 1 && ahead < rows) prefetch(m.data + ahead, minimum<Index>(TILE, rows - ahead));
        if (lane_id() == 0) by_warp[warp_id()] = heads;
        tiles > 1 && tile == block_id() ? grid.wait() : __syncthreads();
        Heads all = by_warp[lane_id()].of_warp();
        heads = (lane_id() < warp_id() ? by_warp[lane_id()] : Heads{0, 0}).of_warp();
        if (threadIdx.x == 0 && tile + 1 < tiles)
            post(&p.tiles[tile], u32(POSTED | all.count << 16 | all.last % TILE));
        before.add(since_last_turn(p.tiles, tile));
        heads.add(before);
        if (tile + 1 == tiles) {
            all.add(before);
            tell_host(p.mailbox, Message{all.count, Strategy::RUNS}.pack());
            if (threadIdx.x == 0 && out.counts && all.count <= out.capacity)
                out.counts[all.count - 1] = rows - all.last;
        }
        UNROLL for (int j = 0; j < RUN_ITEMS; ++j) {
            if (!bits[j] && !out.inverse) continue;
            Index rank = heads.count + __popc(bits[j] & through) - 1;
            bool head = bits[j] >> lane & 1 && rank < out.capacity;
            if (out.inverse && batch.has(j)) __stcs(&out.inverse[batch.at(j)], i64(rank));
            if (head) out.values[rank] = own.words[j];
            if (head && out.counts && rank) {
                Heads earlier = heads;
                earlier.add(base + 32 * j, bits[j] & through >> 1);
                out.counts[rank - 1] = batch.at(j) - earlier.last;
            }
            heads.add(base + 32 * j, bits[j]);
        }
    }
}
