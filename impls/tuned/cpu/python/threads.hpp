// How many threads a call may use. docs/drop-in.md lists the settings.
#pragma once

namespace uniqbench {

// Needs the GIL. Raises ValueError if UNIQBENCH_NUM_THREADS is malformed.
int thread_count();

// The number of CPUs that the process's cgroups allow it.
void set_cpu_quota(int cpus);

}  // namespace uniqbench
