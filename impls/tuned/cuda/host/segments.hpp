// One call of unique_segments.
//
// `segments` groups short segments in shared memory. If there are long ones, `long_segments` first ranks
// their keys in bitmaps, or else splits them into buckets, which a nested call groups as segments of their
// own. `bitmap_labels` or `bucket_labels` then writes their outputs. What is left goes through `pairs`.
#pragma once
#include "../kernels/keyed/params.h"
#include "call.hpp"

class SegmentsCall : Call {
    static constexpr Kernel SEGMENTS{"segments", SEGMENT_THREADS};
    static constexpr Kernel LONG_SEGMENTS{"long_segments", SEGMENT_THREADS};
    static constexpr Kernel BITMAP_LABELS{"bitmap_labels", SEGMENT_THREADS};
    static constexpr Kernel BUCKET_LABELS{"bucket_labels", SEGMENT_THREADS, false};
    static constexpr Kernel PAIRS{"pairs", THREADS, false};
    static constexpr u64 MAX_CELLS = 1 << 26;  // so that 32 bits can number their bits

    struct Reply {
        Verdict verdict;
        u64 number;
    };

    Offsets offsets{};
    Kind* pair_kind = nullptr;
    bool is_nested = false;  // if so, the segments are the buckets of another call
    nb::object value_offsets;
    i64* value_offsets_data = nullptr;

    u64 tile() const { return segment_tile(gpu.pool); }

    // Blocks of SEGMENT_THREADS, for so many elements.
    u32 blocks_for_tiles(u64 elements) const {
        u64 resident = gpu.processors(stream) * (THREADS / SEGMENT_THREADS);
        return minimum(resident, divide_up(maximum<u64>(elements, 1), tile()));
    }

    void open(const Offsets& given, const Request& wanted, Kind& of_uint64) {
        offsets = given;
        request = wanted;
        pair_kind = &of_uint64;
        value_offsets = allocate({i64(offsets.segments + 1)}, kind.int64, value_offsets_data);
        if (request.inverse) inverse = allocate(shape, kind.int64, out.inverse);
    }

    template <class Params>
    void start(const Kernel& kernel, u32 blocks, Params& params, bool replies) {
        load(kernel);  // first, since it throws if the caller does not wait for the compiler
        params.mailbox = replies ? gpu.open_mailbox() : nullptr;
        launch(kernel, blocks, params, true);
    }

    Reply await_reply(u64* mailbox) {
        u64 word = gpu.receive(mailbox, stream);
        return {Verdict(word % (1 << VERDICT_BITS)), word >> VERDICT_BITS};
    }

    // Leaves the outputs longer than the number of uniques.
    Reply run_segments() {
        u64 n = m.rows, segments = offsets.segments, index = room().index_bytes;
        bool ragged = offsets.data, tiled = n && m.columns == 1;
        bool may_be_long = tiled && (ragged ? n : offsets.row_length) > tile();
        if (may_be_long) prepare({SEGMENTS, LONG_SEGMENTS, BITMAP_LABELS, BUCKET_LABELS});
        u32 blocks = blocks_for_tiles(ragged ? n + segments : n);
        u32 tile_blocks = ragged && n + segments <= 2 * tile() ? 1 : blocks;  // one needs no grid barriers

        u64 keys = kind.codec.width <= 2 && !m.split_nan ? 1 << 8 * kind.codec.width : n;  // in one segment
        open_outputs(keys < n ? minimum(n, segments * keys) : n);
        SegmentsParams p{m, offsets, out, value_offsets_data};
        p.seed = gpu.seed;
        p.blind_bits = gpu.tuning.blind_bits;
        // In tiles::cut, a segment of over half a tile starts at most two tiles, and a window, which is at
        // least half a tile long, starts one.
        if (tiled && ragged) p.tiles = minimum(segments, (6 * n + 2 * segments) / tile() + 2);
        if (tiled && !ragged && !may_be_long) p.tiles = divide_up(segments, tile() / offsets.row_length);
        nb::object scratch = allocate_scratch([&](Arena& arena) {
            arena.take(p.barrier.control, sizeof(Control));
            arena.take(p.partials, 2 * blocks * sizeof(Range));
            arena.take(p.tile_uniques, p.tiles * index);
            arena.take(p.tile_count, index, ragged);
            arena.take(p.tile_heads, divide_up<u64>(segments, 32) * 2 * index, ragged);
            for (void** list : {&p.tile_segments, &p.tile_begins})
                arena.take(*list, (p.tiles + 1) * index, ragged);
            LongSegments& longs = p.longs;
            for (void** list :
                 {&longs.input_starts, &longs.element_starts, &longs.value_starts, &longs.slot_by_position})
                arena.take(*list, (n / tile() + 1) * index, ragged && may_be_long);
        });
        if (may_be_long && !ragged) return run_long(p, segments, n);
        start(SEGMENTS, tile_blocks, p, true);
        Reply reply = await_reply(p.mailbox);
        if (reply.verdict != Verdict::HAS_LONG) return reply;
        return run_long(p, reply.number >> LENGTH_BITS, reply.number % (u64(1) << LENGTH_BITS));
    }

    // Finishes a call that has `slots` long segments, with `elements` in all.
    Reply run_long(SegmentsParams& p, u64 slots, u64 elements) {
        u64 index = room().index_bytes, buckets = elements / bucket_spacing(tile());
        u64 max_uniques = minimum(elements, out.capacity);
        bool needs_firsts = request.first || kind.codec.floating;  // a zero takes the sign of the first
        bool may_split = is_nested || elements / slots <= gpu.tuning.split_tiles * tile();
        u32 blocks = blocks_for_tiles(elements);
        LongSegments& longs = p.longs;
        longs.slots = slots;
        longs.elements = elements;
        longs.max_cells = minimum(elements, index == 4 ? MAX_CELLS : maximum(MAX_CELLS, elements / 32));
        nb::object scratch = allocate_scratch([&](Arena& arena) {
            Arena other = arena;  // the bitmaps and the buckets share memory
            other.take(longs.range, sizeof(BitmapRange));
            other.take(longs.cells, longs.max_cells * 2 * index);
            other.take(longs.counts, max_uniques * index, request.counts);
            other.take(longs.firsts, max_uniques * index, needs_firsts);
            arena.take(longs.splitters, buckets * sizeof(u64), may_split);
            for (void** list : {&longs.bucket_sizes, &longs.bucket_starts, &longs.splitter_counts})
                arena.take(*list, (buckets + 1) * index, may_split);
            arena.take(longs.first_zeros, slots * index, may_split && kind.codec.floating);
            arena.take(longs.bucketed, elements * kind.codec.width, may_split);
            arena.take(longs.places, elements * index, may_split && (request.inverse || request.first));
            arena.next = maximum(arena.next, other.next);
        });
        start(LONG_SEGMENTS, blocks, p, true);
        Reply reply = await_reply(p.mailbox);
        if (reply.verdict == Verdict::NEEDS_PAIRS) return reply;

        nb::object bucket_results;
        if (reply.verdict == Verdict::SPLIT) bucket_results = group_buckets(longs, buckets, reply.number);
        // The number of uniques comes from `segments` if there are tiles, and otherwise from the last kernel.
        if (p.tiles) start(SEGMENTS, blocks_for_tiles(m.rows + offsets.segments), p, true);
        u64* mailbox = p.mailbox;
        start(reply.verdict == Verdict::SPLIT ? BUCKET_LABELS : BITMAP_LABELS, blocks, p, !p.tiles);
        return await_reply(p.tiles ? mailbox : p.mailbox);
    }

    // Groups the buckets, which have `length` elements in all, and returns the arrays that `longs` now points
    // to. A bucket that is still long is split again. That ends, since the splitters come from its own keys.
    nb::object group_buckets(LongSegments& longs, u64 buckets, u64 length) {
        Matrix bucketed = m;
        bucketed.data = longs.bucketed;
        bucketed.rows = length;
        bucketed.row_step = 1;
        Dims dims{i64(length)};
        SegmentsCall nested(kind, nb::none(), bucketed, dims, -1, stream);
        Request wanted{longs.places != nullptr, request.counts, false, Order::ASCENDING, Strategy::AUTOMATIC};
        nested.open({longs.bucket_starts, 1, room().index_bytes, false, buckets}, wanted, *pair_kind);
        nested.is_nested = true;
        if (nested.run_segments().verdict != Verdict::DONE)
            throw std::runtime_error("the input changed during the call");
        longs.bucket_value_offsets = nested.value_offsets_data;
        longs.bucket_out = nested.out;
        return nb::make_tuple(nested.value_offsets, nested.arrays.values, nested.arrays.counts,
                              nested.inverse);
    }

    void run_pairs() {
        arrays = {};
        inverse = nb::none();
        u32 blocks = blocks_for(m.rows + offsets.segments);
        PairsParams p{m, offsets};
        nb::object scratch = allocate_scratch([&](Arena& arena) {
            arena.take(p.barrier.control, sizeof(Control));
            arena.take(p.partials, blocks * sizeof(Range));
            arena.take(p.whole, sizeof(Range));
        });
        i64 n = m.rows;
        nb::object pairs = allocate({i64(m.columns) + 1, n}, pair_kind->dtype, p.pairs);
        start(PAIRS, blocks, p, true);
        u64 word = gpu.receive(p.mailbox, stream);

        Dims dims{n, i64(word & 0xff)};
        Matrix matrix = *matrix_of(p.pairs, dims, {1, n}, 0, pair_kind->codec, false);
        Request wanted = request;
        wanted.first |= word >> 8;
        nb::tuple found = Call(*pair_kind, pairs, matrix, dims, 0, stream).group(wanted, -1, {});
        pairs = found[0];
        inverse = found[1];
        arrays.counts = found[2];
        if (request.inverse) inverse = kind.head(inverse, tuple_of(shape), steps_for(shape), 0);
        if (request.first) arrays.first = found[3];

        p.uniques = nb::len(pairs);
        p.pairs = address_of<u64>(pairs);
        p.first = address_of<i64>(found[3]);
        p.value_offsets = value_offsets_data;
        arrays.values = allocate({i64(p.uniques)}, kind.dtype, p.values);
        launch(PAIRS, blocks, p, false);
    }

public:
    using Call::Call;

    // The fields of a SegmentsResult, or None if the offsets are bad.
    nb::object segments(const Offsets& given, const Request& wanted, Kind& of_uint64) {
        if (graph)
            throw std::runtime_error(
                "the result's length depends on the data: unique_segments does not fit in a CUDA graph");
        if (given.segments >> 31 && room().index_bytes < 8)
            throw std::length_error(
                "unique_segments on CUDA takes fewer than 2^31 segments of an input this short");
        if (m.rows >> LENGTH_BITS)
            throw std::length_error("unique_segments on CUDA takes fewer than 2^35 elements");
        open(given, wanted, of_uint64);
        Reply reply = run_segments();
        if (reply.verdict == Verdict::BAD_OFFSETS) return nb::none();
        if (reply.verdict == Verdict::DONE)
            trim(reply.number);
        else
            run_pairs();
        return nb::make_tuple(arrays.values, value_offsets, inverse, arrays.counts, arrays.first);
    }
};
