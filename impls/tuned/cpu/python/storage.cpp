// A storage that torch builds around foreign memory differs from its own in two fields: it has no allocator,
// and it is not resizable. Torch sets them only through inline C++, which would tie this module to one
// release. Copying the outputs, or allocating them through torch, would cost page faults at every call.
//
// So the two fields are written directly. Their offsets vary, so they are found by comparing
// storages whose fields are known, and the outcome is checked through torch's public API.
#include "storage.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>

namespace nb = nanobind;

namespace uniqbench {
namespace {

struct TorchLayout {
    // Byte offsets
    std::size_t tensor;                // of the c10::TensorImpl pointer, in the Python object
    std::size_t storage;               // of the c10::StorageImpl pointer, in that
    std::size_t resizable, allocator;  // of the two fields, in that

    PyTypeObject* tensor_type;
    void* cpu_allocator;
};

// The address of the C++ object behind a tensor or a storage.
char* address_of(nb::handle object) {
    const auto address = nb::cast<std::uintptr_t>(object.attr("_cdata"));
    return reinterpret_cast<char*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <class T>
T& field(void* object, std::size_t offset) {
    return *reinterpret_cast<T*>(static_cast<char*>(object) + offset);
}

// The first of `count` word offsets, from `start` on, that `matches`.
template <class F>
std::optional<std::size_t> find_offset(std::size_t start, std::size_t count, const F& matches) {
    for (std::size_t offset = start; offset < start + count * sizeof(void*); offset += sizeof(void*)) {
        if (matches(offset)) return offset;
    }
    return std::nullopt;
}

void set_resizable(nb::handle tensor, const TorchLayout& layout) {
    char* storage = field<char*>(field<char*>(tensor.ptr(), layout.tensor), layout.storage);
    // There is no storage if the tensor only wraps another.
    if (!storage || field<bool>(storage, layout.resizable)) return;
    field<void*>(storage, layout.allocator) = layout.cpu_allocator;
    field<bool>(storage, layout.resizable) = true;
}

// Compares two storages that torch allocated with one that wraps a bytearray.
std::optional<TorchLayout> find_layout() {
    constexpr std::int64_t kProbeBytes = 1237;
    const nb::object torch = nb::module_::import_("torch");
    const nb::object bytes = nb::module_::import_("builtins").attr("bytearray")(kProbeBytes);
    const nb::object tensor = torch.attr("frombuffer")(bytes, nb::arg("dtype") = torch.attr("uint8"));
    const auto allocate = [&] {
        return torch.attr("UntypedStorage")(kProbeBytes, nb::arg("device") = "cpu");
    };
    const nb::object wrapping = tensor.attr("untyped_storage")(), first = allocate(), second = allocate();
    if (!nb::hasattr(tensor, "_cdata") || !nb::hasattr(wrapping, "_cdata")) return std::nullopt;
    char *foreign = address_of(wrapping), *own = address_of(first), *other_own = address_of(second);

    const auto inner = find_offset(sizeof(PyObject), 2, [&](std::size_t at) {
        return field<char*>(tensor.ptr(), at) == address_of(tensor);
    });
    const auto storage =
        find_offset(0, 8, [&](std::size_t at) { return field<char*>(address_of(tensor), at) == foreign; });
    const auto size = find_offset(0, 8, [&](std::size_t at) {
        return field<std::int64_t>(own, at) == kProbeBytes && field<std::int64_t>(foreign, at) == kProbeBytes;
    });
    if (!inner || !storage || !size) return std::nullopt;
    // A word of flags follows the size, and `resizable` is its second. The allocator comes soon after.
    const std::size_t flags = *size + sizeof(std::int64_t), resizable = flags + 1;
    const auto allocator = find_offset(flags + sizeof(void*), 3, [&](std::size_t at) {
        void* pointer = field<void*>(own, at);
        return pointer && pointer == field<void*>(other_own, at) && !field<void*>(foreign, at);
    });
    if (!allocator || field<char>(own, resizable) != 1 || field<char>(foreign, resizable) != 0)
        return std::nullopt;

    const TorchLayout layout{
        *inner, *storage, resizable, *allocator, Py_TYPE(tensor.ptr()), field<void*>(own, *allocator)};
    set_resizable(tensor, layout);
    if (!nb::cast<bool>(wrapping.attr("resizable")())) return std::nullopt;
    return layout;
}

// The GIL guards these.
bool searched = false;
std::optional<TorchLayout> known_layout;

}  // namespace

nb::object make_resizable(nb::object tensor) {
    if (!searched) {
        known_layout = find_layout();
        searched = true;
    }
    if (!known_layout || Py_TYPE(tensor.ptr()) != known_layout->tensor_type) return tensor.attr("clone")();
    set_resizable(tensor, *known_layout);
    return tensor;
}

}  // namespace uniqbench
