// Groups the keys, and then folds each row of values into its group's totals.
//
// The rows are cut into parts, each with totals of its own, as far as that memory is small. Threads that are
// left over share a part, and each takes the rows of the groups that it owns. The parts depend only on the
// sizes, and a total takes its rows in order, so a sum has the same bits on any number of threads.
#include <limits>

#include "../core/numbers.hpp"
#include "means.hpp"
#include "operators.hpp"
#include "wide_sums.hpp"

namespace uniqbench {
namespace {

constexpr i64 kTile = 2048;  // numbers that are converted at a time
constexpr u64 kSignBit = u64{1} << 63;

bool adds(Reduction reduction) { return reduction == Reduction::kSum || reduction == Reduction::kMean; }

// The values are read as `Value` and folded into totals of type T. Each is float, double or i64.
template <class Value, class T = Value>
class Reducer {
public:
    Reducer(const Matrix& values, const Dtype& dtype, const Dtype& result, Reduction reduction,
            const Groups& groups)
        : values_(values), dtype_(dtype), result_(result), reduction_(reduction), groups_(groups) {}

    Buffer<u8> run() const {
        const i64 rows = values_.rows, columns = values_.columns, cells = groups_.size * columns;
        const double weight = 0.75 + static_cast<double>(columns * sizeof(Value)) / 16;
        const auto work = static_cast<i64>(weight * static_cast<double>(rows));
        const i64 rows_per_total = limits.rows_per_total * (std::is_same_v<Value, T> ? 1 : 2);
        const i64 most =
            std::min({limits.reduce_parts, work / limits.grain, rows / (rows_per_total * groups_.size)});
        const i64 parts = i64{1} << bit_width(most / 2), stride = (cells + 63) & -32;
        const int workers = workers_for(work);
        const i64 wanted = (workers + parts - 1) / parts;
        const i64 owners = weight * static_cast<double>(wanted) < limits.least_shared_weight ? 1 : wanted;

        Buffer<u8> totals(cells * i64{sizeof(T)});
        const auto others = Buffer<T>::when(parts > 1, (parts - 1) * stride);
        const auto totals_of = [&](i64 part) {
            return part ? &others[(part - 1) * stride] : reinterpret_cast<T*>(totals.data());
        };
        const bool shared = owners > 1 || parts == 1;
        for (i64 part = 0; shared && part < parts; ++part) parallel_fill(totals_of(part), cells, identity());
        parallel(parts * owners, workers, [&](i64 task, int) {
            const i64 part = task / owners;
            if (!shared) std::fill_n(totals_of(part), cells, identity());
            fold_part({0, rows * part / parts, rows * (part + 1) / parts, 0}, owners, task % owners,
                      totals_of(part));
        });

        if (parts == 1 && !narrows() && reduction_ != Reduction::kMean) return totals;
        auto out = Buffer<u8>::when(narrows(), cells * result_.bytes());
        Split(groups_.size, 0.25 * static_cast<double>(columns * (parts + 1))).run([&](Chunk chunk) {
            chunk.blocks([&](i64 at, i64 n) {
                T* block = totals_of(0) + at * columns;
                const i64 count = n * columns, rank = 0;
                for (i64 part = 1; part < parts; ++part) {
                    fold(totals_of(part) + at * columns, 1, count, &rank, {block, 1, count});
                }
                if (reduction_ == Reduction::kMean) divide(block, n, &groups_.counts[at]);
                if (narrows()) narrow(block, count, &out[at * columns * result_.bytes()]);
            });
        });
        return narrows() ? std::move(out) : std::move(totals);
    }

private:
    bool narrows() const { return result_.bytes() != sizeof(T) || flips_sign(); }

    T identity() const {
        using Numbers = std::numeric_limits<T>;
        if (adds(reduction_)) return 0;
        if (reduction_ == Reduction::kMin)
            return Numbers::has_infinity ? Numbers::infinity() : Numbers::max();
        return Numbers::has_infinity ? -Numbers::infinity() : Numbers::min();
    }

    bool is_uint64() const { return dtype_.codec.width == 8 && !dtype_.codec.sign; }
    // Totals are signed, so a uint64 is compared with its top bit flipped.
    bool flips_sign() const { return is_uint64() && !adds(reduction_); }

    template <class From>
    void fold(const From* rows, i64 n, i64 columns, const i64* ranks, const Totals<T>& totals) const {
        std::get<Fold<From, T>>(simd->fold)(reduction_, rows, n, columns, ranks, totals);
    }

    void fold_part(Chunk part, i64 owners, i64 owner, T* totals) const {
        // Neighbouring groups have one owner, so that threads seldom write to the same cache line.
        const int shift = bit_width(255 / (values_.columns * sizeof(T)));
        u32 rows[kBlock + 16];
        for (i64 i = 0; i < std::min(kBlock, part.end - part.begin); ++i) rows[i] = static_cast<u32>(i);
        i64 unpolled = 0;
        part.blocks([&](i64 at, i64 n) {
            unpolled += n * values_.columns;
            if (unpolled > limits.longest_task) Call::current()->poll(), unpolled = 0;
            const i64* ranks = &groups_.inverse[at];
            if (owners == 1) return fold_block(values_.slice(at, at + n), rows, n, ranks, totals);
            u8 flags[kBlock];
            i64 owned[kBlock];
            simd->flag_owned(ranks, n, shift, static_cast<u32>(owners), static_cast<u32>(owner), flags);
            const i64 found = simd->list_flags(flags, n, 0, rows);
            for (i64 i = 0; i < found; ++i) owned[i] = ranks[rows[i]];
            fold_block(values_.slice(at, at + n), rows, found, owned, totals);
        });
    }

    // Folds the chosen rows of `block`, a tile at a time.
    void fold_block(const Matrix& block, const u32* rows, i64 n, const i64* ranks, T* totals) const {
        alignas(64) u8 taken[kTile * sizeof(Value)];
        alignas(64) Value numbers[kTile];
        // Rows that need no copy go in one call, which can then prefetch their totals further ahead.
        const bool needs_no_widening = dtype_.bytes() == sizeof(Value) && dtype_.format != Float::kNone;
        if (needs_no_widening && n == block.rows && block.is_packed()) {
            return fold(reinterpret_cast<const Value*>(block.data), n, block.columns, ranks,
                        {totals, groups_.size, block.columns});
        }
        for (i64 column = 0; column < block.columns; column += kTile) {
            Matrix tile = block;
            tile.data += column * block.column_step, tile.columns = std::min(kTile, block.columns - column);
            for (i64 at = 0, height = kTile / tile.columns; at < n; at += height) {
                const i64 count = std::min(height, n - at);
                const bool in_place =
                    count == 1 ? tile.column_step == tile.codec.width : n == block.rows && tile.is_packed();
                if (!in_place) take(tile, rows + at, count, taken);
                fold(widen(in_place ? tile.row(rows[at]) : taken, count * tile.columns, numbers), count,
                     tile.columns, ranks + at, {totals + column, groups_.size, block.columns});
            }
        }
    }

    // The words as numbers of type `Value`: themselves, or else a copy in `out`.
    const Value* widen(const u8* words, i64 n, Value* out) const {
        if constexpr (std::is_same_v<Value, float>) {
            if (dtype_.format == Float::kSingle) return reinterpret_cast<const Value*>(words);
            simd->to_floats(dtype_.format, reinterpret_cast<const u16*>(words), n, out);
        } else if constexpr (std::is_same_v<Value, double>) {
            if (dtype_.format == Float::kDouble) return reinterpret_cast<const Value*>(words);
            to_doubles(dtype_, words, n, out);
        } else {
            if (dtype_.codec.width == 8 && !flips_sign()) return reinterpret_cast<const Value*>(words);
            simd->to_integers(dtype_.codec, words, n, out);
            for (i64 i = 0, flipped = flips_sign() ? n : 0; i < flipped; ++i)
                out[i] ^= static_cast<i64>(kSignBit);
        }
        return out;
    }

    // From totals to the result's dtype.
    void narrow(T* totals, i64 n, u8* out) const {
        if constexpr (std::is_same_v<T, float>) {
            simd->from_floats(dtype_.format, totals, n, reinterpret_cast<u16*>(out));
        } else if constexpr (std::is_same_v<T, double>) {
            simd->from_doubles(result_.format, totals, n, out);
        } else {
            for (i64 i = 0, flipped = flips_sign() ? n : 0; i < flipped; ++i)
                totals[i] ^= static_cast<i64>(kSignBit);
            simd->wide.unpack(Codec{dtype_.codec.width}, {0, 0, 64, 0}, reinterpret_cast<const u64*>(totals),
                              n, out);
        }
    }

    void divide(T* totals, i64 n, const i64* counts) const {
        if constexpr (std::is_floating_point_v<T>) {
            const i64 columns = values_.columns;
            if (columns == 1) {
                for (i64 group = 0; group < n; ++group) totals[group] /= static_cast<T>(counts[group]);
                return;
            }
            for (i64 group = 0; group < n; ++group, totals += columns) {
                const auto count = static_cast<T>(counts[group]);
                for (i64 column = 0; counts[group] > 1 && column < columns; ++column) totals[column] /= count;
            }
        }
    }

    const Matrix& values_;
    const Dtype &dtype_, &result_;
    const Reduction reduction_;
    const Groups& groups_;
};

Buffer<u8> reduce_rows(const Matrix& rows, const Dtype& dtype, Reduction reduction, const Groups& groups) {
    const Dtype& result = reduced_dtype(dtype, reduction);
    if (result.format == Float::kNone) return Reducer<i64>(rows, dtype, result, reduction, groups).run();
    const bool is_double = result.format == Float::kDouble;
    if (!is_double && !adds(reduction)) return Reducer<float>(rows, dtype, result, reduction, groups).run();

    const auto in_float64 = [&](const Dtype& rounded_to) {
        return is_double ? Reducer<double>(rows, dtype, rounded_to, reduction, groups).run()
                         : Reducer<float, double>(rows, dtype, rounded_to, reduction, groups).run();
    };
    if (reduction != Reduction::kMean || rows.rows <= longest_safe_mean(dtype)) {
        if (is_double || !suits_wide_sums(rows, groups.size)) return in_float64(result);
        return sum_wide_rows(rows, dtype.format, groups, reduction == Reduction::kMean);
    }
    Buffer<u8> totals = in_float64(kFloat64);
    auto* means = reinterpret_cast<double*>(totals.data());
    correct_means(rows, dtype, groups, means);
    if (is_double) return totals;
    Buffer<u8> out(groups.size * rows.columns * result.bytes());
    simd->from_doubles(result.format, means, groups.size * rows.columns, out.data());
    return out;
}

}  // namespace

const Dtype& reduced_dtype(const Dtype& dtype, Reduction reduction) {
    // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): every Dtype is a global constant
    if (dtype.format != Float::kNone || !adds(reduction)) return dtype;
    return reduction == Reduction::kMean ? kFloat64 : &dtype == &kUint64 ? kUint64 : kInt64;
}

Groups reduce_by_key(const Array& keys, const Array& values, Reduction reduction, const Request& request,
                     Buffer<u8>& reduced) {
    Request grouping = request;
    grouping.inverse = true, grouping.counts |= reduction == Reduction::kMean;
    Groups groups = unique(keys, grouping);
    if (values.size() == 0) {
        reduced = Buffer<u8>(0);
    } else {
        Buffer<u8> storage;
        reduced = reduce_rows(as_matrix(values, 0, storage), *values.dtype, reduction, groups);
    }
    if (!request.inverse) groups.inverse = {};
    if (!request.counts) groups.counts = {};
    return groups;
}

}  // namespace uniqbench
