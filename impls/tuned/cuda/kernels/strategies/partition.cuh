// Classifies a tile of rows by the splitters, and orders it by bucket in shared memory.
#pragma once
#include "splitters.cuh"

namespace sort {
struct PartitionStorage {
    SharedSplitters splitters;
    union {
        Index splitter_firsts[MAX_BUCKETS];  // the first row that equals each splitter
        Index shifts[MAX_BUCKETS];  // in `distribute`, by group: from a place in the tile to a position
    };
    u32 code_sizes[2 * MAX_BUCKETS];
    u16 guide[CAPACITY];  // by the Classifier's cell: the splitters before it
    union {
        Key tile_keys[TILE];
        u32 tile_tails[TILE];  // once the keys are stored
    };
    union {
        u32 cell_sizes[CAPACITY];  // while a Classifier is set up
        u32 tags[TILE];            // by row: its code, and above 16 bits its turn among that code's rows
        u32 tile_order[TILE];      // by place: the row, and above 16 bits its code
    };
};

DEVICE PartitionStorage& tile_storage() { return pool_as<PartitionStorage>(); }
DEVICE u32* code_sizes() { return tile_storage().code_sizes; }
DEVICE Key* tile_keys() { return tile_storage().tile_keys; }
DEVICE u32* tags() { return tile_storage().tags; }
DEVICE u32* tile_order() { return tile_storage().tile_order; }

// Finds keys among the splitters: by interpolation to a cell, and by binary search from there.
class Classifier {
    u32 splitters, cells, reach;  // `reach` is the most splitters in a cell
    Key high;
    Interpolation linear;
    u32 log_factor = 0;  // set if the cells grow with their distance from the least splitter

    static DEVICE u32 logarithm(Key distance) { return __float_as_uint(float(distance | 1)) - (127 << 23); }

    DEVICE u32 cell_of(Key key) const {
        return log_factor ? __umulhi(logarithm(key - linear.low), log_factor) : linear(key);
    }

    // Counts each cell's splitters, and returns the greatest count.
    DEVICE u32 fill_cells() const {
        __shared__ u32 fullest;
        u32 own = 0, *sizes = tile_storage().cell_sizes;
        __syncthreads();
        fill_shared(sizes, 4 * cells, 0);
        if (thread_id() == 0) fullest = 0;
        __syncthreads();
        block_for(splitters, [&](u32 i) {
            own = maximum(own, atomicAdd(&sizes[cell_of(shared_splitters().keys[i])], 1u) + 1);
        });
        if (own = warp_max(own); lane_id() == 0) atomicMax(&fullest, own);
        __syncthreads();
        return fullest;
    }

public:
    DEVICE explicit Classifier(u32 splitters)
        : splitters(splitters),
          cells(splitters < MAX_LOCAL_BUCKETS ? minimum(3 * THREADS, CAPACITY) : CAPACITY),
          high(shared_splitters().keys[maximum(splitters, 1u) - 1]),
          linear(shared_splitters().keys[0], high, cells) {
        reach = fill_cells();
        if (reach >= CROWDED_CELL) {  // as when small ids are the frequent ones
            log_factor =
                u32(__fdividef((cells - 1) * 4294967296.0f, float(logarithm(high - linear.low) + (1 << 23))));
            if (u32 fullest = fill_cells(); fullest <= reach / 2)
                reach = fullest;
            else
                log_factor = 0, fill_cells();
        }
        block_scan<u32>(
            cells, [&](u32 i) { return tile_storage().cell_sizes[i]; },
            [&](u32 i, u32 sum) { tile_storage().guide[i] = sum; });
    }

    DEVICE u32 splitter_count() const { return splitters; }

    // Codes that go by the keys alone.
    template <int N>
    DEVICE void classify(const Key (&keys)[N], u32 (&codes)[N]) const {
        const Key* bounds = shared_splitters().keys;
        UNROLL for (int j = 0; j < N; ++j) codes[j] =
            tile_storage().guide[cell_of(minimum(maximum(keys[j], linear.low), high))];
        ROLLED for (u32 left = reach; left; left /= 2) {
            u32 step = (left + 1) / 2;  // powers of two would bring all lanes to one bank
            UNROLL for (int j = 0; j < N; ++j) {
                if (bounds[minimum(codes[j] + step - 1, splitters)] < keys[j]) codes[j] += step;
            }
        }
        UNROLL for (int j = 0; j < N; ++j) {
            if (bounds[codes[j]] == keys[j] && codes[j] < splitters) codes[j] += EQUAL;
        }
    }
};

// Fill `tile_keys()` and `tags()`, and count the codes. Returns what it saw of single elements.
DEVICE u32 tag_tile(const Matrix& m, Rows rows, Index base, u32 length, const Classifier& classifier,
                    bool with_rows) {
    constexpr int N = 4;
    DEVICE_ASSERT(length <= TILE);
    constexpr u32 OPEN = 1 << 15;  // the key ties with a splitter's, and the rows must decide
    bool any_open = false, open = (!FLAT || HASHED) && !found.layout.exact,
         apart = FLAT && FLOATING && found.layout.nan_apart;
    u32 seen = 0;
    auto tag = [&](u32 i, u32 code) {
        if (with_rows && code >= EQUAL)
            atomicMin(&tile_storage().splitter_firsts[code - EQUAL], rows(base + i));
        tags()[i] = code | atomicAdd(&code_sizes()[code], 1u) << 16;
    };
    ROLLED for (u32 first = warp_id() * 32 * N + lane_id(); first < length; first += N * THREADS) {
        Batch<N> batch{base + first, 32, base + length};
        Key keys[N];
        u32 codes[N];
        if (load_keys(m, batch, keys, rows)) seen |= PLUS_ZERO;
        classifier.classify(keys, codes);
        u32 equal = 0;
        if (NARROW && !HASHED && open) {
            Index own[N], others[N];
            UNROLL for (int j = 0; j < N; ++j) {
                own[j] = batch.clamped(j), others[j] = shared_splitters().rows[codes[j] % EQUAL];
                equal |= (codes[j] >= EQUAL) << j;
            }
            equal = plainly_equal(m, equal, own, others);
        }
        UNROLL for (int j = 0; j < N; ++j) {
            if (!batch.has(j)) break;
            u32 i = first + 32 * j;
            if (apart && keys[j] == NAN_KEY) codes[j] = APART, seen |= ANY_NAN;
            tile_keys()[i] = keys[j];
            if (open && codes[j] >= EQUAL && !(equal >> j & 1))
                tags()[i] = codes[j] + OPEN, any_open = true;
            else
                tag(i, codes[j]);
        }
    }
    if (FLAT && !HASHED ? (__syncthreads(), true) : !__syncthreads_or(any_open)) return seen;
    block_for(length, [&](u32 i) {
        if (!(tags()[i] & OPEN)) return;
        u32 place =
            locate(m, tags()[i] - OPEN - EQUAL, classifier.splitter_count(), tile_keys()[i], rows(base + i));
        tag(i, place / 2 + place % 2 * EQUAL);
    });
    __syncthreads();
    return seen;
}

// Comes before a block's first tile, and before the Classifier is made.
DEVICE void clear_code_sizes(u32 buckets) {
    DEVICE_ASSERT(buckets < MAX_BUCKETS);
    fill_shared(code_sizes(), 4 * (buckets + 1), 0);
    fill_shared(code_sizes() + EQUAL, 4 * buckets, 0);
    fill_shared(tile_storage().splitter_firsts, sizeof(Index) * buckets, ~0u);
}

// Adds the rows that equalled splitter i to slot `first_slot + i * slot_step`.
DEVICE void flush_equal_rows(const SortSpace& s, u32 splitters, u32 first_slot, u32 slot_step,
                             bool with_rows) {
    block_for(splitters, [&](u32 i) {
        u32 count = code_sizes()[EQUAL + i], slot = first_slot + i * slot_step;
        if (!count) return;
        atomicAdd(&s.splitter_counts[slot], Index(count));
        if (with_rows) atomicMin(&s.splitters.rows[slot], tile_storage().splitter_firsts[i]);
        code_sizes()[EQUAL + i] = 0;
    });
}

// A block flushes its 32-bit counts after this many tiles, long before they could overflow.
constexpr u32 TILES_PER_FLUSH = 1 << 16;

// Turns the buckets' sizes into their starts, and the tags into `tile_order()`. Calls `scanned()` once the
// starts are known, and then `placed(row, place, code)` for each row. It returns how many move. It ends with
// a block barrier.
template <class Scanned, class Placed>
DEVICE u32 order_tile(u32 length, u32 buckets, Scanned scanned, Placed placed) {
    u32 own[TILE_ITEMS] = {}, *sizes = code_sizes();
    each_own<TILE_ITEMS>(length, [&](u32 j, u32 i) { own[j] = tags()[i]; });
    u32 moving = block_scan<u32>(
        buckets + 1, [&](u32 i) { return sizes[i]; }, [&](u32 i, u32 sum) { sizes[i] = sum; });
    scanned();
    each_own<TILE_ITEMS>(length, [&](u32 j, u32 i) {
        u32 code = own[j] % 65536, place = TILE + code - EQUAL;
        if (code < EQUAL) {
            place = sizes[code] + (own[j] >> 16);
            DEVICE_ASSERT(place < moving);
            tile_order()[place] = i | code << 16;
        }
        placed(i, place, code);
    });
    __syncthreads();
    return moving;
}
}  // namespace sort
