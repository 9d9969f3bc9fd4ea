#include "run.hpp"

#include "arrays.hpp"
#include "threads.hpp"

namespace nb = nanobind;

namespace uniqbench {

void run(i64 size, i64 brief_size, Callback<> work) {
    const bool brief = size < std::min(brief_size, 2 * limits.grain);
    Call call(brief ? 1 : thread_count());
    if (brief) return work(), report_peak(call.peak_bytes());
    std::exception_ptr error;
    try {
        binding::ReleasedGil gil;
        call.context = &gil;
        call.interrupted = [](void* context) {
            return static_cast<binding::ReleasedGil*>(context)->interrupted();
        };
        work();
    } catch (...) {
        error = std::current_exception();
    }
    if (PyErr_Occurred()) throw nb::python_error();  // from a signal handler
    if (error) std::rethrow_exception(error);
    report_peak(call.peak_bytes());
}

}  // namespace uniqbench
