// What the CPU's and the GPU's extension modules share: reading torch tensors, reading options, and releasing
// the GIL. Neither links against torch.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <chrono>
#include <cstdint>
#include <iterator>
#include <optional>
#include <thread>

namespace binding {
namespace nb = nanobind;

// The structures of DLPack 1.2's C exchange API.
struct ManagedTensor {
    std::uint32_t major, minor;
    void* context;
    void (*deleter)(ManagedTensor*);
    std::uint64_t flags;
    nb::dlpack::dltensor tensor;
};

struct TensorExchange {
    std::uint32_t major, minor;
    void *previous, *allocate, *export_managed;
    int (*import_managed)(ManagedTensor*, void** object);
    int (*describe)(void* object, nb::dlpack::dltensor*);
    int (*current_stream)(int device_type, int device_index, void** stream);
};

// Whether a call's result, which this releases, is the very object `expected`. An error counts as false.
inline bool result_is(PyObject* result, PyObject* expected) {
    if (!result) PyErr_Clear();
    Py_XDECREF(result);
    return result == expected;
}

// `guards` pairs functions with what each returns while torch is not tracing or transforming calls.
inline bool guards_hold(const nb::tuple& guards) {
    for (Py_ssize_t i = 0, count = PyTuple_Size(guards.ptr()); i < count; ++i) {
        PyObject* guard = PyTuple_GetItem(guards.ptr(), i);
        if (!result_is(PyObject_CallNoArgs(PyTuple_GetItem(guard, 0)), PyTuple_GetItem(guard, 1)))
            return false;
    }
    return true;
}

// Reads tensors of one type, such as torch.Tensor, but not of its subclasses.
class TensorReader {
public:
    // Nothing if the type lacks the exchange API.
    static std::optional<TensorReader> for_type(nb::handle type) {
        constexpr const char* kName = "dlpack_exchange_api";
        const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
        if (!PyCapsule_IsValid(capsule.ptr(), kName)) return {};
        const auto* exchange = static_cast<TensorExchange*>(PyCapsule_GetPointer(capsule.ptr(), kName));
        if (exchange->major != 1 || !exchange->describe || !exchange->current_stream) return {};
        return TensorReader(type, exchange);
    }

    const TensorExchange& exchange() const { return *exchange_; }

    // Fills `tensor` and returns true if `x` is on that type of device and can be read in place.
    // Unless `guards` is empty, they must hold and `x` must need no gradient.
    bool read(nb::handle x, int device_type, const nb::tuple& guards, nb::dlpack::dltensor& tensor) const {
        using Code = nb::dlpack::dtype_code;
        if (!x.type().is(type_)) return false;
        if (exchange_->describe(x.ptr(), &tensor) != 0) {
            PyErr_Clear();
            return false;
        }
        if (tensor.device.device_type != device_type || tensor.dtype.lanes != 1 || !has_memory(x, tensor))
            return false;
        // Lazy negation and conjugation are not in the description.
        const auto code = static_cast<Code>(tensor.dtype.code);
        if (!returns_false(is_neg_, x) || (code == Code::Complex && !returns_false(is_conj_, x)))
            return false;
        if (!guards.size()) return true;
        const bool is_integer = code == Code::Int || code == Code::UInt || code == Code::Bool;
        return guards_hold(guards) &&
               (is_integer || result_is(PyObject_GetAttr(x.ptr(), requires_grad_.ptr()), Py_False));
    }

private:
    TensorReader(nb::handle type, const TensorExchange* exchange)
        : exchange_(exchange),
          type_(nb::borrow(type)),
          is_neg_(type.attr("is_neg")),
          is_conj_(type.attr("is_conj")),
          storage_offset_(type.attr("storage_offset")),
          requires_grad_(nb::steal(PyUnicode_InternFromString("requires_grad"))) {}

    static bool returns_false(nb::handle method, nb::handle x) {
        return result_is(PyObject_CallFunctionObjArgs(method.ptr(), x.ptr(), nullptr), Py_False);
    }

    // A tensor with no memory, such as a wrapper, gives its offset as its address. No offset reaches 16 TiB.
    bool has_memory(nb::handle x, const nb::dlpack::dltensor& tensor) const {
        if (!tensor.data) return false;
        const std::uint64_t address = reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset;
        return address >> 44 ||
               address != nb::cast<std::uint64_t>(storage_offset_(x)) * tensor.dtype.bits / 8;
    }

    const TensorExchange* exchange_;
    nb::object type_, is_neg_, is_conj_, storage_offset_, requires_grad_;
};

// The positions of the fields in `contract.Options`, and in `contract.ReduceOptions`.
enum class Option : std::uint8_t {
    kSorted,
    kInverse,
    kCounts,
    kDim,
    kIndex,
    kEqualNan,
    kMaintainOrder,
    kSize,
    kFillValue,
    kOrder,
};
enum class ReduceOption : std::uint8_t { kReduction, kDim, kInverse, kCounts };

template <class Field>
nb::handle option(const nb::tuple& options, Field field) {
    PyObject* value = PyTuple_GetItem(options.ptr(), static_cast<Py_ssize_t>(field));
    if (!value) throw nb::python_error();
    return value;
}

// Flags that are left off the end are false.
template <class Field>
bool flag(const nb::tuple& options, Field field) {
    if (static_cast<std::size_t>(field) >= options.size()) return false;
    const int truth = PyObject_IsTrue(option(options, field).ptr());
    if (truth < 0) throw nb::python_error();
    return truth != 0;
}

// The dim counted from zero, or -1 for None. Nothing unless it is None or a plain int in range.
inline std::optional<int> parse_dim(nb::handle given, int dims) {
    if (given.is_none()) return -1;
    int dim = 0;
    if (!PyLong_CheckExact(given.ptr()) || !nb::try_cast(given, dim) || dim < -dims || dim >= dims) return {};
    return dim < 0 ? dim + dims : dim;
}

// Its position in `contract.REDUCTIONS`. Nothing unless it is a plain string and one of those.
inline std::optional<int> parse_reduction(nb::handle given) {
    constexpr const char* kNames[] = {"sum", "mean", "min", "max"};
    if (!PyUnicode_CheckExact(given.ptr())) return {};
    for (int i = 0; i < static_cast<int>(std::size(kNames)); ++i) {
        if (PyUnicode_CompareWithASCIIString(given.ptr(), kNames[i]) == 0) return i;
    }
    return {};
}

// Lets other threads run for as long as it exists.
class ReleasedGil {
public:
    ReleasedGil() : state_(PyEval_SaveThread()) {}
    ReleasedGil(const ReleasedGil&) = delete;
    ReleasedGil& operator=(const ReleasedGil&) = delete;
    ~ReleasedGil() { take_gil(state_); }

    // Runs Python's signal handlers. If one raises, this is true and its exception stays set.
    bool interrupted() {
        take_gil(state_);
        const bool raised = PyErr_CheckSignals() != 0;
        state_ = PyEval_SaveThread();
        return raised;
    }

private:
    // While the interpreter exits, a daemon thread that asks for the GIL is unwound, which would abort the
    // process from within C++. It sleeps instead, as Python 3.14 makes it. Inlined into a destructor, this
    // could abort before the guard runs.
    [[gnu::noinline]] static void take_gil(PyThreadState* state) {
        struct Guard {
            bool returned = false;
            ~Guard() {
                while (!returned) std::this_thread::sleep_for(std::chrono::hours(1));
            }
        } guard;
        PyEval_RestoreThread(state);
        guard.returned = true;
    }

    PyThreadState* state_;
};

}  // namespace binding
