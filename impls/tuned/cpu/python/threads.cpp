#include "threads.hpp"

#include <nanobind/nanobind.h>
#include <sched.h>

#include <cstdlib>
#include <string>
#include <thread>

#include "../runtime/parallel.hpp"

namespace nb = nanobind;

namespace uniqbench {
namespace {

constexpr const char* kOwnVariable = "UNIQBENCH_NUM_THREADS";

std::atomic<int> cpu_quota{kMostThreads}, threadpoolctl_limit{kMostThreads};

int clamped(long threads) { return static_cast<int>(std::clamp<long>(threads, 1, kMostThreads)); }

// The count in a variable's value, or 0 if it has none. OpenMP allows a list, whose first entry counts.
int count_in(const char* setting) {
    const long count = setting ? std::strtol(setting, nullptr, 10) : 0;
    return count > 0 ? clamped(count) : 0;
}

// The count in our own variable, or 0 if it is not set.
int checked_own_count() {
    const char* setting = std::getenv(kOwnVariable);
    if (!setting || !*setting) return 0;
    const int count = count_in(setting);
    if (setting[std::strspn(setting, "0123456789")] || !count) {
        const auto message = std::string(kOwnVariable) + " must be a positive integer, not '" + setting + "'";
        throw nb::value_error(message.c_str());
    }
    return count;
}

// torch's number of threads, or 0 if torch is not loaded.
int torch_count() {
    PyObject* torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
    const nb::object ask = torch ? nb::getattr(torch, "get_num_threads", nb::handle()) : nb::object();
    return ask ? clamped(nb::cast<long>(ask())) : 0;
}

int cpus_in_affinity() {
#ifdef __linux__
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0) return CPU_COUNT(&cpus);
#endif
    return clamped(std::thread::hardware_concurrency());
}

// The count if our own variable is not set. `wanted` is torch's count, or 0 to follow OMP_NUM_THREADS.
int inherited_count(int wanted) {
    if (!wanted) wanted = count_in(std::getenv("OMP_NUM_THREADS"));
    if (wanted == 1) return 1;
    return std::min({wanted ? wanted : kMostThreads, cpus_in_affinity(), cpu_quota.load()});
}

// The count before threadpoolctl's limit, without asking torch.
int default_count() {
    const int own = count_in(std::getenv(kOwnVariable));
    return own ? own : inherited_count(0);
}

}  // namespace

int thread_count() {
    const int own = checked_own_count();
    return std::min(own ? own : inherited_count(torch_count()), threadpoolctl_limit.load());
}

void set_cpu_quota(int cpus) { cpu_quota = clamped(cpus); }

// threadpoolctl recognises the library by these two, and calls them without the GIL.
extern "C" NB_EXPORT int uniqbench_get_num_threads() {
    return std::min(default_count(), threadpoolctl_limit.load());
}

// threadpoolctl ends a limit by setting the earlier count. That must not cap a default that rises later.
extern "C" NB_EXPORT void uniqbench_set_num_threads(int threads) {
    threadpoolctl_limit = threads < default_count() ? clamped(threads) : kMostThreads;
}

}  // namespace uniqbench
