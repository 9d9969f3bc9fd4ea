// The extension module that front.py calls. Objects cross as capsules, not as classes: nanobind registers a
// class once for a process, and two revisions of this module may be loaded side by side.
#include <nanobind/stl/array.h>
#include <nanobind/stl/function.h>

#include "labels.hpp"
#include "segments.hpp"
#include "tensors.hpp"

namespace {

Dims dims_of(nb::handle tuple) {
    Dims dims(nb::len(tuple));
    for (std::size_t i = 0; i < dims.size(); ++i)
        dims[i] = nb::cast<i64>(nb::handle(PyTuple_GetItem(tuple.ptr(), i)));
    return dims;
}

template <class T>
nb::capsule capsule_of(T* object) {
    return nb::capsule(object, [](void* pointer) noexcept { delete static_cast<T*>(pointer); });
}

template <class T>
T& inside(const nb::capsule& capsule) {
    return *static_cast<T*>(capsule.data());
}

// These return None if the input has to be made contiguous first.

nb::object group(nb::capsule of_kind, nb::handle input, nb::tuple shape, nb::tuple steps,
                 std::uintptr_t stream, int dim, bool inverse, bool counts, bool first, bool equal_nan,
                 int order, int force, i64 size, std::array<u64, 2> fill) {
    Kind& kind = inside<Kind>(of_kind);
    Dims dims = dims_of(shape);
    auto matrix = matrix_of(kind.data_of(input), dims, dims_of(steps), dim, kind.codec, equal_nan);
    if (!matrix) return nb::none();
    Request request{inverse, counts, first, Order(order), Strategy(force)};
    return Call(kind, input, *matrix, dims, dim, Handle(stream)).group(request, size, fill);
}

nb::object frac(nb::capsule of_kind, nb::handle input, nb::tuple shape, nb::tuple steps,
                std::uintptr_t stream) {
    Kind& kind = inside<Kind>(of_kind);
    Dims dims = dims_of(shape);
    auto matrix = matrix_of(kind.data_of(input), dims, dims_of(steps), -1, kind.codec, false);
    return matrix ? Call(kind, input, *matrix, dims, -1, Handle(stream)).frac() : nb::none();
}

// `offsets` is the address, step, width and signedness of the offsets, or zeros for rows. False means that
// they are bad.
nb::object segments(nb::capsule of_kind, nb::handle input, nb::tuple shape, nb::tuple steps,
                    std::uintptr_t stream, std::array<i64, 4> offsets, u64 count, bool inverse, bool counts,
                    bool first, bool equal_nan, nb::capsule of_uint64) {
    Kind& kind = inside<Kind>(of_kind);
    Dims dims = dims_of(shape);
    auto matrix = matrix_of(kind.data_of(input), dims, dims_of(steps), -1, kind.codec, equal_nan);
    if (!matrix) return nb::none();
    Offsets given{reinterpret_cast<const void*>(offsets[0]),
                  offsets[1],
                  u32(offsets[2]),
                  bool(offsets[3]),
                  count,
                  u64(dims.back())};
    Request request{inverse, counts, first, Order::ASCENDING, Strategy::AUTOMATIC};
    return SegmentsCall(kind, input, *matrix, dims, -1, Handle(stream))
        .segments(given, request, inside<Kind>(of_uint64));
}

// `groups` is the inverse, and the counts or None.
nb::object reduce(nb::capsule of_kind, nb::handle values, nb::tuple shape, nb::tuple steps,
                  std::uintptr_t stream, int reduction, nb::tuple groups, u64 uniques, nb::handle dtype,
                  bool repeatable) {
    Kind& kind = inside<Kind>(of_kind);
    Dims dims = dims_of(shape);
    auto matrix = matrix_of(kind.data_of(values), dims, dims_of(steps), 0, kind.codec, false);
    if (!matrix) return nb::none();
    return LabelsCall(kind, values, *matrix, dims, 0, Handle(stream))
        .reduce(Reduction(reduction), groups[0], groups[1], uniques, dtype, repeatable);
}

nb::object order(nb::capsule of_int64, nb::handle inverse, i64 rows, std::uintptr_t stream, u64 uniques,
                 nb::handle total) {
    Kind& kind = inside<Kind>(of_int64);
    Dims dims{rows};
    Matrix matrix = *matrix_of(kind.data_of(inverse), dims, {1}, -1, kind.codec, false);
    return LabelsCall(kind, inverse, matrix, dims, -1, Handle(stream)).order(uniques, total);
}

// The fields of OrderedOptions.
enum Option {
    SORTED,
    INVERSE,
    COUNTS,
    DIM,
    INDEX,
    EQUAL_NAN,
    MAINTAIN_ORDER,
    SIZE,
    FILL_VALUE,
    RETURN_ORDER
};

// The first five fields of a result, without those that are None.
nb::tuple present(nb::tuple fields) {
    nb::list outputs;
    for (std::size_t i = 0; i < 5; ++i)
        if (!fields[i].is_none()) outputs.append(fields[i]);
    return nb::tuple(outputs);
}

// These three take the arguments of a public function, and give its answer. They return None for all but
// plain calls.

nb::object group_tensor(nb::capsule tensors, nb::handle x, nb::tuple options, bool consecutive, int force,
                        nb::tuple guards) {
    auto option = [&](int field) { return nb::handle(PyTuple_GetItem(options.ptr(), field)); };
    auto is_set = [&](int field) { return bool(nb::bool_(option(field))); };
    auto is_int = [&](int field) { return PyLong_CheckExact(option(field).ptr()); };
    auto is_zero = [&](int field) { return is_int(field) && !is_set(field); };
    int dim = option(DIM).is_none() ? -1 : 0;
    if (is_set(RETURN_ORDER) || (!dim && !is_zero(DIM))) return nb::none();
    i64 size = -1;
    if (!option(SIZE).is_none() &&
        !(is_int(SIZE) && nb::try_cast(option(SIZE), size) && size >= 0 && is_zero(FILL_VALUE)))
        return nb::none();
    auto input = inside<Tensors>(tensors).read(x, guards);
    if (!input || dim >= int(input->shape.size())) return nb::none();
    auto matrix =
        matrix_of(input->data, input->shape, input->steps, dim, input->kind->codec, is_set(EQUAL_NAN));
    if (!matrix) return nb::none();
    Order order = consecutive              ? Order::CONSECUTIVE
                  : is_set(MAINTAIN_ORDER) ? Order::APPEARANCE
                  : is_set(SORTED)         ? Order::ASCENDING
                                           : Order::ANY;
    Request request{is_set(INVERSE), is_set(COUNTS), is_set(INDEX), order, Strategy(force)};
    nb::tuple fields =
        Call(*input->kind, x, *matrix, input->shape, dim, input->stream).group(request, size, {});
    if (!request.inverse && !request.counts && !request.first && size < 0) return fields[0];
    return present(fields);
}

nb::object segments_tensor(nb::capsule tensors, nb::handle x, nb::handle offsets, nb::tuple options,
                           nb::tuple guards) {
    auto is_set = [&](int field) { return bool(nb::bool_(nb::object(options[field]))); };
    Tensors& reader = inside<Tensors>(tensors);
    auto input = reader.read(x, guards);
    if (!input || input->shape.empty()) return nb::none();
    auto matrix =
        matrix_of(input->data, input->shape, input->steps, -1, input->kind->codec, is_set(EQUAL_NAN));
    if (!matrix) return nb::none();
    u64 row_length = input->shape.back();
    Offsets given{nullptr, 0, 0, false, matrix->rows / row_length, row_length};
    if (!offsets.is_none()) {
        auto read = reader.read(offsets, guards);
        if (!read || read->shape.size() != 1 || input->shape.size() != 1) return nb::none();
        const Codec& codec = read->kind->codec;
        if (codec.floating || codec.boolean) return nb::none();
        given = {read->data,      read->steps[0],          codec.width,
                 codec.sign != 0, u64(read->shape[0] - 1), row_length};
    }
    Request request{is_set(INVERSE), is_set(COUNTS), is_set(INDEX), Order::ASCENDING, Strategy::AUTOMATIC};
    nb::object fields = SegmentsCall(*input->kind, x, *matrix, input->shape, -1, input->stream)
                            .segments(given, request, reader.uint64_kind(x));
    if (!nb::isinstance<nb::tuple>(fields)) return nb::none();  // the general path names the bad offset
    return present(nb::borrow<nb::tuple>(fields));
}

nb::object frac_tensor(nb::capsule tensors, nb::handle x, nb::tuple guards) {
    auto input = inside<Tensors>(tensors).read(x, guards);
    if (!input) return nb::none();
    const Codec& codec = input->kind->codec;
    auto matrix = matrix_of(input->data, input->shape, input->steps, -1, codec, false);
    if (!matrix || !codec.floating || codec.width == 1 || codec.parts == 2) return nb::none();
    return Call(*input->kind, x, *matrix, input->shape, -1, input->stream).frac();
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

// For tests and experiments: set a field of Tuning, and return its old value.
u64 tune(nb::capsule gpu, const char* name, u64 value) {
#define FIELD(field) \
    if (std::string(name) == #field) return std::exchange(inside<Gpu>(gpu).tuning.field, value)
    FIELD(single_rows);
    FIELD(block_rows);
    FIELD(ordered_rows);
    FIELD(least_dense_bins);
    FIELD(least_bitmap_bins);
    FIELD(bitmap_bins_per_byte);
    FIELD(many_set_rows);
    FIELD(skewed_set_rows);
    FIELD(span_rows);
    FIELD(counted_rows);
    FIELD(blind_bytes);
    FIELD(least_bucket);
    FIELD(bucket_percent);
    FIELD(longest_percent);
    FIELD(block_sort_rows);
    FIELD(gather_row_bytes);
    FIELD(gather_bytes);
    FIELD(wide_index_rows);
    throw nb::key_error(name);
}

}  // namespace

NB_MODULE(_host, module) {
    nb::set_leak_warnings(false);  // the caches of front.py last until exit
    module.def("open_gpu", [](const std::function<std::uintptr_t(const char*)>& address_of, int index) {
        return capsule_of(new Gpu(address_of, index));
    });
    module.def("pool", [](nb::capsule gpu) { return inside<Gpu>(gpu).pool; });
    module.def("tune", tune);
    module.def("make_kind", make_kind);
    module.def("group", group);
    module.def("frac", frac);
    module.def("segments", segments);
    module.def("reduce", reduce);
    module.def("order", order, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
    module.def("open_tensors", [](nb::handle type, nb::handle library, nb::object kind_of) {
        return capsule_of(new Tensors(type, library, kind_of));
    });
    module.def("group_tensor", group_tensor);
    module.def("segments_tensor", segments_tensor, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
               nb::arg());
    module.def("frac_tensor", frac_tensor);
}
