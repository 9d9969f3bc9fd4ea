// Groups and ranks up to CAPACITY items in one block's shared memory.
//
// Interpolation between the least and the greatest key deals the items into many more cells, a bit for each.
// The item that sets a bit is that cell's root, and population counts put the roots in order. An item whose
// key shows that it equals its root follows it. The few others, the strays, enter a binary search tree below
// their root, all at once, by compare-and-swap. So even keys cost a step each, and clustered ones a
// logarithm.
#pragma once
#include "rows.cuh"

// A map from the keys in [low, high] to [0, cells) that keeps their order.
struct Interpolation {
    Key low;
    u32 shift, factor;

    DEVICE Interpolation(Key low, Key high, u32 cells) : low(low) {
        shift = 8 * sizeof(Key) - bit_length((high - low) | 1);
        factor = u32(__fdividef((cells - 1) * 4294967296.0f, float(scaled(high) | 1u << 31)));
    }
    DEVICE u32 scaled(Key key) const { return Key(key - low) << shift >> (8 * sizeof(Key) - 32); }
    DEVICE u32 operator()(Key key) const { return __umulhi(scaled(key), factor); }
};

namespace ranking {
// Roots and strays are nodes, and are numbered in that order. A stray's link is twice its parent plus its
// branch, or FOLLOWS plus its equal. Below a root, branch 0 leads to the keys that are nearer to the root's.
constexpr u32 FOLLOWS = 2 * CAPACITY, HALF = 1 << 16;
static_assert(FOLLOWS + CAPACITY <= HALF, "a link must fit in 16 bits");

struct Storage {
    // By item on entry, and by node afterwards. A node that leads ends up with the least row among its
    // equals.
    Key keys[CAPACITY];
    Index rows[CAPACITY];
    Index spare[CAPACITY];  // by item, for the caller's use
    // Followers, plus HALF times: for a stray the leaders on branch 0, for a root those since the root
    // before.
    u32 tallies[CAPACITY];
    union {
        u32 bits[CAPACITY];      // while the roots are found: a bit for each cell
        u32 children[CAPACITY];  // while the strays enter: a half for each branch
        struct {
            u16 leaders[CAPACITY];  // by item
            u16 ranks[CAPACITY];    // by node
        } result;
    };
    union {
        u16 bits_before[CAPACITY];  // while the roots are found
        u16 links[CAPACITY];
    };
};

DEVICE Key* keys() { return pool_as<Storage>().keys; }
DEVICE Index* rows() { return pool_as<Storage>().rows; }
DEVICE Index* spare() { return pool_as<Storage>().spare; }
DEVICE u32* tallies() { return pool_as<Storage>().tallies; }
DEVICE u32* bits() { return pool_as<Storage>().bits; }
DEVICE u16* bits_before() { return pool_as<Storage>().bits_before; }
DEVICE u32* children() { return pool_as<Storage>().children; }
DEVICE u16* links() { return pool_as<Storage>().links; }
DEVICE u16* leaders() { return pool_as<Storage>().result.leaders; }
DEVICE u16* ranks() { return pool_as<Storage>().result.ranks; }

struct alignas(8) Shorts {
    u16 at[4];
};

// What is wanted besides the groups. `rows` must be true unless the packed key identifies the row.
struct Wanted {
    bool order, counts, rows;
};

struct Ranked {
    u32 roots, nodes, uniques;

    DEVICE bool leads(u32 node) const { return node < roots || links()[node] < FOLLOWS; }
    template <class Use>
    DEVICE void each_leader(Use use) const {
        block_for(nodes, [&](u32 node) {
            if (leads(node)) use(node);
        });
    }
};

__shared__ u32 strays_found, strays_leading;

DEVICE u32 count_of(u32 leader) { return tallies()[leader] % HALF + 1; }

// It holds a block barrier.
DEVICE Interpolation spread(Key low, Key high, u32 cells) {
    __shared__ Key lows[32], highs[32];
    low = warp_min(low), high = warp_max(high);
    if (lane_id() == 0) lows[warp_id()] = low, highs[warp_id()] = high;
    __syncthreads();
    return Interpolation(warp_min(lows[lane_id()]), warp_max(highs[lane_id()]), cells);
}

DEVICE u32 number_bits(u32 words) {
    const Quad* quads = (const Quad*)bits();
    auto present = [&](u32 i) {
        Quad quad = quads[i];
        return __popc(quad.at[0]) + __popc(quad.at[1]) + __popc(quad.at[2]) + __popc(quad.at[3]);
    };
    return block_scan<u32>(words / 4, present, [&](u32 i, u32 sum) {
        Quad quad = quads[i];
        Shorts before;
        UNROLL for (int j = 0; j < 4; ++j) before.at[j] = sum, sum += __popc(quad.at[j]);
        ((Shorts*)bits_before())[i] = before;
    });
}

// The child on that branch, or zero if `node` has become it.
DEVICE u32 claim(u32 parent, u32 branch, u32 node) {
    ROLLED for (u32 pair = 0;;) {
        u32 held = atomicCAS(&children()[parent], pair, pair | node << 16 * branch);
        if (held == pair) return 0;
        if (u32 child = (held >> 16 * branch) % HALF) return child;
        pair = held;
    }
}

// Where keys do not settle rows, most strays are copies of their root. It ends with a block barrier.
DEVICE void follow_roots(const Matrix& m, u32 roots, u32 strays) {
    constexpr int N = 4;
    ROLLED for (u32 first = roots + thread_id(); first < roots + strays; first += N * THREADS) {
        Batch<N> batch{first, THREADS, roots + strays};
        Index own[N], theirs[N];
        u32 ties = 0;
        UNROLL for (int j = 0; j < N; ++j) {
            u32 node = batch.has(j) ? batch.at(j) : first, root = links()[node];
            own[j] = rows()[node], theirs[j] = rows()[root];
            ties |= (batch.has(j) && keys()[node] == keys()[root]) << j;
        }
        ties = plainly_equal(m, ties, own, theirs);
        UNROLL for (int j = 0; j < N; ++j) {
            if (ties >> j & 1)
                atomicAdd(&tallies()[links()[batch.at(j)]], 1u), links()[batch.at(j)] += FOLLOWS;
        }
    }
    __syncthreads();
}

// A stray's link starts as its root. Strays enter in steps of the golden ratio, or sorted ones would make a
// chain.
DEVICE void insert_strays(const Matrix& m, u32 roots, u32 strays) {
    u32 depth = bit_length((strays - 1) | 1);
    bool exact = found.layout.exact;
    block_for(1 << depth, [&](u32 turn) {
        u32 node = roots + turn * (0x9E3779B9u >> (32 - depth) | 1) % (1u << depth);
        if (node >= roots + strays || links()[node] >= FOLLOWS) return;
        Key key = keys()[node];
        u32 other = links()[node], link;
        bool below_root = false;
        ROLLED do {
            int side = compare(
                m, exact, key, keys()[other], [&] { return rows()[node]; }, [&] { return rows()[other]; });
            if (!side) {
                link = FOLLOWS + other, atomicAdd(&tallies()[other], 1u);
                break;
            }
            u32 branch = (side > 0) != below_root;
            if (other < roots) below_root = side < 0;
            link = 2 * other + branch, other = claim(other, branch, node);
        }
        while (other);
        links()[node] = link;
    });
    __syncthreads();
}

// Rank all nodes that lead, and return how many of them are strays.
DEVICE u32 rank_with_strays(u32 roots, u32 strays) {
    block_for(strays, [&](u32 i) {
        u32 link = links()[roots + i];
        if (link >= FOLLOWS) return;
        atomicAdd(&strays_leading, 1u);
        ROLLED for (; link / 2 >= roots; link = links()[link / 2]) {
            if (link % 2 == 0) atomicAdd(&tallies()[link / 2], HALF);
        }
        if (u32 next = link / 2 + link % 2; next < roots) atomicAdd(&tallies()[next], HALF);
    });
    __syncthreads();
    const Quad* quads = (const Quad*)tallies();
    auto span = [&](u32 i) {
        Quad quad = quads[i];
        return 4 + (quad.at[0] + quad.at[1] + quad.at[2] + quad.at[3]) / HALF;
    };
    block_scan<u32>(divide_up(roots, 4u), span, [&](u32 i, u32 sum) {
        Quad quad = quads[i];
        Shorts own;
        UNROLL for (int j = 0; j < 4; ++j) sum += quad.at[j] / HALF, own.at[j] = sum++;
        ((Shorts*)ranks())[i] = own;
    });
    block_for(strays, [&](u32 i) {
        u32 link = links()[roots + i], distance = tallies()[roots + i] / HALF + 1;
        if (link >= FOLLOWS) return;
        ROLLED for (; link / 2 >= roots; link = links()[link / 2]) {
            if (link % 2) distance += tallies()[link / 2] / HALF + 1;
        }
        ranks()[roots + i] = ranks()[link / 2] + (link % 2 ? distance : -distance);
    });
    return strays_leading;
}

// Thread i % THREADS must have written item i, since the last block barrier. It ends with one.
// If there are `tails`, that of item i is at `spare()[i]`.
OUTLINED Ranked rank(const Matrix& m, u32 count, Wanted wanted, Tails tails = {}) {
    DEVICE_ASSERT(count && count <= CAPACITY);
    u32 words = count <= CAPACITY / 2 ? CAPACITY / 2 : CAPACITY, is_root = 0;
    Key own[ITEMS] = {}, low = ~Key(0), high = 0;
    Index own_rows[ITEMS] = {};
    u32 nodes[ITEMS] = {};
    each_own<ITEMS>(count, [&](u32 j, u32 i) {
        own[j] = keys()[i], low = minimum(low, own[j]), high = maximum(high, own[j]);
        if (wanted.rows) own_rows[j] = rows()[i];
    });
    fill_shared(tallies(), 4 * count, 0), fill_shared(bits(), 4 * words, 0);
    if (thread_id() == 0) strays_found = strays_leading = 0;
    Interpolation cell_of = spread(low, high, 32 * words);
    each_own<ITEMS>(count, [&](u32 j, u32) {
        u32 cell = nodes[j] = wanted.order ? cell_of(own[j]) : __umulhi(mix(own[j]) >> 32, 32 * words);
        is_root |= (~atomicOr(&bits()[cell / 32], 1u << cell % 32) >> cell % 32 & 1) << j;
    });
    __syncthreads();
    u32 roots = number_bits(words);
    each_own<ITEMS>(count, [&](u32 j, u32) {
        u32 word = nodes[j] / 32;
        nodes[j] = bits_before()[word] + __popc(bits()[word] & ((1u << nodes[j] % 32) - 1));
        if (is_root >> j & 1) keys()[nodes[j]] = own[j];
        if (is_root >> j & 1 && wanted.rows) rows()[nodes[j]] = own_rows[j];
    });
    __syncthreads();

    u32 same_tail = 0;
    if (HAS_TAILS && tails.first) {
        u32 own_tails[ITEMS] = {}, *by_root = children();
        each_own<ITEMS>(count, [&](u32 j, u32 i) { own_tails[j] = *tails.at(spare()[i]); });
        each_own<ITEMS>(count, [&](u32 j, u32) {
            if (is_root >> j & 1) by_root[nodes[j]] = own_tails[j];
        });
        __syncthreads();
        each_own<ITEMS>(count, [&](u32 j, u32) { same_tail |= (by_root[nodes[j]] == own_tails[j]) << j; });
        __syncthreads();
    }
    bool exact = found.layout.exact;
    fill_shared(children(), 4 * count, 0);
    each_own<ITEMS>(count, [&](u32 j, u32) {
        if (is_root >> j & 1) return;
        u32 root = nodes[j];
        bool ties = own[j] == keys()[root];
        if (ties && (settles(exact, own[j]) || same_tail >> j & 1)) {
            if (wanted.counts) atomicAdd(&tallies()[root], 1u);
            if (wanted.rows) atomicMin(&rows()[root], own_rows[j]);
            return;
        }
        u32 node = nodes[j] = roots + atomicAdd(&strays_found, 1u);
        keys()[node] = own[j], links()[node] = root;
        if (wanted.rows) rows()[node] = own_rows[j];
        if (!FLAT && ties) prefetch(address_of(m, own_rows[j], found.layout.settled));
    });
    __syncthreads();

    u32 strays = strays_found, uniques = roots;
    if (strays) {
        if (NARROW && !exact && !tails.first) follow_roots(m, roots, strays);
        insert_strays(m, roots, strays);
        uniques += rank_with_strays(roots, strays);
    } else {
        block_for(roots, [&](u32 root) { ranks()[root] = root; });
    }
    each_own<ITEMS>(count, [&](u32 j, u32 i) {
        u32 node = nodes[j];
        if (node >= roots && links()[node] >= FOLLOWS) {
            node = links()[node] - FOLLOWS;
            if (wanted.rows) atomicMin(&rows()[node], rows()[nodes[j]]);
        }
        leaders()[i] = node;
    });
    __syncthreads();
    return {roots, roots + strays, uniques};
}

// Makes items of the rows at `position(0)` to `position(count - 1)` in `among`.
template <class Position>
DEVICE void load(const Matrix& m, u32 count, Position position, Rows among = {}) {
    DEVICE_ASSERT(count <= CAPACITY);
    constexpr int N = FLAT ? 4 : 2;
    ROLLED for (u32 first = thread_id(); first < count; first += N * THREADS) {
        Batch<N> batch{first, THREADS, count};
        Index positions[N];
        Key own[N];
        UNROLL for (int j = 0; j < N; ++j) positions[j] = position(batch.clamped(j));
        load_keys(m, positions, own, among);
        UNROLL for (int j = 0; j < N; ++j) {
            if (batch.has(j)) keys()[batch.at(j)] = own[j], rows()[batch.at(j)] = among(positions[j]);
        }
    }
}
}  // namespace ranking
