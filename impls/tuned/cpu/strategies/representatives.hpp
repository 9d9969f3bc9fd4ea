// The second step of the strategies that first drop most of the repeats, and keep a row to stand for them.
#pragma once

#include "../core/group.hpp"

namespace uniqbench {

// Groups the rows that were kept, of which several may be equal. `counts` is how many rows of the input each
// stands for. If the inverse or the counts are wanted, the result's inverse is each kept row's rank.
template <class Count>
Groups group_representatives(const Matrix& kept, const Count* counts, Wants wants, Known known) {
    Groups out = group(kept, {wants.inverse || wants.counts, false, wants.values}, Strategy::kAny, known);
    if (!wants.counts) return out;
    out.counts = Buffer<i64>::zeros(out.size);
    for (i64 i = 0; i < kept.rows; ++i) out.counts[out.inverse[i]] += counts[i];
    return out;
}

}  // namespace uniqbench
