// One GPU: launches kernels, and waits for their messages. Its state is guarded by the GIL.
#pragma once
#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <list>
#include <random>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "../../binding.hpp"
#include "driver.hpp"
#include "tuning.hpp"

namespace nb = nanobind;

class Gpu {
    static constexpr u64 SILENT = ~u64(0);
    static constexpr u32 STATIC_SHARED_BYTES = 8 << 10;  // more than any kernel declares

    struct HeldByGraph {
        nb::object arrays;
        std::atomic<bool> released{false};
    };

    int device;
    u32 device_processors;
    u64 tickets;
    std::vector<u64*> mailboxes;  // never freed, since freeing pinned memory waits for every stream
    std::list<HeldByGraph>& held = *new std::list<HeldByGraph>;  // a graph may outlive this object

    u32 attribute(int which) const {
        int value;
        driver.check(driver.device_attribute(&value, which, device));
        return value;
    }

    void apply_limits() {
        device_processors = minimum<u64>(attribute(Driver::PROCESSOR_COUNT), tuning.max_processors);
        u32 shared = minimum<u64>(attribute(Driver::SHARED_BYTES_OPT_IN), tuning.max_shared_bytes);
        pool = (shared - STATIC_SHARED_BYTES) / THREADS;
    }

public:
    const Driver driver;
    Tuning tuning;
    u32 pool;  // bytes of dynamic shared memory for each thread
    u64 seed;

    Gpu(const std::function<std::uintptr_t(const char*)>& address_of, int index) : driver(address_of) {
        driver.check(driver.init(0));
        driver.check(driver.device_get(&device, index));
        if (attribute(Driver::SHARED_BYTES_OPT_IN) < 64 << 10)
            throw std::runtime_error(
                "tuned needs a GPU with 64 KiB of shared memory for a block: sm_70 or later");
        apply_limits();
        std::random_device random;
        seed = u64(random()) << 32 | random();
        tickets = u64(random()) << 32 | random() | 1;
    }

    // Sets the seed or a field of `tuning`, and returns its old value. Shared memory must not change after
    // the first call.
    u64 tune(const char* name, u64 value) {
        u64* field = std::string_view(name) == "seed" ? &seed : tuning.field(name);
        if (!field) throw nb::key_error(name);
        u64 old = std::exchange(*field, value);
        apply_limits();
        return old;
    }

    // Odd, and far from zero and from every recent ticket in its high bits: see Seat.
    u64 next_ticket() { return (tickets += 0x9E3779B97F4A7C16) | u64(1) << 62; }

    // Starts each call. A thread that has not used CUDA yet has no context.
    void enter() {
        Handle context;
        driver.check(driver.current_context(&context));
        if (!context) {
            driver.check(driver.retain_primary_context(&context, device));
            driver.check(driver.set_context(context));
        }
        if (!held.empty()) held.remove_if([](const HeldByGraph& entry) { return entry.released.load(); });
    }

    // Those that can run this stream's kernels.
    u32 processors(Handle stream) const {
        Handle green = nullptr;
        if (!driver.green_context || driver.green_context(stream, &green) || !green) return device_processors;
        Driver::Resource resource{};
        driver.check(driver.green_resource(green, &resource, Driver::PROCESSOR_RESOURCE));
        return minimum(resource.processors, device_processors);
    }

    // The graph that is capturing this stream, or null.
    Handle capturing(Handle stream) const {
        int status = 0;
        Handle graph = nullptr;
        if (stream) driver.check(driver.capture_info(stream, &status, nullptr, &graph, nullptr, nullptr));
        return status ? graph : nullptr;
    }

    // Keep `arrays` alive until the graph and all its instances are gone.
    void tie_to(Handle graph, nb::object arrays) {
        HeldByGraph& entry = held.emplace_back();
        entry.arrays = std::move(arrays);
        Handle object;
        auto release = [](void* flag) { static_cast<std::atomic<bool>*>(flag)->store(true); };
        driver.check(driver.create_user_object(&object, &entry.released, release, 1, 1));
        driver.check(driver.retain_user_object(graph, object, 1, 1));
    }

    void launch(Handle kernel, u32 blocks, u32 threads, u32 shared, Handle stream, void* params) const {
        driver.check(driver.launch(kernel, blocks, 1, 1, threads, 1, 1, shared, stream, &params, nullptr));
    }

    // Pinned memory for one message: faster than a copy and a synchronisation. `receive` takes it back.
    u64* open_mailbox() {
        if (mailboxes.empty()) {
            void* page;
            driver.check(driver.allocate_pinned(&page, 4096, Driver::PORTABLE_AND_MAPPED));
            for (int line = 0; line < 64; ++line) mailboxes.push_back(static_cast<u64*>(page) + 8 * line);
        }
        u64* mailbox = mailboxes.back();
        mailboxes.pop_back();
        *static_cast<volatile u64*>(mailbox) = SILENT;
        return mailbox;
    }

    // Waits until `poll` is true. False if a signal's handler has raised an exception first.
    template <class Poll>
    bool wait_without_gil(Poll poll, Handle stream) const {
        constexpr u32 POLLS_PER_SIGNAL_CHECK = 1000;  // about a tenth of a second
        binding::ReleasedGil gil;
        for (u32 polls = 1; !poll(); ++polls) {
            int status = driver.query_stream(stream);
            if (status != Driver::NOT_READY) driver.check(status);
            if (!status && !poll()) throw std::runtime_error("a kernel of tuned ended without a result");
            if (polls % POLLS_PER_SIGNAL_CHECK == 0 && gil.interrupted()) return false;
            std::this_thread::yield();
        }
        return true;
    }

    // The kernel may still be running when this returns. A long wait lets other threads run.
    u64 receive(u64* mailbox, Handle stream) {
        const volatile u64& word = *mailbox;
        auto poll = [&] {
            auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
            while (word == SILENT && std::chrono::steady_clock::now() < end) continue;
            return word != SILENT;
        };
        // The kernel will still write to the mailbox of an interrupted call, so that one is never used again.
        if (!poll() && !wait_without_gil(poll, stream)) throw nb::python_error();
        mailboxes.push_back(mailbox);
        return word;
    }
};
