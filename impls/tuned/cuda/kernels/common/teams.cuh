// Wide rows, each read by a team of neighbouring lanes; and a few very long ones, read by the whole grid.
#pragma once
#include "rows.cuh"

struct Team {
    const Matrix& m;
    u32 size;  // a power of two

    DEVICE u32 member() const { return lane_id() & (size - 1); }
    DEVICE bool any(bool vote) const {
        return __ballot_sync(FULL_WARP, vote) >> (lane_id() - member()) & FULL_WARP >> (32 - size);
    }
    template <class T>
    DEVICE T from_first(T value) const {
        return __shfl_sync(FULL_WARP, value, lane_id() - member());
    }
    DEVICE bool by_vectors() const { return !FLAT && OPTION & WITH_VECTORS; }
    DEVICE Index units() const { return by_vectors() ? m.columns / Vector::LENGTH : columns_of(m); }

    // Sixteen bytes of a row, in which floats that tie have the same bits.
    struct alignas(16) Unit {
        u64 low, high;
    };
    DEVICE Unit canonical(Unit unit, bool& nan) const {
        constexpr int BITS = 8 * sizeof(Word);
        auto half = [&](u64 words) {
            u64 keys = 0;
            UNROLL for (int shift = 0; shift < 64; shift += BITS) {
                Field key = key_of(m, Word(words >> shift));
                nan |= key == NAN_KEY, keys |= u64(key) << shift;
            }
            return keys;
        };
        return FLOATING ? Unit{half(unit.low), half(unit.high)} : unit;
    }

    // Calls `use(place, unit of a, unit of b)` for this lane's share of [begin, end), until it returns true.
    template <bool PAIR, class Use>
    DEVICE void read(Index a, Index b, Index begin, Index end, bool& nan, Use use) const {
        bool done = false;
        if (by_vectors()) {
            constexpr int N = PAIR ? 2 : 4;
            const Unit *left = (const Unit*)address_of(m, a, 0), *right = (const Unit*)address_of(m, b, 0);
            ROLLED for (Index base = begin + member(); base < end && !done; base += N * size) {
                Unit x[N] = {}, y[N] = {};
                UNROLL for (u32 j = 0; j < N; ++j) {
                    if (base + j * size < end)
                        x[j] = left[base + j * size], y[j] = PAIR ? right[base + j * size] : x[j];
                }
                UNROLL for (u32 j = 0; j < N; ++j) {
                    if (base + j * size < end)
                        done |= use(base + j * size, canonical(x[j], nan), canonical(y[j], nan));
                }
            }
            return;
        }
        constexpr int N = FLAT ? 1 : PAIR ? 4 : 8;
        ROLLED for (Index base = begin + member(); base < end && !done; base += N * size) {
            Field x[N] = {}, y[N] = {};
            UNROLL for (u32 j = 0; j < N; ++j) {
                Index column = base + j * size;
                if (column < end) x[j] = word_at(m, a, column), y[j] = PAIR ? word_at(m, b, column) : 0;
            }
            UNROLL for (u32 j = 0; j < N; ++j) {
                Index column = base + j * size;
                if (column >= end) break;
                Field key = key_in(m, x[j], a, column);
                nan |= FLOATING && key == NAN_KEY;
                done |= use(column, Unit{key, 0}, Unit{PAIR ? key_in(m, y[j], b, column) : 0, 0});
            }
        }
    }

    // The rest are for a whole warp. Teams that are not `active` only take part in the votes.

    // `alone` says that the row holds a NaN that makes it differ from every row.
    DEVICE u64 hash(Index row, bool active, u64 seed, bool& alone) const {
        u64 sum = 0;
        bool nan = false;
        read<false>(row, row, 0, active ? units() : 0, nan, [&](u64 place, Unit unit, Unit) {
            u64 mixed = mix(unit.low ^ (seed + place * 0xD6E8FEB86659FD93ull));
            if (by_vectors()) mixed = mix(mixed ^ (mixed >> 29) ^ unit.high);
            sum += mixed ^ (mixed >> 29);
            return false;
        });
        ROLLED for (u32 step = size / 2; step; step /= 2) sum += __shfl_xor_sync(FULL_WARP, sum, step);
        alone = splits_nan(m) && any(nan);
        return mix(alone ? mix(seed + row) : sum);
    }

    DEVICE bool differ(Index a, Index b, bool active) const {
        bool nan = false, unequal = false;
        read<true>(a, b, 0, active ? units() : 0, nan,
                   [&](u64, Unit x, Unit y) { return unequal |= x.low != y.low || x.high != y.high; });
        return any(unequal || (nan && splits_nan(m)));
    }

    // Calls `use(row, active)` on whole warps, with a row for each team.
    template <class Use>
    DEVICE void each_row(Use use) const {
        u32 teams = 32 / size, warp = warp_id() * grid_blocks() + block_id();
        ROLLED for (Index base = warp * teams; base < m.rows; base += grid_threads() / size) {
            Index row = base + lane_id() / size;
            use(minimum<Index>(row, m.rows - 1), row < m.rows);
        }
    }
};

// For up to PAIRED_ROWS rows: `table[a * PAIRED_ROWS + b]` gets the first unit in which rows a < b differ,
// and for a = b the first that keeps the row apart. Ends with a grid barrier.
DEVICE void find_differences(const Matrix& m, u64* table, Grid& grid) {
    constexpr u64 STRETCH = 512;
    Team warp{m, 32};
    fill(table, PAIRED_ROWS * PAIRED_ROWS, ~u64(0));
    grid.sync();
    u32 rows = m.rows, pairs = rows * rows;
    u64 tasks = divide_up<u64>(warp.units(), STRETCH) * pairs;
    ROLLED for (u64 task = grid_thread() / 32; task < tasks; task += grid_threads() / 32) {
        u32 a = task % pairs / rows, b = task % pairs % rows;
        u64 begin = task / pairs * STRETCH, first = ~u64(0), *entry = &table[a * PAIRED_ROWS + b];
        if (a > b || (a == b && !splits_nan(m)) || __any_sync(FULL_WARP, peek(entry) < begin)) continue;
        bool nan = false;
        warp.read<true>(a, b, begin, minimum<u64>(begin + STRETCH, warp.units()), nan,
                        [&](u64 place, Team::Unit x, Team::Unit y) {
                            if (a == b ? nan : x.low != y.low || x.high != y.high)
                                first = minimum(first, place);
                            return first != ~u64(0);
                        });
        first = warp_min(first);
        if (lane_id() == 0 && first != ~u64(0)) atomicMin(entry, first);
    }
    grid.sync();
}

// As `compare_rows`, from that table.
DEVICE int compare_by_differences(const Matrix& m, const u64* table, u32 a, u32 b) {
    if (a == b) return 0;
    u64 unit = table[minimum(a, b) * PAIRED_ROWS + maximum(a, b)];
    if (unit != ~u64(0)) return compare_rows<1>(m, a, b, m.vectors ? unit * Vector::LENGTH : unit);
    return table[a * PAIRED_ROWS + a] != ~u64(0) ? (a > b) - (a < b) : 0;
}
