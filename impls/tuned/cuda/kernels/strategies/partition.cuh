// One pass that orders each tile of rows by bucket, and stores its keys in the tile's own place. A bucket is
// then a short segment of every tile. Rows that equal a splitter are only counted, so hot keys never move.
#pragma once
#include "../common/labels.cuh"
#include "splitters.cuh"

namespace sort {
// A row's code is its bucket, or EQUAL plus the splitter that it equals, or APART for a NaN that gets no key.
// Its place is its item's in the tile, or else TILE plus its code minus EQUAL.
constexpr u32 EQUAL = MOST_BUCKETS, APART = 2 * MOST_BUCKETS - 1, TILE = TILE_ITEMS * THREADS;

// What a sort keeps track of, besides the keys.
struct Tracked {
    bool rows, counts, labels;
};

// Its tail spares an item a random access to its row. Until the item has a label, it can lie in that place.
DEVICE Tails tails_of(const GroupParams& p, Tracked tracked) {
    return {!has_tail(p.matrix) ? nullptr
            : tracked.labels    ? (u32*)p.out.inverse
                                : p.scratch.sort.tails,
            tracked.labels};
}

// Where a bucket's items start in a tile, and those of the bucket before end. A block writes those of one
// tile and reads those of one bucket, so they lie in short runs of either.
DEVICE u16& bucket_start(const SortSpace& s, const Cuts& cuts, u32 bucket, Index tile) {
    return s.offsets[(bucket / BUCKET_GROUP * cuts.tiles + tile) * BUCKET_GROUP + bucket % BUCKET_GROUP];
}

// An item's label is parked in the inverse, at the item's position. These two are if they have no array.
DEVICE u16* place_at(const GroupParams& p, Index row) {
    return sizeof(Index) == 4 ? parked_short(p, row, 0) : p.scratch.sort.places + row;
}
DEVICE u16* origin_at(const GroupParams& p, Index source) {
    return p.scratch.sort.origins ? p.scratch.sort.origins + source : parked_short(p, source, 1);
}

// Shared memory, behind the splitters.
DEVICE Index* splitter_firsts() { return shared_splitters().rows + MOST_BUCKETS; }
DEVICE u32* code_sizes() { return (u32*)(splitter_firsts() + MOST_BUCKETS); }
DEVICE u16* guide() { return (u16*)(code_sizes() + 2 * MOST_BUCKETS); }  // by cell: the splitters before it
DEVICE Key* tile_keys() { return (Key*)(guide() + CAPACITY); }
// A row's code, and its turn among that code's rows.
DEVICE u32* tags() { return (u32*)(tile_keys() + TILE); }
DEVICE u16* tile_order() { return (u16*)tags(); }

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

    // Count each cell's splitters in `tags()`, and return the most.
    DEVICE u32 fill_cells() const {
        __shared__ u32 fullest;
        u32 own = 0;
        __syncthreads();
        fill_shared(tags(), 4 * cells, 0);
        if (thread_id() == 0) fullest = 0;
        __syncthreads();
        block_for(splitters, [&](u32 i) {
            own = most(own, atomicAdd(&tags()[cell_of(shared_splitters().keys[i])], 1u) + 1);
        });
        if (own = warp_most(own); lane_id() == 0) atomicMax(&fullest, own);
        __syncthreads();
        return fullest;
    }

public:
    DEVICE explicit Classifier(u32 splitters)
        : splitters(splitters),
          cells(splitters < MOST_SHARES ? least(3 * THREADS, CAPACITY) : CAPACITY),
          high(shared_splitters().keys[splitters - 1]),
          linear(shared_splitters().keys[0], high, cells) {
        constexpr u32 CROWDED = 32;
        if (thread_id() == 0) shared_splitters().keys[splitters] = ~Key(0);
        reach = fill_cells();
        if (reach >= CROWDED) {  // as when small ids are the frequent ones
            log_factor =
                u32(__fdividef((cells - 1) * 4294967296.0f, float(logarithm(high - linear.low) + (1 << 23))));
            if (u32 fullest = fill_cells(); fullest <= reach / 2)
                reach = fullest;
            else
                log_factor = 0, fill_cells();
        }
        block_scan<u32>(cells, [&](u32 i) { return tags()[i]; }, [&](u32 i, u32 sum) { guide()[i] = sum; });
    }

    // Codes that go by the keys alone.
    template <int N>
    DEVICE void classify(const Key (&keys)[N], u32 (&codes)[N]) const {
        const Key* bounds = shared_splitters().keys;
        UNROLL for (int j = 0; j < N; ++j) codes[j] =
            guide()[cell_of(least(most(keys[j], linear.low), high))];
        ROLLED for (u32 left = reach; left; left /= 2) {
            u32 step = (left + 1) / 2;  // powers of two would bring all lanes to one bank
            UNROLL for (int j = 0; j < N; ++j) {
                if (bounds[least(codes[j] + step - 1, splitters)] < keys[j]) codes[j] += step;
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
    constexpr u32 OPEN = 1 << 15;  // the key ties with a splitter's, and the rows must decide
    bool any_open = false, open = (!FLAT || HASHED) && !found.layout.exact,
         apart = FLAT && FLOATING && found.layout.nan_apart;
    u32 seen = 0;
    auto tag = [&](u32 i, u32 code) {
        if (with_rows && code >= EQUAL) atomicMin(&splitter_firsts()[code - EQUAL], rows(base + i));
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
        u32 place = locate(m, tags()[i] - OPEN - EQUAL, found.splitters, tile_keys()[i], rows(base + i));
        tag(i, place / 2 + place % 2 * EQUAL);
    });
    __syncthreads();
    return seen;
}

DEVICE void store_tile(const GroupParams& p, const Cuts& cuts, Index tile, Index base, u32 length,
                       u32 buckets, Tracked tracked) {
    const SortSpace& s = p.scratch.sort;
    u32 own[TILE_ITEMS] = {}, *sizes = code_sizes();
    each_own<TILE_ITEMS>(length, [&](u32 j, u32 i) { own[j] = tags()[i]; });
    u32 moving = block_scan<u32>(
        buckets + 1, [&](u32 i) { return sizes[i]; }, [&](u32 i, u32 sum) { sizes[i] = sum; });
    each_own<TILE_ITEMS>(length, [&](u32 j, u32 i) {
        u32 code = own[j] % 65536, place = TILE + code - EQUAL;
        if (code < EQUAL) tile_order()[place = sizes[code] + (own[j] >> 16)] = i;
        if (tracked.labels) *place_at(p, base + i) = place;
    });
    __syncthreads();
    block_for(buckets + 1, [&](u32 i) { bucket_start(s, cuts, i, tile) = sizes[i], sizes[i] = 0; });
    _Pragma("unroll 2") for (u32 place = thread_id(); place < moving; place += THREADS) {
        u32 i = tile_order()[place];
        s.items[base + place] = tile_keys()[i];
        if (tracked.rows) *origin_at(p, base + place) = base + i;
    }
    __syncthreads();
    Tails target = tails_of(p, tracked);
    if (!target.first) return;
    u32* tails = (u32*)tile_keys();
    each_own<TILE_ITEMS>(length, [&](u32 j, u32 i) { own[j] = tail_of(p.matrix, base + i); });
    each_own<TILE_ITEMS>(length, [&](u32 j, u32 i) { tails[i] = own[j]; });
    __syncthreads();
    block_for(moving, [&](u32 place) { *target.at(base + place) = tails[tile_order()[place]]; });
    __syncthreads();
}

// The position that the item at `source` came from. It lies in the same tile, so its low bits tell it.
DEVICE Index origin_of(Index source, u16 low_bits) { return source + short(low_bits - source); }

DEVICE void partition(const GroupParams& p, Rows rows, const Cuts& cuts, Tracked tracked) {
    const SortSpace& s = p.scratch.sort;
    u32 splitters = found.splitters, seen = 0;
    fill_shared(code_sizes(), 4 * (splitters + 2), 0), fill_shared(code_sizes() + EQUAL, 4 * splitters, 0);
    if (tracked.rows) fill_shared(splitter_firsts(), sizeof(Index) * splitters, ~0u);
    grid_for(splitters, [&](u32 i) { s.splitters.keys[i] = shared_splitters().keys[i]; });
    Classifier classifier(splitters);
    ROLLED for (Index tile = block_id(); tile < cuts.tiles; tile += grid_blocks()) {
        Index base = tile * cuts.tile_length;
        u32 length = least<Index>(cuts.tile_length, rows.count - base);
        seen |= tag_tile(p.matrix, rows, base, length, classifier, tracked.rows);
        store_tile(p, cuts, tile, base, length, splitters + 1, tracked);
    }
    if (FLAT && FLOATING) note(seen);
    block_for(splitters, [&](u32 i) {
        u32 count = code_sizes()[EQUAL + i];
        if (count) atomicAdd(&s.splitter_counts[i], Index(count));
        if (count && tracked.rows) atomicMin(&s.splitters.rows[i], splitter_firsts()[i]);
    });
}
}  // namespace sort
