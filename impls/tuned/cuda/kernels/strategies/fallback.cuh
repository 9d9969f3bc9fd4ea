// What follows when no table in shared memory can hold the keys.
#pragma once
#include "../common/steps.cuh"
#include "../common/survey.cuh"

// Whether a sample suggests that the uniques are few enough for the hash set.
DEVICE bool suits_set(const GroupParams& p) {
    const SetSpace& s = p.scratch.set;
    if (!LONG_KEYS || !s.slots) return false;
    Repeats repeats = sample_repeats(sample_key(p.matrix, p.seed));
    return repeats.count >= (repeats.skewed ? s.least_skewed_repeats : s.least_repeats);
}

// Whether `found.layout` suits pages.cu.
DEVICE bool suits_pages(const GroupParams& p) {
    return !WIDE && found.layout.unpackable && found.layout.top < p.scratch.pages.bins;
}

DEVICE void end_without_table(const GroupParams& p) {
    if (block_id()) return;
    if (FLAT) keep_whole_keys(p.matrix, true);
    if (suits_set(p)) return end_step(p, Step::SET);
    suits_pages(p) ? end_step(p, Step::PAGES) : end_with_sort(p, p.matrix.rows);
}
