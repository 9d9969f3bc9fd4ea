// `unique` within each segment. A long segment is grouped alone. Short ones share a survey, and if their
// range is narrow also a table, with the segment's number above each key.
#include <vector>

#include "../core/positions.hpp"
#include "../core/rows.hpp"
#include "../strategies/strategies.hpp"
#include "operators.hpp"

namespace uniqbench {
namespace {

// Neighbouring segments and their groups, whose positions and ranks count from the first of them.
struct Piece {
    i64 begin, end;  // of segments
    Groups groups;
};

// Short segments. `sizes` receives the number of groups in each.
struct Batch {
    Matrix matrix;
    const i64* offsets;
    i64 segments;
    i64* sizes;

    // Calls `body(row, segment)` for each row.
    template <class F>
    void each_row(const F& body) const {
        for (i64 segment = 0, row = 0; segment < segments; ++segment) {
            for (const i64 end = offsets[segment + 1] - offsets[0]; row < end; ++row) body(row, segment);
        }
    }

    // Fills `sizes` from `segment_of(group)`, which never falls.
    template <class F>
    void measure(i64 groups, const F& segment_of) const {
        std::fill_n(sizes, segments, 0);
        for (i64 group = 0; group < groups; ++group)
            sizes[std::min<u64>(segment_of(group), segments - 1)] = group + 1;
        for (i64 segment = 0, start = 0; segment < segments; ++segment) {
            sizes[segment] = std::max(sizes[segment], start) - start, start += sizes[segment];
        }
    }

    Groups group_packed(const Keys& keys, Wants wants, Strategy force) const {
        const Buffer<u32> packed(matrix.rows);
        keys.load(matrix, 0, matrix.rows, packed.data());
        const int bits = keys.bits;
        each_row([bits, out = packed.data()](i64 row, i64 segment) {
            out[row] |= static_cast<u32>(segment) << bits;
        });
        Groups out =
            group_distinct(Matrix::packed(packed.data(), matrix.rows, 1, Codec{sizeof(u32)}), wants, force);
        const Buffer<u8> sorted = std::exchange(out.values, Buffer<u8>(out.size * matrix.row_bytes()));
        const auto* uniques = reinterpret_cast<const u32*>(sorted.data());
        keys.store(uniques, out.size, out.values.data());
        measure(out.size, [=](i64 group) { return uniques[group] >> bits; });
        return out;
    }

    // As rows of the segment's number and the element's keys. A NaN that stands alone adds its position.
    Groups group_rows(bool split_nan, Wants wants, Strategy force) const {
        const i64 columns = 1 + matrix.columns + split_nan;
        const u64 nan = matrix.codec.limit ? nan_key(matrix.codec) : 0;
        const Buffer<u64> words(matrix.rows * columns);
        each_row([&](i64 row, i64 segment) {
            const u64 real = key_at(matrix.codec, matrix.row(row), 0);
            const u64 last = matrix.columns == 1 ? real : key_at(matrix.codec, matrix.row(row), 1);
            const bool is_nan = nan && std::max(real, last) == nan;
            u64* out = &words[row * columns];
            out[0] = segment, out[1] = is_nan ? nan : real, out[matrix.columns] = is_nan ? nan : last;
            if (split_nan) out[columns - 1] = is_nan ? row : 0;
        });
        Groups out =
            group_distinct(Matrix::packed(words.data(), matrix.rows, columns, Codec{8}), wants, force);
        measure(out.size, [&](i64 group) { return load<u64>(&out.values[8 * columns * group]); });
        out.values = Buffer<u8>(out.size * matrix.row_bytes());
        return out;
    }

    Groups group(const Dtype& dtype, const Request& request) const {
        const Keys keys(matrix);
        const int bits = keys.bits + bit_width(segments);
        const bool nans = dtype.has_nan() && keys.may_hold_nan;
        const bool keyed = keys.exact && !(nans && (!request.equal_nan || dtype.parts == 2));
        const bool tabled = bits < 32 && static_cast<double>(segments << keys.bits) <
                                             limits.bitmap_bins_per_row * static_cast<double>(matrix.rows);
        // Keys do not say which zero or which NaN a segment held.
        const bool from_input = !keyed || keys.negative_zero || (nans && request.first);
        const Wants wants{request.inverse || request.first || from_input, request.counts};
        Groups out = !keyed   ? group_rows(nans && !request.equal_nan, wants, request.force)
                     : tabled ? group_packed(keys, wants, request.force)
                              : group_sort_segments(matrix, keys, wants, offsets, segments, sizes);
        if (request.first || from_input) out.first = first_positions(out, matrix.rows);
        if (from_input) take_first_rows(matrix, out.first, out);
        if (!request.first) out.first = {};
        return out;
    }
};

class Segmenter {
public:
    Segmenter(const Matrix& matrix, const Dtype& dtype, const Buffer<i64>& offsets, const Request& request)
        : matrix_(matrix),
          dtype_(dtype),
          offsets_(offsets.data()),
          segments_(offsets.size() - 1),
          request_(request) {}

    Groups run(Buffer<i64>& value_offsets) {
        value_offsets = Buffer<i64>(segments_ + 1);
        value_offsets[0] = 0, sizes_ = value_offsets.data() + 1;
        out_.inverse = Buffer<i64>::when(request_.inverse, matrix_.rows);

        // A thread takes whole segments, but for those so long that the other threads would wait.
        const Split split(matrix_.rows + segments_, 4);
        const i64 longest = split.workers == 1 ? limits.longest_task
                                               : std::clamp(matrix_.rows / (2 * split.workers),
                                                            2 * limits.grain, limits.longest_task);
        std::vector<std::vector<Piece>> shares(split.chunks);
        split.run([&](Chunk chunk) {
            const Alone alone;
            for (i64 begin = segment_at(chunk.begin), stop = segment_at(chunk.end); begin < stop;) {
                Piece& piece = shares[chunk.index].emplace_back(Piece{begin, end_of_piece(begin, stop), {}});
                if (rows_of(piece) <= longest) fill(piece);
                begin = piece.end;
            }
        });
        std::vector<Piece*> pieces;
        std::vector<i64> starts;
        for (std::vector<Piece>& share : shares) {
            for (Piece& piece : share) {
                if (rows_of(piece) > longest) fill(piece);
                pieces.push_back(&piece), starts.push_back(out_.size);
                out_.size += piece.groups.size;
            }
        }

        out_.open(out_.size, matrix_, {false, request_.counts});
        out_.first = Buffer<i64>::when(request_.first, out_.size);
        Split(static_cast<i64>(pieces.size()),
              static_cast<double>(matrix_.rows) / static_cast<double>(pieces.size() + 1))
            .run([&](Chunk chunk) {
                for (i64 i = chunk.begin; i < chunk.end; ++i) {
                    const Alone alone;
                    if (rows_of(*pieces[i]) <= longest) deliver(*pieces[i], starts[i]);
                }
            });
        for (size_t i = 0; i < pieces.size(); ++i) {
            if (rows_of(*pieces[i]) > longest) deliver(*pieces[i], starts[i]);
        }
        return std::move(out_);
    }

private:
    i64 rows_of(const Piece& piece) const { return offsets_[piece.end] - offsets_[piece.begin]; }

    // The first segment before which there are `work` rows and segments.
    i64 segment_at(i64 work) const {
        const auto before = [&](const i64& offset) { return offset + (&offset - offsets_) < work; };
        return std::partition_point(offsets_, offsets_ + segments_, before) - offsets_;
    }

    i64 end_of_piece(i64 begin, i64 stop) const {
        const auto is_short = [&](i64 segment) {
            return offsets_[segment + 1] - offsets_[segment] < limits.long_segment;
        };
        i64 end = begin + 1;
        if (!is_short(begin)) return end;
        while (end < stop && offsets_[end] - offsets_[begin] + end - begin < limits.batch_rows &&
               is_short(end))
            ++end;
        return end;
    }

    void fill(Piece& piece) const {
        const Matrix rows = matrix_.slice(offsets_[piece.begin], offsets_[piece.end]);
        if (!rows.rows) return static_cast<void>(std::fill(sizes_ + piece.begin, sizes_ + piece.end, 0));
        Groups& groups = piece.groups;
        if (piece.end - piece.begin == 1) {
            groups = unique(rows, dtype_, request_);
            sizes_[piece.begin] = groups.size;
        } else {
            groups = Batch{rows, offsets_ + piece.begin, piece.end - piece.begin, sizes_ + piece.begin}.group(
                dtype_, request_);
        }
        if (request_.inverse) add(groups.inverse.data(), rows.rows, 0, &out_.inverse[offsets_[piece.begin]]);
        groups.inverse = {};
    }

    // Moves a piece into the outputs, where its first group has the rank `start`.
    void deliver(Piece& piece, i64 start) const {
        const Groups groups = std::move(piece.groups);
        const i64 row = offsets_[piece.begin], bytes = matrix_.row_bytes();
        for (i64 segment = piece.begin, end = start; segment < piece.end; ++segment)
            sizes_[segment] = end += sizes_[segment];
        if (!groups.size) return;
        Split(groups.size, 0.25).run([&](Chunk chunk) {
            std::copy_n(&groups.values[chunk.begin * bytes], (chunk.end - chunk.begin) * bytes,
                        &out_.values[(start + chunk.begin) * bytes]);
        });
        if (request_.counts) add(groups.counts.data(), groups.size, 0, &out_.counts[start]);
        if (request_.first) add(groups.first.data(), groups.size, row, &out_.first[start]);
        if (request_.inverse && start) add(&out_.inverse[row], rows_of(piece), start, &out_.inverse[row]);
    }

    static void add(const i64* from, i64 n, i64 amount, i64* out) {
        Split(n, 0.25).run([=](Chunk chunk) {
            for (i64 i = chunk.begin; i < chunk.end; ++i) out[i] = from[i] + amount;
        });
    }

    const Matrix& matrix_;
    const Dtype& dtype_;
    const i64* offsets_;
    const i64 segments_;
    const Request& request_;
    Groups out_;
    i64* sizes_ = nullptr;  // each segment's number of groups, and then where they end
};

}  // namespace

Buffer<i64> checked_offsets(const Array& offsets, i64 length) {
    Buffer<u8> storage;
    const Matrix words = as_matrix(offsets, kFlat, storage);
    Buffer<i64> copy(words.rows);
    const Split split(words.rows, 0.5);
    split.run([&](Chunk chunk) {
        simd->to_integers(words.codec, words.row(chunk.begin), chunk.end - chunk.begin,
                          copy.data() + chunk.begin);
    });
    const i64 falls = split.offsets([&](Chunk chunk) {
        return !std::is_sorted(copy.data() + std::max<i64>(chunk.begin - 1, 0), copy.data() + chunk.end);
    })[split.chunks];
    if (!words.rows || copy[0] != 0 || falls || copy[words.rows - 1] != length) return {};
    return copy;
}

Buffer<i64> row_offsets(const Array& array) {
    i64 rows = 1;
    for (int dim = 0; dim + 1 < array.dims; ++dim) rows *= array.shape[dim];
    if (rows > INT64_MAX / 16) throw std::bad_alloc();
    Buffer<i64> offsets(rows + 1);
    Split(rows + 1, 0.25).run([out = offsets.data(), length = array.shape[array.dims - 1]](Chunk chunk) {
        for (i64 row = chunk.begin; row < chunk.end; ++row) out[row] = row * length;
    });
    return offsets;
}

Groups unique_segments(const Array& array, const Buffer<i64>& offsets, const Request& request,
                       Buffer<i64>& value_offsets) {
    Buffer<u8> storage, packed;
    const Matrix matrix = pack_rows(as_matrix(array, kFlat, storage), packed);
    return Segmenter(matrix, *array.dtype, offsets, request).run(value_offsets);
}

}  // namespace uniqbench
