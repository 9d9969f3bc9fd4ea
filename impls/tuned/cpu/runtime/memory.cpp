#include "memory.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <new>

#include "parallel.hpp"

namespace uniqbench {
namespace {

constexpr i64 kPage = 4096, kLeastCached = 32 << 10, kHugePage = 2 << 20;

// Eight sizes for each power of two, so that similar requests share blocks.
i64 size_class(i64 bytes) {
    const i64 step = i64{1} << (60 - __builtin_clzll(bytes));
    return (bytes + step - 1) & -step;
}

// Freed blocks, oldest first. A thread that cannot get the lock does without, so a fork cannot deadlock.
class Cache {
public:
    void* take(i64 bytes, int threads) {
        shares_ = std::max<i64>(shares_, std::min(threads / limits.threads_per_cache, kMostShares));
        if (!lock()) return nullptr;
        int at = count_ - 1;
        while (at >= 0 && entries_[at].bytes != bytes) --at;
        void* block = at < 0 ? nullptr : remove(at);
        locked_.store(false, std::memory_order_release);
        return block;
    }

    void give(void* block, i64 bytes) {
        const i64 room = limits.cached_bytes * shares_;
        if (bytes > room || !lock()) return std::free(block);
        void* evicted[kEntries];
        int evictions = 0;
        while (count_ == kEntries || bytes_ + bytes > room) evicted[evictions++] = remove(0);
        entries_[count_++] = {block, bytes};
        bytes_ += bytes;
        locked_.store(false, std::memory_order_release);
        while (evictions) std::free(evicted[--evictions]);
    }

private:
    bool lock() {
        for (int tries = 0; tries < 200; ++tries) {
            if (!locked_.exchange(true, std::memory_order_acquire)) return true;
        }
        return false;
    }

    void* remove(int at) {
        void* block = entries_[at].block;
        bytes_ -= entries_[at].bytes;
        std::copy(entries_ + at + 1, entries_ + count_, entries_ + at);
        --count_;
        return block;
    }

    static constexpr int kEntries = 96;
    static constexpr i64 kMostShares = 8;
    struct Entry {
        void* block;
        i64 bytes;
    } entries_[kEntries]{};
    int count_ = 0;
    i64 bytes_ = 0;
    std::atomic<i64> shares_{1};
    std::atomic<bool> locked_{false};
} cache;

void* aligned(i64 alignment, i64 bytes) {
    void* block = nullptr;
    return posix_memalign(&block, alignment, bytes) ? nullptr : block;
}

void* allocate_large(i64 bytes) {
    const i64 capacity = size_class(bytes);
    if (void* block = cache.take(capacity, Call::current()->threads)) return block;
    if (capacity < kHugePage) return aligned(64, capacity);
    void* block = aligned(kHugePage, capacity);
    if (!block) return nullptr;
#ifdef MADV_HUGEPAGE
    madvise(block, capacity, MADV_HUGEPAGE);
#endif
    // Threads that fault on the same huge page each clear a copy of it, so each takes its own pages first.
    const i64 pages = bytes / kHugePage;
    if (const int workers = workers_for(bytes / 64); workers > 1 && pages > 1) try {
            parallel(pages, workers, [&](i64 page, int) {
                for (i64 at = 0; at < kHugePage; at += kPage)
                    static_cast<u8*>(block)[page * kHugePage + at] = 0;
            });
        } catch (...) {
            std::free(block);
            throw;
        }
    return block;
}

}  // namespace

void* allocate(i64 bytes) {
    if (bytes < 0 || bytes > INT64_MAX / 2) throw std::bad_alloc();
    if (bytes < kPage) {
        if (void* block = std::malloc(bytes ? bytes : 1)) return block;
        throw std::bad_alloc();
    }
    void* block = bytes < kLeastCached ? std::malloc(bytes) : allocate_large(bytes);
    if (!block) throw std::bad_alloc();
    if (Call* call = Call::current()) call->add_bytes(bytes);
    return block;
}

void deallocate(void* block, i64 bytes) noexcept {
    if (Call* call = bytes < kPage ? nullptr : Call::current()) call->add_bytes(-bytes);
    if (bytes < kLeastCached) return std::free(block);
    cache.give(block, size_class(bytes));
}

}  // namespace uniqbench
