// The keys that a block has met lately, in shared memory, so that hot ones do not queue for a global atomic.
#pragma once
#include "threads.cuh"

template <class T>
class Recent {
    static constexpr u32 LINES = POOL_BYTES / sizeof(T);

    static DEVICE T* line_of(T key) {
        return pool_as<T[LINES]>() +
               __umulhi((u32(key) + u32(u64(key) >> 32) * 0x85EBCA6Bu) * 0x9E3779B1u, LINES);
    }

public:
    // A block barrier must follow. Each line starts with a key that belongs to another.
    DEVICE Recent() {
        fill_shared(pool_as<T[LINES]>(), POOL_BYTES, 0);
        __syncthreads();
        if (thread_id() == 0) *line_of(0) = 1;
    }

    // True at least the first time for each key.
    DEVICE bool is_new(T key) const {
        T* line = line_of(key);
        return peek(line) != key && atomicExch(line, key) != key;
    }
};
