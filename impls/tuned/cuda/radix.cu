// A radix sort of packed keys, over only the digits that matter.
#include "onesweep.cuh"

constexpr int PLACES = sizeof(Key);
constexpr int LONGEST_TIE = 32;

// Histogram every digit and plan the passes. Digits that never vary are skipped. With job.shortcut, so are
// the low ones, once those above tell nearly all rows apart; `mend_ties` then finishes the order.
KERNEL(1024, 1) plan_sort(const __grid_constant__ Job job) {
    __shared__ u32 counts[PLACES * DIGITS];
    __shared__ float information[PLACES];
    __shared__ bool even[PLACES];  // no value of the digit stands out, so no large crowd of keys can share it
    Grid grid(job);
    const Layout& layout = load_layout(job);
    clear_sweeps(job);
    grid.sync();
    int places = count_digits<FLAT ? 8 : 4>(job, layout, counts);
    grid.sync(blockIdx.x == 0);
    if (blockIdx.x) return;

    if (warp_id() < places) {  // counts become starts; a digit's information is its collision entropy
        Index *histogram = job.histograms + warp_id() * DIGITS + lane_id() * 8, own[8], sum = 0;
        float collisions = 0;
        Index fullest = 0;
#pragma unroll
        for (int j = 0; j < 8; ++j) {
            sum += own[j] = histogram[j];
            collisions += float(own[j]) / job.rows * own[j] / job.rows;
            fullest = most(fullest, own[j]);
        }
        sum = warp_inclusive_sum(sum) - sum;
#pragma unroll
        for (int j = 0; j < 8; ++j) histogram[j] = sum, sum += own[j];
        collisions = warp_reduce(collisions, Sum());
        fullest = warp_reduce(fullest, Most());
        float mean = float(job.rows) / DIGITS;
        if (lane_id() == 0) {
            information[warp_id()] = fullest == job.rows ? -1 : most(0.0f, -log2f(collisions));
            even[warp_id()] = fullest < 1.01f * mean + 6 * sqrtf(mean);
        }
    }
    __syncthreads();
    if (threadIdx.x) return;
    int lowest = places, passes = 0;
    bool spread = false;
    for (float lacking = log2f(float(job.rows)) + 3; lowest && !(job.shortcut && lacking <= 0 && spread);) {
        lacking -= most(0.0f, information[--lowest]);
        spread |= even[lowest];
    }
    for (int place = lowest; place < places; ++place)
        if (information[place] >= 0) job.control->digit_of_pass[passes++] = place;
    if (!passes) job.control->digit_of_pass[passes++] = 0;
    job.control->passes = passes;
    job.control->cut = 8 * lowest;
}

// Run pass job.step, if the plan has it. The sides alternate so that the last pass writes to the first.
template <class Load, class Id>
DEVICE void run_pass(const Job& job, Load load, Id id) {
    int place = job.control->digit_of_pass[job.step], side = (job.control->passes - 1 - job.step) & 1;
    Index start = threadIdx.x < DIGITS ? job.histograms[place * DIGITS + threadIdx.x] : 0;
    sweep(job, blockIdx.x, job.step, 8 * place, start, side ? job.keys[1] : job.keys[0],
          side ? job.ids[1] : job.ids[0], load, id);
}

KERNEL(SORT_THREADS, SORT_BLOCKS) first_pass(const __grid_constant__ Job job) {
    const Layout& layout = load_layout(job);
    run_pass(
        job, [&](auto& keys, auto place) { pack(job, layout, keys, place); },
        [](Index place) { return place; });
}

KERNEL(SORT_THREADS, SORT_BLOCKS) next_pass(const __grid_constant__ Job job) {
    if (job.step >= job.control->passes) return;
    bool side = (job.control->passes - job.step) & 1;
    const Key* from = side ? job.keys[1] : job.keys[0];
    const Index* ids = side ? job.ids[1] : job.ids[0];
    auto load = [&](auto& keys, auto place) {
#pragma unroll
        for (int j = 0; j < SORT_ITEMS; ++j) keys[j] = __ldg(&from[place(j)]);
        if (!CARRIED) fetch_ahead(job, from);
    };
    run_pass(job, load, [&](Index place) { return __ldg(&ids[place]); });
}

// Sort, in place, the stretch that starts at `start` and ties above the cut.
DEVICE void mend_stretch(const Job& job, Index start, int cut) {
    Key* keys = job.keys[0];
    Index *ids = job.ids[0], end = start + 2;
    while (end < job.rows && end - start <= LONGEST_TIE && (keys[end] ^ keys[start]) >> cut == 0) ++end;
    for (Index place = start + 1; place < end; ++place) {
        Key key = keys[place];
        if (keys[place - 1] <= key) continue;
        if (end - start > LONGEST_TIE) return post(&job.control->failed, 1u);
        Index id = ids ? ids[place] : 0, to = place;
        for (; to > start && keys[to - 1] > key; --to) {
            keys[to] = keys[to - 1];
            if (ids) ids[to] = ids[to - 1];
        }
        keys[to] = key;
        if (ids) ids[to] = id;
    }
}

// A longer stretch is only checked; if it is out of order, the host sorts again without the shortcut.
// Moves stay within a stretch, so they never change the high bits that other threads compare.
KERNEL(256, 8) mend_ties(const __grid_constant__ Job job) {
    int cut = job.control->cut;
    const Key* keys = job.keys[0];
    if (!cut) return;
    for (Index place = grid_thread() + 1; place < job.rows; place += grid_threads()) {
        Key key = keys[place], previous = keys[place - 1];
        if ((key ^ previous) >> cut) continue;
        if (place == 1 || (key ^ keys[place - 2]) >> cut)
            mend_stretch(job, place - 1, cut);
        else if (previous > key && place >= LONGEST_TIE && (key ^ keys[place - LONGEST_TIE]) >> cut == 0)
            post(&job.control->failed, 1u);
    }
}
