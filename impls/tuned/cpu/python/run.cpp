#include "run.hpp"

#include <sched.h>

#include <cstdlib>
#include <string>
#include <thread>

#include "arrays.hpp"

namespace nb = nanobind;

namespace uniqbench {

int thread_count() {
    long count = 0;
    if (const char* setting = std::getenv("UNIQBENCH_NUM_THREADS"); setting && *setting) {
        count = std::strtol(setting, nullptr, 10);
        if (setting[std::strspn(setting, "0123456789")] || count < 1) {
            throw nb::value_error(
                ("UNIQBENCH_NUM_THREADS must be a positive integer, not '" + std::string(setting) + "'")
                    .c_str());
        }
    } else if (PyObject* torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
               const nb::object ask =
                   torch ? nb::getattr(torch, "get_num_threads", nb::handle()) : nb::object()) {
        count = nb::cast<long>(ask());
    } else {
#ifdef __linux__
        cpu_set_t cores;
        if (sched_getaffinity(0, sizeof cores, &cores) == 0) count = CPU_COUNT(&cores);
#endif
        if (!count) count = std::thread::hardware_concurrency();
    }
    return static_cast<int>(std::clamp<long>(count, 1, kMostThreads));
}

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
