// Compiled once for each value of UNIQBENCH_ISA. The headers below keep to an unnamed namespace, so that the
// linker cannot hand one instruction set's copy of a function to another.
#include "kernels.hpp"

#include "bits.hpp"
#include "cache.hpp"
#include "frac.hpp"
#include "hash.hpp"
#include "reduce.hpp"
#include "sort.hpp"
#include "words.hpp"

#define UNIQBENCH_TABLE(isa) const Kernels isa##_kernels = table(#isa)
#define UNIQBENCH_EXPANDED_TABLE(isa) UNIQBENCH_TABLE(isa)

namespace uniqbench {
namespace {

template <class Key>
constexpr KeyKernels<Key> key_table() {
    return {Lanes<Key>::kCount, pack<Key>,         unpack<Key>, min_max<Key>,    cells<Key>,
            sort<Key>,          drop_repeats<Key>, match<Key>,  fill_cache<Key>, keep_misses<Key>};
}

constexpr Kernels table(const char* name) {
    return {name,
            key_table<u32>(),
            key_table<u64>(),
            survey,
            survey_columns,
            gather,
            scatter,
            differ,
            ascends,
            count_flags,
            list_flags,
            sum_flags,
            spread_ranks,
            widen,
            hash,
            look_up,
            count_small,
            set_bits<u32>,
            add_to_small_set<u32>,
            add_to_small_set<u8>,
            count_bits,
            list_bits,
            index_bits,
            rank_bits,
            frac,
            {fold<float, float>, fold<float, double>, fold<double, double>, fold<i64, i64>},
            to_floats,
            from_floats,
            from_doubles,
            add_row,
            to_integers,
            flag_owned};
}

}  // namespace

UNIQBENCH_EXPANDED_TABLE(UNIQBENCH_ISA);

}  // namespace uniqbench
