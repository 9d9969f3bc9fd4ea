// Packs a row's leading columns into one key, in which each keeps only the bits that vary.
#pragma once

#include "matrix.hpp"

namespace uniqbench {

// The bits that tell the keys of a range apart, at the bottom of a packed key.
Field field_of(const Range& range);

class Keys {
public:
    // Surveys the matrix. If its rows do not fit 64 bits, a key is a prefix that leaves room for a row's
    // number. The survey of a single column stops early if its first rows span more than `wide` keys.
    explicit Keys(const Matrix& matrix, u64 wide = ~u64{0});

    // The keys of `n` rows of the surveyed matrix, or of a sample of it. 32-bit keys never exceed `top`.
    template <class Key>
    void load(const Matrix& matrix, i64 begin, i64 n, Key* out) const;

    // Exact keys back to rows. A zero comes back as +0, and a NaN as the codec's.
    template <class Key>
    void store(const Key* keys, i64 n, u8* out) const;

    // False if the greatest of the exact keys shows that there is no NaN.
    bool may_be_nan(u64 greatest) const;

    bool surveyed = true;  // if not, a key is a whole word, which may be any
    bool exact = true;     // whether rows are equal exactly when their keys are
    int bits = 0;
    u64 top = 0;            // no key is greater
    i64 whole_columns = 0;  // how many leading columns a key settles
    bool positive_zero = false, negative_zero = false;
    bool may_hold_nan = false;

private:
    static constexpr int kMostColumns = 64;

    void fit(const Range* ranges, i64 columns, int room);

    Codec codec_;
    int columns_ = 0;
    Field fields_[kMostColumns];
};

// Turns the values of `groups`, which are exact keys, back into rows of the matrix.
template <class Key>
void unpack_values(const Matrix& matrix, const Keys& keys, Groups& groups);

// A lower bound on the greatest key of a single column, from its first few rows.
u64 leading_span(const Matrix& matrix);

// Whether a single column holds +0.
bool holds_positive_zero(const Matrix& matrix);

// Whether any of `n` contiguous words is a NaN.
bool holds_nan(const Codec& codec, const u8* words, i64 n);

}  // namespace uniqbench
