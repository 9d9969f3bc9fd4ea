// The extension module. Its functions return None for what they do not take as it is, and ../front.py then
// converts the arguments or raises the error.
#include "../operators/operators.hpp"
#include "arrays.hpp"
#include "run.hpp"
#include "storage.hpp"
#include "strings.hpp"
#include "threads.hpp"

namespace nb = nanobind;

namespace uniqbench {
namespace {

// Below this many elements a call takes some tens of microseconds at most, and keeps the GIL.
// For `frac`, they are elements of four bytes.
constexpr i64 kBriefSort = 1 << 12, kBriefRuns = 1 << 14, kBriefFrac = 1 << 16;

using binding::flag;
using binding::Option;
using binding::option;
using binding::ReduceOption;

bool parse_dim(const Array& array, nb::handle given, Request& request) {
    const auto dim = binding::parse_dim(given, array.dims);
    if (!dim) return false;
    if (*dim < 0) return true;
    request.dim = *dim;
    for (int other = 0; other < array.dims; ++other) {
        if (other != request.dim && array.shape[other] == 0) return false;
    }
    return true;
}

bool parse(const Array& array, const nb::tuple& options, Request& request) {
    request.inverse = flag(options, Option::kInverse);
    request.counts = flag(options, Option::kCounts);
    request.first = flag(options, Option::kIndex);
    request.order = flag(options, Option::kOrder);
    request.equal_nan = flag(options, Option::kEqualNan);
    request.maintain_order = flag(options, Option::kMaintainOrder);
    return option(options, Option::kSize).is_none() &&
           parse_dim(array, option(options, Option::kDim), request);
}

// The values alone, or a tuple of them, `second` if given, and those asked for among inverse, counts, index
// and order.
nb::object outputs_of(const Input& input, const Request& request, Groups& groups, nb::object second = {}) {
    // As in torch and NumPy, slices are contiguous, so the values are only for dim 0.
    const Array& array = input.array;
    const bool flat = request.dim == kFlat;
    const Layout list(&groups.size, 1);
    i64 shape[kMostDims];
    for (int dim = 0; !flat && dim < array.dims; ++dim)
        shape[dim] = dim == request.dim ? groups.size : array.shape[dim];
    nb::object outputs[6];
    int count = 0;
    outputs[count++] = flat ? input.values(std::move(groups.values), list)
                            : input.values(std::move(groups.values), Layout(shape, array.dims, request.dim));
    if (second) outputs[count++] = std::move(second);
    if (request.inverse) {
        outputs[count++] = input.indices(
            std::move(groups.inverse), Layout(array.shape + (flat ? 0 : request.dim), flat ? array.dims : 1));
    }
    if (request.counts) outputs[count++] = input.indices(std::move(groups.counts), list);
    if (request.first) outputs[count++] = input.indices(std::move(groups.first), list);
    if (const i64 rows = groups.order.size(); request.order)
        outputs[count++] = input.indices(std::move(groups.order), Layout(&rows, 1));
    if (count == 1) return std::move(outputs[0]);
    nb::object tuple = nb::steal(PyTuple_New(count));
    if (!tuple) throw nb::python_error();
    for (int i = 0; i < count; ++i) PyTuple_SetItem(tuple.ptr(), i, outputs[i].release().ptr());
    return tuple;
}

template <bool consecutive>
nb::object group_array(nb::handle x, nb::handle, const nb::tuple& options, int force,
                       const nb::tuple& guards) {
    Input input;
    Request request;
    if (!input.open(x, guards) || !parse(input.array, options, request)) return nb::none();
    request.consecutive = consecutive, request.force = static_cast<Strategy>(force);
    if (consecutive) request.first = request.order = request.equal_nan = request.maintain_order = false;
    Groups groups;
    run(input.array.size(), consecutive ? kBriefRuns : kBriefSort,
        [&] { groups = unique(input.array, request); });
    return outputs_of(input, request, groups);
}

nb::object count_array(nb::handle x, nb::handle, const nb::tuple& options, int force,
                       const nb::tuple& guards) {
    Input input;
    Request request;
    if (!input.open(x, guards) || !parse_dim(input.array, option(options, Option::kDim), request))
        return nb::none();
    request.equal_nan = flag(options, Option::kEqualNan);
    request.force = static_cast<Strategy>(force);
    Buffer<i64> total(1);
    run(input.array.size(), kBriefSort, [&] { total[0] = count_unique(input.array, request); });
    return input.indices(std::move(total), Layout(nullptr, 0));
}

nb::object segment_array(nb::handle x, nb::handle offsets, const nb::tuple& options, int,
                         const nb::tuple& guards) {
    Input input, cuts;
    const Array& array = input.array;
    const bool ragged = !offsets.is_none();
    if (!input.open(x, guards) || array.dims == 0) return nb::none();
    if (ragged && !(cuts.open(offsets, guards) && cuts.array.dtype->is_integer() && cuts.array.dims == 1 &&
                    array.dims == 1))
        return nb::none();
    Request request;
    request.inverse = flag(options, Option::kInverse);
    request.counts = flag(options, Option::kCounts);
    request.first = flag(options, Option::kIndex);
    request.equal_nan = flag(options, Option::kEqualNan);
    Groups groups;
    Buffer<i64> value_offsets;
    run(array.size() + (ragged ? cuts.array.size() : 0), kBriefSort, [&] {
        const Buffer<i64> starts = ragged ? checked_offsets(cuts.array, array.size()) : row_offsets(array);
        if (starts) groups = unique_segments(array, starts, request, value_offsets);
    });
    if (!value_offsets) return nb::none();
    const i64 length = value_offsets.size();
    return outputs_of(input, request, groups, input.indices(std::move(value_offsets), Layout(&length, 1)));
}

nb::object reduce_array(nb::handle given_keys, nb::handle given_values, const nb::tuple& options, int force,
                        const nb::tuple& guards) {
    Input keys, values;
    Request request;
    const auto named = binding::parse_reduction(option(options, ReduceOption::kReduction));
    if (!keys.open(given_keys, guards) || !values.open(given_values, guards) ||
        keys.is_tensor() != values.is_tensor() || !named ||
        !parse_dim(keys.array, option(options, ReduceOption::kDim), request)) {
        return nb::none();
    }
    const auto reduction = static_cast<Reduction>(*named);
    const Array& rows = values.array;
    if ((request.dim == kFlat && keys.array.dims != 1) || !rows.dtype->is_reducible() || rows.dims == 0 ||
        rows.shape[0] != keys.array.shape[std::max(request.dim, 0)]) {
        return nb::none();
    }
    request.inverse = flag(options, ReduceOption::kInverse);
    request.counts = flag(options, ReduceOption::kCounts);
    request.force = static_cast<Strategy>(force);
    Groups groups;
    Buffer<u8> reduced;
    run(keys.array.size() + rows.size() / 4, kBriefSort,
        [&] { groups = reduce_by_key(keys.array, rows, reduction, request, reduced); });
    Layout layout(rows.shape, rows.dims);
    layout.shape[0] = groups.size;
    return outputs_of(keys, request, groups,
                      values.values(std::move(reduced), layout, &reduced_dtype(*rows.dtype, reduction)));
}

nb::object name_strategy(nb::handle x, const nb::tuple& options) {
    Input input;
    Request request;
    if (!input.open(x, nb::tuple()) || !parse(input.array, options, request)) return nb::none();
    Strategy chosen{};
    run(input.array.size(), kBriefSort, [&] { chosen = strategy(input.array, request); });
    return nb::str(kStrategyNames[static_cast<int>(chosen)]);
}

nb::object frac_array(nb::handle x, nb::handle, const nb::tuple&, int, const nb::tuple& guards) {
    Input input;
    if (!input.open(x, guards) || input.array.dtype->format == Float::kNone) return nb::none();
    Buffer<u8> out;
    run(input.array.size() * input.array.dtype->bytes() / 4, kBriefFrac, [&] { out = frac(input.array); });
    return input.values(std::move(out), Layout(input.array.shape, input.array.dims));
}

}  // namespace
}  // namespace uniqbench

NB_MODULE(_native, module) {
    using namespace uniqbench;
    nb::register_exception_translator([](const std::exception_ptr& error, void*) {
        try {
            std::rethrow_exception(error);
        } catch (const std::bad_alloc&) {
            PyErr_SetString(PyExc_MemoryError,
                            "not enough memory for the outputs and working tables of this call");
        }
    });
    // Each operator takes its input, its second input or None, its options, a strategy to force, and guards.
    const auto define = [&](const char* name, auto function) {
        module.def(name, function, nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg());
    };
    define("unique", group_array<false>);
    define("unique_consecutive", group_array<true>);
    define("unique_segments", segment_array);
    define("reduce_by_key", reduce_array);
    define("count_unique", count_array);
    define("frac", frac_array);
    module.def("strategy", name_strategy);
    module.def("make_resizable", make_resizable);
    module.def("number_strings", number_strings);
    module.def("set_cpu_quota", set_cpu_quota);

    // For tests and benchmarks. No call may be running.
    module.def("simd", [] { return simd->name; });
    module.def("use_simd", use_simd);
    module.def("use_test_limits", [](bool small) { limits = small ? Limits::for_tests() : Limits{}; });
    module.def("thread_count", thread_count);
}
