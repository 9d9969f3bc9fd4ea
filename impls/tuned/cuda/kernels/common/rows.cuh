// Reading, packing and comparing rows, by the rules in keys.py.
#pragma once
#include "grid.cuh"

typedef Choice<sizeof(Word) == 8, u64, u32>::type Field;  // holds a word or its key

constexpr Field NAN_KEY = Word(~Word(0)), ZERO_KEY = NAN_KEY >> 1;  // of floats
constexpr bool NARROW = !FLAT && !WIDE;
// Single elements, with too many possible keys for a table.
constexpr bool LONG_KEYS = FLAT && sizeof(Word) >= 4;
constexpr int BATCH = FLAT ? 8 : 4;  // rows that a thread reads together

struct alignas(16) Vector {
    static constexpr int LENGTH = 16 / sizeof(Word);
    Word at[LENGTH];
};

DEVICE Index columns_of(const Matrix& m) { return FLAT ? 1 : m.columns; }
DEVICE bool splits_nan(const Matrix& m) { return FLOATING && m.split_nan; }

DEVICE const Word* address_of(const Matrix& m, Index row, Index column) {
    Index offset = row * Index(m.row_step) + (FLAT ? 0 : column * Index(m.column_step));
    return m.data + (sizeof(Index) == 4 ? i64(int(offset)) : i64(offset));
}

// Any byte but zero is a true bool.
DEVICE Field canonical(const Matrix& m, Field word) {
    return sizeof(Word) == 1 && !FLOATING && m.boolean ? word != 0 : word;
}

DEVICE Field word_at(const Matrix& m, Index row, Index column) {
    return canonical(m, __ldg(address_of(m, row, column)));
}

DEVICE bool is_nan(const Matrix& m, Field word) {
    constexpr Field MAGNITUDE = NAN_KEY >> 1;
    return FLOATING && ((word & MAGNITUDE) > Field(m.limit) || (sizeof(Word) == 1 && word == m.odd_nan));
}

DEVICE Field key_of(const Matrix& m, Field word) {
    if (!FLOATING) return word ^ Field(m.sign);
    return is_nan(m, word) ? NAN_KEY : word > ZERO_KEY ? NAN_KEY - word : ZERO_KEY + word;
}

// The key of `word`, which came from that place. Both parts of a complex number are NaN if either is.
DEVICE Field key_in(const Matrix& m, Field word, Index row, Index column) {
    if (COMPLEX && is_nan(m, word_at(m, row, column ^ 1))) return NAN_KEY;
    return key_of(m, word);
}

// The inverse of `key_of`. Zero is negative only if the input holds no other.
DEVICE Word word_of(const Matrix& m, Field key) {
    if (!FLOATING) return key ^ Field(m.sign);
    if (key == NAN_KEY) return m.odd_nan;
    if (key == ZERO_KEY) return !FLAT || found.seen & PLUS_ZERO ? 0 : ZERO_KEY + 1;
    return key > ZERO_KEY ? key - ZERO_KEY : NAN_KEY - key;
}

// Some rows of the input: those listed, or without a list the first `count`.
struct Rows {
    Index count;
    const Index* list;
    const Key* keys = nullptr;  // by position; if set, the input is not read for them

    DEVICE Index operator()(Index i) const { return list ? list[i] : i; }
};

// The keys of some rows: for single elements their words', else packed by `found.layout`.
// Returns whether a single element was +0; the survey sees to rows.
template <int N>
DEVICE bool load_keys(const Matrix& m, const Index (&rows)[N], Key (&keys)[N]) {
    bool plus_zero = false;
#if FLAT
    UNROLL for (int j = 0; j < N; ++j) keys[j] = word_at(m, rows[j], 0);
    UNROLL for (int j = 0; j < N; ++j) plus_zero |= FLOATING && !keys[j], keys[j] = key_of(m, keys[j]);
#else
    constexpr int SPAN = minimum<int>(64 / sizeof(Field) / N, WIDE ? 8 : 4);
    const Layout& layout = found.layout;
    u32 columns = layout.columns;
    const Word* starts[N];
    UNROLL for (int j = 0; j < N; ++j) keys[j] = 0, starts[j] = address_of(m, rows[j], 0);
    ROLLED for (u32 base = 0; base < columns; base += SPAN) {
        Field words[N][SPAN] = {};
        UNROLL for (int c = 0; c < SPAN; ++c) {
            if (base + c >= columns) break;
            i64 offset = (base + c) * m.column_step;
            UNROLL for (int j = 0; j < N; ++j) words[j][c] = __ldg(starts[j] + offset);
        }
        UNROLL for (int c = 0; c < SPAN; ++c) {
            u32 column = base + c;
            if (column >= columns) break;
            if (!layout.bits[column]) continue;
            Field low = layout.low[column];
            int drop = layout.drop[column], shift = layout.shift[column];
            UNROLL for (int j = 0; j < N; ++j) {
                keys[j] |= Key((key_in(m, canonical(m, words[j][c]), rows[j], column) - low) >> drop)
                           << shift;
            }
        }
    }
#endif
    return plus_zero;
}

// The same for the rows at some positions in `among`.
template <int N>
DEVICE bool load_keys(const Matrix& m, const Index (&positions)[N], Key (&keys)[N], Rows among) {
    if (among.keys) {
        UNROLL for (int j = 0; j < N; ++j) keys[j] = among.keys[positions[j]];
        return false;
    }
    Index rows[N];
    UNROLL for (int j = 0; j < N; ++j) rows[j] = among(positions[j]);
    return load_keys(m, rows, keys);
}

template <int N>
DEVICE bool load_keys(const Matrix& m, const Batch<N>& batch, Key (&keys)[N], Rows among = {}) {
    Index positions[N];
    UNROLL for (int j = 0; j < N; ++j) positions[j] = batch.clamped(j);
    return load_keys(m, positions, keys, among);
}

// Starts what `load_keys` reads for some positions on its way to the L2 cache, if that is contiguous. For a
// whole block.
DEVICE void prefetch_keys(const Matrix& m, Rows among, Index first, u32 count) {
    if (among.keys) return prefetch(among.keys + first, count);
    if (FLAT && !among.list && m.row_step == 1) prefetch(m.data + first, count);
}

// Negative, zero or positive as row `a` sorts before, with or after row `b`, going by the columns from
// `start` on. Equal rows that a NaN keeps apart sort by their numbers.
template <int N>
DEVICE int compare_rows(const Matrix& m, Index a, Index b, Index start) {
    Index columns = columns_of(m);
    bool nan = false;
    ROLLED for (Index base = start; base < columns; base += N) {
        Field left[N] = {}, right[N] = {};
        UNROLL for (int j = 0; j < N; ++j) {
            if (base + j < columns) left[j] = word_at(m, a, base + j), right[j] = word_at(m, b, base + j);
        }
        UNROLL for (int j = 0; j < N; ++j) {
            if (base + j >= columns) break;
            Field x = key_in(m, left[j], a, base + j), y = key_in(m, right[j], b, base + j);
            if (x != y) return x < y ? -1 : 1;
            nan |= FLOATING && x == NAN_KEY;
        }
    }
    return nan && m.split_nan ? (a > b) - (a < b) : 0;
}

// `ties` has a bit for each pair of rows whose keys are equal. Returns the bits of those that are plainly one
// unique, word for word. It settles most ties with far fewer waits than `compare`.
template <int N>
DEVICE u32 plainly_equal(const Matrix& m, u32 ties, const Index (&a)[N], const Index (&b)[N]) {
    ROLLED for (Index column = found.layout.settled; ties && column < columns_of(m); ++column) {
        Field x[N] = {}, y[N] = {};
        UNROLL for (int j = 0; j < N; ++j) {
            if (ties >> j & 1) x[j] = word_at(m, a[j], column), y[j] = word_at(m, b[j], column);
        }
        UNROLL for (int j = 0; j < N; ++j) {
            if (x[j] != y[j] || (splits_nan(m) && is_nan(m, x[j]))) ties &= ~(1 << j);
        }
    }
    return ties;
}

// A row's tail is its words that the key does not settle, if they fit in 32 bits. Rows with equal keys and
// tails are one unique.
constexpr bool HAS_TAILS = NARROW && !HASHED && sizeof(Word) <= 4 && sizeof(Index) == 4;

DEVICE bool has_tail(const Matrix& m) {
    u32 settled = found.layout.settled;  // zero if a NaN keeps rows apart
    return HAS_TAILS && settled && settled < m.columns && (m.columns - settled) * sizeof(Word) <= 4;
}

DEVICE u32 tail_of(const Matrix& m, Index row) {
    u32 column = found.layout.settled;
    u64 tail = word_at(m, row, column);
    if (sizeof(Word) < 4) {
        ROLLED while (++column < m.columns) tail = tail << 8 * sizeof(Word) % 64 | word_at(m, row, column);
    }
    return tail;
}

// Until the inverse is written, it can hold an Index for each row: those of 32 rows lie together, in their
// own places.
DEVICE Index* parked(i64* inverse, Index row) { return (Index*)(inverse + (row & ~Index(31))) + row % 32; }

// Where items keep their tails: in an array of their own, or parked in the inverse.
struct Tails {
    u32* first;  // null if they have none
    bool are_parked;

    DEVICE u32* at(Index item) const { return are_parked ? (u32*)parked((i64*)first, item) : first + item; }
};

OUTLINED int compare_rest(const Matrix& m, Index a, Index b) {
    constexpr int N = WIDE && sizeof(Word) < 8 ? 8 : 4;
    return a == b ? 0 : compare_rows<N>(m, a, b, found.layout.settled);
}

// Whether the rows that have this key are one unique.
DEVICE bool settles(bool exact, Key key) { return exact || (FLAT && (!FLOATING || key != NAN_KEY)); }

// As `compare_rows`, for rows whose keys are known. Their numbers are fetched only if the keys leave the
// order open.
template <class RowA, class RowB>
DEVICE int compare(const Matrix& m, bool exact, Key a, Key b, RowA row_a, RowB row_b) {
    if (a != b) return a < b ? -1 : 1;
    if (settles(exact, a)) return 0;
    Index x = row_a(), y = row_b();
    return FLAT ? (x > y) - (x < y) : compare_rest(m, x, y);
}

// Whether a strategy has to find each unique's first row.
DEVICE bool needs_first(const Request& request) {
    return request.first || request.order == Order::APPEARANCE || !found.layout.unpackable;
}
