// The extension module, with the same operators as the CPU's. Each takes its `Inputs` first, and returns None
// for a call that it cannot take as it is. front.py then converts the arguments, or raises the error.
//
// Objects cross as capsules, not as classes: nanobind registers a class once for a process, and two revisions
// of this module may be loaded side by side.
#include <nanobind/stl/array.h>
#include <nanobind/stl/function.h>

#include "inputs.hpp"
#include "labels.hpp"
#include "segments.hpp"

namespace {
using binding::flag;
using binding::Option;
using binding::option;
using binding::ReduceOption;

template <class T>
nb::capsule capsule_of(T* object) {
    return nb::capsule(object, [](void* pointer) noexcept { delete static_cast<T*>(pointer); });
}

template <class T>
T& inside(const nb::capsule& capsule) {
    return *static_cast<T*>(capsule.data());
}

// What an operator returns. front.py gets every field. A public function gets its own answer: the fields that
// are not None, or the only one by itself.
nb::object answer(const Inputs& inputs, std::initializer_list<nb::handle> fields) {
    nb::list outputs;
    for (nb::handle field : fields)
        if (inputs.reads_descriptions || !field.is_none()) outputs.append(field);
    if (outputs.size() == 1) return outputs[0];
    return nb::tuple(outputs);
}

// For reduce_by_key. Its keys come out along dim 0, and only front.py moves them back to another dim.
std::optional<int> parse_dim(const Inputs& inputs, const Input& input, nb::handle given) {
    auto dim = binding::parse_dim(given, int(input.shape.size()));
    return dim > 0 && !inputs.reads_descriptions ? std::nullopt : dim;
}

// The options `size` and `fill_value`.
struct Padding {
    i64 size = -1;  // negative for none
    std::array<u64, 2> fill{};
};

// A fill value other than the int 0 is for front.py, which turns it into a tuple of two words.
std::optional<Padding> parse_padding(const Inputs& inputs, const nb::tuple& options) {
    Padding padding;
    nb::handle size = option(options, Option::kSize), fill = option(options, Option::kFillValue);
    if (size.is_none()) return padding;
    if (inputs.reads_descriptions) return Padding{nb::cast<i64>(size), nb::cast<std::array<u64, 2>>(fill)};
    if (!PyLong_CheckExact(size.ptr()) || !nb::try_cast(size, padding.size) || padding.size < 0) return {};
    if (!PyLong_CheckExact(fill.ptr()) || flag(options, Option::kFillValue)) return {};
    return padding;
}

// The fields of the tuple that Call::group returns.
constexpr int VALUES = 0, INVERSE = 1, COUNTS = 2, FIRST = 3, TOTAL = 4, STRATEGY = 5;

nb::object order_of(const Inputs& inputs, const Input& input, u64 rows, const nb::tuple& groups) {
    Kind& kind = inputs.find_kind(input.kind->int64, input.device);
    nb::object inverse = groups[INVERSE], total = groups[TOTAL];
    Dims shape{i64(rows)};
    Matrix matrix = *matrix_of(kind.data_of(inverse), shape, {1}, -1, kind.codec, false);
    u64 max_uniques = total.is_none() ? nb::len(nb::object(groups[VALUES])) : rows;
    return LabelsCall(kind, inverse, matrix, shape, -1, input.stream).order(max_uniques, total);
}

// Values, inverse, counts, index, order and the number of uniques. front.py also gets the strategy's number.
template <bool consecutive>
nb::object group(nb::capsule source, nb::handle x, nb::handle, nb::tuple options, int force,
                 nb::tuple guards) {
    Inputs& inputs = inside<Inputs>(source);
    auto input = inputs.read(x, guards);
    if (!input) return nb::none();
    auto dim = binding::parse_dim(option(options, Option::kDim), int(input->shape.size()));
    auto padding = parse_padding(inputs, options);
    auto matrix = dim ? input->matrix(*dim, flag(options, Option::kEqualNan)) : std::nullopt;
    if (!matrix || !padding) return nb::none();
    bool wants_inverse = flag(options, Option::kInverse), wants_order = flag(options, Option::kOrder);
    Order order = consecutive                             ? Order::CONSECUTIVE
                  : flag(options, Option::kMaintainOrder) ? Order::APPEARANCE
                  : flag(options, Option::kSorted)        ? Order::ASCENDING
                                                          : Order::ANY;
    Request request{wants_inverse || wants_order, flag(options, Option::kCounts),
                    flag(options, Option::kIndex), order, Strategy(force)};
    nb::tuple groups = Call(*input->kind, input->array, *matrix, input->shape, *dim, input->stream)
                           .group(request, padding->size, padding->fill);
    nb::object permutation = wants_order ? order_of(inputs, *input, matrix->rows, groups) : nb::none();
    nb::object inverse = wants_inverse ? nb::object(groups[INVERSE]) : nb::none();
    nb::object strategy = inputs.reads_descriptions ? nb::object(groups[STRATEGY]) : nb::none();
    nb::object values = groups[VALUES];
    if (*dim > 0 && !inputs.reads_descriptions) values = inputs.library.attr("moveaxis")(values, 0, *dim);
    return answer(inputs,
                  {values, inverse, groups[COUNTS], groups[FIRST], permutation, groups[TOTAL], strategy});
}

// A result of fixed size holds the true number of uniques, and one of size 0 holds nothing else.
nb::object count(nb::capsule source, nb::handle x, nb::handle, nb::tuple options, int force,
                 nb::tuple guards) {
    auto input = inside<Inputs>(source).read(x, guards);
    if (!input) return nb::none();
    auto dim = binding::parse_dim(option(options, Option::kDim), int(input->shape.size()));
    auto matrix = dim ? input->matrix(*dim, flag(options, Option::kEqualNan)) : std::nullopt;
    if (!matrix) return nb::none();
    Request request{false, false, false, Order::ANY, Strategy(force)};
    return Call(*input->kind, input->array, *matrix, input->shape, *dim, input->stream)
        .group(request, 0, {})[TOTAL];
}

// Nothing unless `given` is None, or the 1-d integer offsets of a 1-d input.
std::optional<Offsets> parse_offsets(Inputs& inputs, const Input& input, nb::handle given,
                                     const nb::tuple& guards) {
    u64 row_length = input.shape.back();
    if (given.is_none()) {
        u64 rows = 1;
        for (std::size_t dim = 0; dim + 1 < input.shape.size(); ++dim) rows *= input.shape[dim];
        return Offsets{nullptr, 0, 0, false, rows, row_length};
    }
    auto offsets = inputs.read(given, guards);
    if (!offsets || offsets->shape.size() != 1 || !offsets->shape[0] || input.shape.size() != 1) return {};
    const Codec& codec = offsets->kind->codec;
    if (codec.floating || codec.boolean) return {};
    return Offsets{offsets->data,   offsets->steps[0],          codec.width,
                   codec.sign != 0, u64(offsets->shape[0] - 1), row_length};
}

// Values, their offsets, inverse, counts and index. It also returns None if the kernel finds the offsets bad.
nb::object segments(nb::capsule source, nb::handle x, nb::handle given_offsets, nb::tuple options, int,
                    nb::tuple guards) {
    Inputs& inputs = inside<Inputs>(source);
    auto input = inputs.read(x, guards);
    if (!input || input->shape.empty()) return nb::none();
    auto matrix = input->matrix(-1, flag(options, Option::kEqualNan));
    auto offsets = parse_offsets(inputs, *input, given_offsets, guards);
    if (!matrix || !offsets) return nb::none();
    Request request{flag(options, Option::kInverse), flag(options, Option::kCounts),
                    flag(options, Option::kIndex), Order::ASCENDING, Strategy::AUTOMATIC};
    Kind& pair_kind = inputs.find_kind(inputs.library.attr("uint64"), input->device);
    nb::object fields = SegmentsCall(*input->kind, input->array, *matrix, input->shape, -1, input->stream)
                            .segments(*offsets, request, pair_kind);
    if (fields.is_none()) return fields;
    return answer(inputs, {fields[0], fields[1], fields[2], fields[3], fields[4]});
}

// As `reduced_dtype` in contract.py.
nb::object reduced_dtype(const Inputs& inputs, const Kind& kind, Reduction reduction) {
    const Codec& codec = kind.codec;
    if (codec.floating || reduction == Reduction::MIN || reduction == Reduction::MAX) return kind.dtype;
    if (reduction == Reduction::MEAN) return inputs.library.attr("float64");
    return codec.width == 8 ? kind.dtype : kind.int64;
}

// The unique keys, the reduced rows, inverse and counts.
nb::object reduce(nb::capsule source, nb::handle given_keys, nb::handle given_values, nb::tuple options,
                  int force, nb::tuple guards) {
    Inputs& inputs = inside<Inputs>(source);
    auto keys = inputs.read(given_keys, guards);
    auto values = keys ? inputs.read(given_values, guards) : std::nullopt;
    if (!values || values->shape.empty()) return nb::none();
    auto dim = parse_dim(inputs, *keys, option(options, ReduceOption::kDim));
    auto number = binding::parse_reduction(option(options, ReduceOption::kReduction));
    const Codec& codec = values->kind->codec;
    bool is_reducible = codec.parts == 1 && !(codec.floating && codec.width == 1);
    if (!dim || !number || !is_reducible || (*dim < 0 && keys->shape.size() != 1)) return nb::none();
    auto key_matrix = keys->matrix(*dim), value_matrix = values->matrix(0);
    if (!key_matrix || !value_matrix || key_matrix->rows != value_matrix->rows) return nb::none();

    auto reduction = Reduction(*number);
    bool wants_inverse = flag(options, ReduceOption::kInverse),
         wants_counts = flag(options, ReduceOption::kCounts);
    Request request{true, wants_counts || reduction == Reduction::MEAN, false, Order::ASCENDING,
                    Strategy(force)};
    nb::tuple groups =
        Call(*keys->kind, keys->array, *key_matrix, keys->shape, *dim, keys->stream).group(request, -1, {});
    nb::object inverse = groups[INVERSE], counts = groups[COUNTS];
    bool repeatable = nb::cast<bool>(inputs.library.attr("wants_repeatable")());
    nb::object reduced =
        LabelsCall(*values->kind, values->array, *value_matrix, values->shape, 0, keys->stream)
            .reduce(reduction, inverse, counts, nb::len(nb::object(groups[VALUES])),
                    reduced_dtype(inputs, *values->kind, reduction), repeatable);
    return answer(inputs, {groups[VALUES], reduced, wants_inverse ? inverse : nb::none(),
                           wants_counts ? counts : nb::none()});
}

nb::object frac(nb::capsule source, nb::handle x, nb::handle, nb::tuple, int, nb::tuple guards) {
    auto input = inside<Inputs>(source).read(x, guards);
    if (!input) return nb::none();
    const Codec& codec = input->kind->codec;
    auto matrix = input->matrix(-1);
    if (!matrix || !codec.floating || codec.width == 1 || codec.parts == 2) return nb::none();
    return Call(*input->kind, input->array, *matrix, input->shape, -1, input->stream).frac();
}

// `gpu` must outlive the result.
nb::capsule make_kind(nb::capsule gpu, nb::handle codec, bool boolean, nb::object dtype, nb::handle library,
                      nb::object load) {
    auto number = [&](const char* name) { return nb::cast<u64>(codec.attr(name)); };
    Codec rules{u32(number("width")),
                number("sign"),
                nb::cast<bool>(codec.attr("floating")),
                number("limit"),
                number("odd_nan"),
                u32(number("parts")),
                boolean};
    return capsule_of(new Kind{inside<Gpu>(gpu), rules, dtype, library.attr("empty"), library.attr("address"),
                               library.attr("head"), library.attr("int64"), library.attr("uint8"),
                               nb::cast<bool>(library.attr("graph_safe")), load});
}

u64 tune(nb::capsule gpu, const char* name, u64 value) { return inside<Gpu>(gpu).tune(name, value); }

}  // namespace

NB_MODULE(_host, module) {
    nb::set_leak_warnings(false);  // the caches of front.py last until exit
    module.def("open_gpu", [](const std::function<std::uintptr_t(const char*)>& address_of, int index) {
        return capsule_of(new Gpu(address_of, index));
    });
    module.def("pool", [](nb::capsule gpu) { return inside<Gpu>(gpu).pool; });
    module.def("tune", tune);
    module.def("make_kind", make_kind);
    module.def(
        "open_inputs",
        [](nb::handle tensor_type, nb::object library, nb::object kind_of) {
            return capsule_of(new Inputs(tensor_type, library, kind_of));
        },
        nb::arg().none(), nb::arg(), nb::arg());
    const auto define = [&](const char* name, auto function) {
        module.def(name, function, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg());
    };
    define("unique", group<false>);
    define("unique_consecutive", group<true>);
    define("unique_segments", segments);
    define("reduce_by_key", reduce);
    define("count_unique", count);
    define("frac", frac);
}
