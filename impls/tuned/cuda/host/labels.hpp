// The calls that follow `unique` and read its inverse: the values of reduce_by_key, and return_order.
#pragma once
#include "../kernels/keyed/params.h"
#include "call.hpp"

class LabelsCall : Call {
    static constexpr Kernel ORDER{"order"};

    // Returns the scratch, which holds the result unless `p.order` is set.
    nb::object launch_order(OrderParams& p) {
        u64 index = room().index_bytes;
        u32 blocks = blocks_for(divide_up<u64>(m.rows, 4));
        u32 buffers = counting_passes(p.uniques) - (p.order ? 1 : 0);
        nb::object scratch = allocate_scratch([&](Arena& arena) {
            arena.take(p.barrier.control, sizeof(Control));
            arena.take(p.space.histograms, (blocks << DIGIT_BITS) * index);
            for (u32 i = 0; i < 2; ++i) arena.take(p.space.buffers[i], m.rows * 2 * index, i < buffers);
        });
        launch(ORDER, blocks, p, true);
        return scratch;
    }

    Accumulator accumulator_for(Reduction reduction) const {
        const Codec& codec = kind.codec;
        if (reduction == Reduction::MIN || reduction == Reduction::MAX) return Accumulator::EXTREME;
        if (codec.floating && codec.width < 8) return Accumulator::NARROW_FLOAT;
        if (reduction == Reduction::SUM) return codec.floating ? Accumulator::DOUBLE : Accumulator::INTEGER;
        return codec.width > 2 ? Accumulator::COMPENSATED : Accumulator::DOUBLE;
    }

public:
    using Call::Call;

    // The input is the inverse. If `total` is an array, it holds the number of uniques, and `uniques` is a
    // bound.
    nb::object order(u64 uniques, nb::handle total) {
        OrderParams p{static_cast<const i64*>(m.data), m.rows, uniques, address_of<i64>(total)};
        nb::object result = allocate({i64(m.rows)}, kind.int64, p.order);
        if (m.rows) launch_order(p);
        return result;
    }

    // The input is the values. `dtype` is the result's.
    nb::object reduce(Reduction reduction, nb::handle labels, nb::handle counts, u64 uniques,
                      nb::handle dtype, bool repeatable) {
        const Tuning& tuning = gpu.tuning;
        ReduceParams p{m, reduction, address_of<i64>(labels), nullptr, uniques};
        nb::object result = allocate(values_shape(uniques), dtype, p.out);
        if (!m.rows || !m.columns) return result;
        if (reduction == Reduction::MEAN) p.counts = address_of<i64>(counts);

        Accumulator accumulator = accumulator_for(reduction);
        u64 total_bytes = m.columns * total_size(accumulator, kind.codec.width);  // of a row
        bool is_exact = accumulator == Accumulator::EXTREME || accumulator == Accumulator::INTEGER;
        u64 warp_columns = divide_up<u64>(m.columns, 32) * 32;  // see ScatterMemory
        bool fit_in_shared =
            2 * uniques * warp_columns * total_size(accumulator, kind.codec.width) <= gpu.pool * THREADS;
        bool gather_is_faster = total_bytes >= tuning.gather_row_bytes &&
                                m.rows * total_bytes >= tuning.gather_bytes && !fit_in_shared;
        bool gathers = (repeatable && !is_exact) || gather_is_faster;
        u64 passes = divide_up(uniques * total_bytes, tuning.scatter_bytes);
        p.pass_labels =
            m.columns == 1 && passes <= tuning.scatter_passes ? divide_up(uniques, passes) : uniques;
        bool totals_fit_in_result = total_bytes == m.columns * nb::cast<u64>(result.attr("itemsize"));
        Kernel kernel{gathers ? "gather" : "scatter", THREADS, !gathers, u32(accumulator)};

        nb::object ordered;
        if (gathers) {
            prepare({ORDER, kernel});
            OrderParams order{p.inverse, m.rows, uniques};
            ordered = launch_order(order);
            p.placed = order.space.buffers[(counting_passes(uniques) - 1) % 2];
        }
        u32 blocks = blocks_for(divide_up<u64>(m.rows * m.columns, 4));
        nb::object scratch = allocate_scratch([&](Arena& arena) {
            arena.take(p.barrier.control, sizeof(Control));
            if (!gathers) return arena.take(p.totals, p.pass_labels * total_bytes, !totals_fit_in_result);
            u64 rows = m.rows;
            for (int side = 0; side < 2; ++side) {
                rows = partial_rows(rows);
                arena.take(p.partial_labels[side], rows * room().index_bytes);
                arena.take(p.partial_totals[side], rows * total_bytes);
            }
        });
        launch(kernel, blocks, p, true);
        return result;
    }
};
