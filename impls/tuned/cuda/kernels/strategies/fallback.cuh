// Chooses the next step when no table in shared memory has done the job.
#pragma once
#include "../common/steps.cuh"
#include "../common/survey.cuh"

// Whether the sample suggests that one block can rank all uniques.
DEVICE bool suits_few_keys(const GroupParams& p) {
    const Repeats& repeats = found.repeats;
    if (!repeats.count) return false;
    float distinct = THREADS - repeats.count;
    // Of k evenly used keys, about THREADS^2 / 2k in the sample are repeats. The number of skewed keys grows
    // as a power of the rows, and the share of singles is that power.
    float expected = repeats.skewed
                         ? distinct * __powf(float(p.matrix.rows) / THREADS, repeats.singles / distinct)
                         : THREADS * THREADS / 2 / repeats.count;
    return expected < p.scratch.few.max_expected;
}

// Whether it suggests that they are few enough for the hash set.
DEVICE bool suits_set(const SetSpace& s) {
    const Repeats& repeats = found.repeats;
    return LONG_KEYS && s.slots && repeats.count >= (repeats.skewed ? s.min_skewed_repeats : s.min_repeats);
}

// Frequent keys crowd into a few words of a bitmap in the L2 cache, and their atomics queue.
DEVICE bool suits_cached_bitmap(const GroupParams& p) {
    return !found.repeats.skewed || p.request.force == Strategy::BITMAP;
}

// Evenly used keys that repeat are faster in a cached bitmap or the set than in pages.
DEVICE bool prefers_pages(const GroupParams& p) {
    return p.scratch.pages.bins && (found.repeats.skewed || !suits_set(p.scratch.set));
}

DEVICE bool fits_pages(const GroupParams& p) {
    return !WIDE && found.layout.unpackable && found.layout.top < p.scratch.pages.bins;
}

// Ends the step `own` with a later one. Rows must have been surveyed.
DEVICE void end_with_choice(const GroupParams& p, Step own) {
    if (blockIdx.x) return;
    const Layout& layout = found.layout;
    bool fits_bitmap = !WIDE && layout.exact && layout.top < p.scratch.bitmap.bins;
    bool fits_block = fits_bitmap && layout.top < 8 * POOL_BYTES;
    bool is_few = own < Step::FEW && !fits_block && !WIDE && (FLAT || layout.exact) && suits_few_keys(p);
    if (!is_few) {
        if (!fits_block && !found.is_guess && prefers_pages(p) && fits_pages(p))
            return end_step(p, Step::PAGES);
        if (own < Step::BITMAP && (fits_block || (fits_bitmap && suits_cached_bitmap(p))))
            return end_step(p, Step::BITMAP);
    }
    if (FLAT) keep_whole_keys(p.matrix, true);
    if (is_few) return end_step(p, Step::FEW);
    if (own < Step::SET && suits_set(p.scratch.set)) return end_step(p, Step::SET);
    fits_pages(p) ? end_step(p, Step::PAGES) : end_with_sort(p, p.matrix.rows, p.scratch.sort.cuts);
}
