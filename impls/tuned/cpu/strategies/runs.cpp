// Flags the rows that differ from the one before, then writes every output in one pass over the flags.
#include <vector>

#include "../core/rows.hpp"
#include "representatives.hpp"
#include "strategies.hpp"

namespace uniqbench {
namespace {

constexpr i64 kWords = 8 * kBlock;

// For rows from 1 on. Short rows are compared many at a time; a long one only up to its first difference.
void flag_heads(const Matrix& matrix, i64 begin, i64 end, bool split_nan, u8* heads) {
    const i64 columns = matrix.columns, width = matrix.codec.width;
    u8 flags[kWords + 8];
    const auto compare = [&](const u8* words, i64 n, u8* out) {
        simd->differ(matrix.codec, words, words - matrix.row_step, n, split_nan, out);
    };
    if (columns == 1) return compare(matrix.row(begin), end - begin, heads + begin);
    if (columns > 64) {
        for (i64 row = begin; row < end; ++row) {
            bool head = false;
            for (i64 at = 0, n = 32; at < columns && !head; at += n, n = kBlock) {
                n = std::min(n, columns - at);
                compare(matrix.row(row) + at * width, n, flags);
                head = std::memchr(flags, 1, n);
            }
            heads[row] = head;
        }
        return;
    }
    const i64 last = (columns - 1) / 8 * 8;
    const u64 mask = ~u64{0} >> (64 - 8 * (columns - last));
    for (i64 at = begin; at < end; at += kWords / columns) {
        const i64 n = std::min(kWords / columns, end - at);
        compare(matrix.row(at), n * columns, flags);
        std::memset(flags + n * columns, 0, 8);
        for (i64 row = 0; row < n; ++row) {
            u64 any = load<u64>(flags + row * columns + last) & mask;
            for (i64 column = 0; column < last; column += 8) any |= load<u64>(flags + row * columns + column);
            heads[at + row] = any != 0;
        }
    }
}

void write_runs(const Matrix& matrix, const u8* heads, Chunk chunk, i64 first_run, Groups& out) {
    i64 run = first_run, open_since = 0;
    chunk.blocks([&](i64 at, i64 n) {
        u32 starts[kBlock + 16];
        const i64 found = simd->list_flags(heads + at, n, 0, starts);
        if (i64* inverse = out.inverse.data(); inverse && !found) {
            std::fill_n(inverse + at, n, run - 1);
        } else if (inverse) {
            simd->sum_flags(heads + at, n, run - 1, inverse + at);
        }
        if (!found) return;
        take(matrix.slice(at, at + n), starts, found, &out.values[run * matrix.row_bytes()]);
        if (i64* counts = out.counts.data()) {
            if (run > first_run) counts[run - 1] = at + starts[0] - open_since;
            for (i64 i = 0; i + 1 < found; ++i) counts[run + i] = starts[i + 1] - starts[i];
        }
        run += found, open_since = at + starts[found - 1];
    });
    if (out.counts && run > first_run) {
        const auto* next = static_cast<const u8*>(std::memchr(heads + chunk.end, 1, matrix.rows - chunk.end));
        out.counts[run - 1] = (next ? next - heads : matrix.rows) - open_since;
    }
}

// The runs of a packed matrix.
class Runs {
public:
    Runs(const Matrix& matrix, bool split_nan)
        : matrix_(matrix), heads_(matrix.rows), split_(matrix.rows, matrix.weight()) {
        heads_[0] = 1;
        offsets_ = split_.offsets([&](Chunk chunk) {
            flag_heads(matrix, std::max<i64>(chunk.begin, 1), chunk.end, split_nan, heads_.data());
            return simd->count_flags(&heads_[chunk.begin], chunk.end - chunk.begin);
        });
    }

    i64 count() const { return offsets_[split_.chunks]; }

    // A group for each run.
    Groups groups(Wants wants) const {
        Groups out;
        out.open(count(), matrix_, wants);
        out.inverse = Buffer<i64>::when(wants.inverse, matrix_.rows);
        split_.run(
            [&](Chunk chunk) { write_runs(matrix_, heads_.data(), chunk, offsets_[chunk.index], out); });
        return out;
    }

    // For each row, the rank of its run.
    Buffer<i64> expand(const i64* ranks) const {
        Buffer<i64> inverse(matrix_.rows);
        split_.run([&](Chunk chunk) {
            i64 run = offsets_[chunk.index] - 1;
            chunk.blocks([&](i64 at, i64 n) {
                simd->spread_ranks(&heads_[at], n, ranks, run, &inverse[at]);
                run += simd->count_flags(&heads_[at], n);
            });
        });
        return inverse;
    }

private:
    Matrix matrix_;
    Buffer<u8> heads_;
    Split split_;
    Buffer<i64> offsets_;  // the number of runs that start before each chunk
};

// A word from each run of a wide column, in one pass with no flags. A run that spans two chunks gives two.
template <class Word>
Matrix collapse_runs(const Matrix& matrix, Buffer<u8>& storage) {
    const Split split(matrix.rows, matrix.weight() / 2);
    std::vector<Buffer<u8>> parts(split.chunks);
    const Buffer<i64> offsets = split.offsets([&](Chunk chunk) {
        const i64 rows = chunk.end - chunk.begin;
        Buffer<u8>& part = parts[chunk.index] = Buffer<u8>(rows * sizeof(Word));
        const i64 runs = simd_for<Word>().drop_repeats(reinterpret_cast<const Word*>(matrix.row(chunk.begin)),
                                                       rows, reinterpret_cast<Word*>(part.data()));
        if (split.chunks > 1) {
            const Buffer<u8> roomy = std::exchange(part, Buffer<u8>(runs * sizeof(Word)));
            std::memcpy(part.data(), roomy.data(), part.bytes());
        }
        return runs;
    });
    const i64 runs = offsets[split.chunks];
    if (split.chunks == 1) {
        storage = std::move(parts[0]);
    } else {
        storage = Buffer<u8>(runs * sizeof(Word));
        parallel(split.chunks, std::min(split.workers, workers_for(runs)), [&](i64 chunk, int) {
            std::memcpy(&storage[offsets[chunk] * sizeof(Word)], parts[chunk].data(), parts[chunk].bytes());
        });
    }
    return Matrix::packed(storage.data(), runs, 1, matrix.codec);
}

}  // namespace

Groups group_runs(const Matrix& matrix, Wants wants, bool split_nan) {
    Buffer<u8> storage;
    const Runs runs(pack_rows(matrix, storage), split_nan);
    return wants.values ? runs.groups(wants) : Groups::counted(runs.count());
}

Groups group_by_run_heads(const Matrix& matrix, Wants wants) {
    Buffer<u8> storage;
    if (matrix.is_wide_column() && !wants.inverse && !wants.counts) {
        const Matrix heads =
            (matrix.codec.width == 4 ? collapse_runs<u32> : collapse_runs<u64>)(matrix, storage);
        return group(heads, wants, Strategy::kAny, Known::kNoRuns);
    }
    Matrix words = pack_rows(matrix, storage);
    words.codec = Codec{matrix.codec.width};  // compared as integers, which is quicker and keeps both zeros
    const Runs runs(words, false);
    const Groups heads = runs.groups({false, wants.counts});
    storage = {};
    const Matrix kept = Matrix::packed(heads.values.data(), heads.size, matrix.columns, matrix.codec);
    Groups out = group_representatives(kept, heads.counts.data(), wants, Known::kNoRuns);
    out.inverse = wants.inverse ? runs.expand(out.inverse.data()) : Buffer<i64>();
    return out;
}

}  // namespace uniqbench
