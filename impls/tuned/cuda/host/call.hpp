// One call: allocates through the caller's library, launches, and brings the outputs to their final length.
#pragma once
#include <array>
#include <initializer_list>
#include <map>
#include <string_view>
#include <type_traits>

#include "../kernels/keyed/params.h"
#include "gpu.hpp"
#include "plan.hpp"

// A file in kernels/, and how to compile and launch it.
struct Kernel {
    std::string_view name;
    u32 threads = THREADS;
    bool uses_pool = true;  // of dynamic shared memory
    u32 option = 0;         // the macro OPTION, whose meaning is the kernel's own
    bool hashed = false;    // the macro HASHED
};

inline constexpr Kernel SINGLE{"single"};
inline constexpr Kernel CONSECUTIVE{"consecutive", THREADS, false}, FRAC{"frac", FRAC_THREADS, false};

template <class Params, class = void>
inline constexpr bool HAS_BARRIER = false;
template <class Params>
inline constexpr bool HAS_BARRIER<Params, std::void_t<decltype(Params::barrier)>> = true;

// What the last call on input of some kind and size found. The next one is prepared for the same.
struct History {
    u64 uniques;
    u32 route;  // as in Found
};

// One dtype of one library on one GPU.
struct Kind {
    Gpu& gpu;
    Codec codec;
    nb::object dtype;
    nb::object empty, address, head, int64, uint8;  // of the Library in libraries.py
    bool graph_safe;
    nb::object load;                                                  // see Device.kind in gpu.py
    std::map<std::pair<u64, std::string_view>, Handle> kernels = {};  // by the macros' values and the name
    History history[3][64] = {};                                      // see Call::history

    void* data_of(nb::handle array) const {
        return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(address(array)));
    }
};

class Call {
protected:
    struct Arrays {
        nb::object values = nb::none(), counts = nb::none(), first = nb::none();
    };

    Kind& kind;
    Gpu& gpu;
    const Matrix& m;
    const Dims& shape;
    int dim;
    Handle stream, graph;
    nb::object captured;  // all that a captured kernel touches, if the library would reuse it
    Request request{};
    Outputs out{};
    Arrays arrays;
    nb::object inverse = nb::none(), total = nb::none();
    Strategy strategy = Strategy::AUTOMATIC;

    static nb::object tuple_of(const Dims& dims) {
        nb::object tuple = nb::steal(PyTuple_New(dims.size()));
        for (std::size_t i = 0; i < dims.size(); ++i)
            PyTuple_SetItem(tuple.ptr(), i, PyLong_FromLongLong(dims[i]));
        return tuple;
    }

    static nb::object steps_for(Dims dims) {
        i64 step = 1;
        for (std::size_t i = dims.size(); i--;)
            dims[i] = std::exchange(step, step * maximum<i64>(dims[i], 1));
        return tuple_of(dims);
    }

    // Scratch may be dropped once its last kernel is launched: both libraries keep to the stream's order.
    template <class T>
    nb::object allocate(const Dims& dims, nb::handle dtype, T*& pointer) {
        nb::object array = kind.empty(tuple_of(dims), steps_for(dims), dtype);
        pointer = static_cast<T*>(kind.data_of(array));
        if (captured) nb::borrow<nb::list>(captured).append(array);
        return array;
    }

    // Null for None.
    template <class T>
    T* address_of(nb::handle array) const {
        return array.is_none() ? nullptr : static_cast<T*>(kind.data_of(array));
    }

    // One allocation for all that `place(arena)` takes.
    template <class Place>
    nb::object allocate_scratch(Place place) {
        Arena arena{0};
        place(arena);
        char* memory;
        nb::object array = allocate({i64(arena.next)}, kind.uint8, memory);
        place(arena = {u64(memory)});
        return array;
    }

    u32 blocks_for(u64 rows) const {
        return minimum<u64>(gpu.processors(stream), divide_up(rows, gpu.tuning.block_rows));
    }

    Dims values_shape(u64 uniques) const {
        Dims dims{i64(uniques)};
        for (int axis = 0; dim >= 0 && axis < int(shape.size()); ++axis)
            if (axis != dim) dims.push_back(shape[axis]);
        return dims;
    }

    Room room() const { return room_for(m, kind.codec, gpu.tuning, gpu.pool); }
    u64 row_bytes() const { return m.columns * kind.codec.width; }

    void open_outputs(u64 uniques) {
        arrays = {};
        out.capacity = uniques;
        arrays.values = allocate(values_shape(uniques), kind.dtype, out.values);
        if (request.counts) arrays.counts = allocate({i64(uniques)}, kind.int64, out.counts);
        if (request.first) arrays.first = allocate({i64(uniques)}, kind.int64, out.first);
    }

    // Cut the outputs, without leaving a small result in a large buffer.
    void trim(u64 uniques) {
        if (uniques == out.capacity) return;
        const Tuning& tuning = gpu.tuning;
        if (out.capacity > tuning.kept_factor * uniques &&
            out.capacity * maximum<u64>(row_bytes(), 8) > tuning.small_bytes) {
            Arrays sources = arrays;
            Outputs from = out;
            open_outputs(uniques);
            auto copy = [&](void* target, const void* source, u64 bytes) {
                if (source) gpu.driver.check(gpu.driver.copy(target, source, uniques * bytes, stream));
            };
            copy(out.values, from.values, row_bytes()), copy(out.counts, from.counts, 8),
                copy(out.first, from.first, 8);
            return;
        }
        auto cut = [&](nb::object& array, const Dims& dims) {
            if (!array.is_none()) array = kind.head(array, tuple_of(dims), steps_for(dims), 0);
        };
        cut(arrays.values, values_shape(uniques)), cut(arrays.counts, {i64(uniques)}),
            cut(arrays.first, {i64(uniques)});
    }

    u32 shared_bytes(const Kernel& kernel) const { return kernel.uses_pool ? gpu.pool * kernel.threads : 0; }

    // Starts to compile the kernel if that is needed. Null if it is not ready and the caller does not `wait`.
    Handle load(const Kernel& kernel, bool wait = true) {
        bool flat = m.columns == 1;
        bool wide = m.columns > NARROW_COLUMNS;
        bool wide_index = has_wide_index(m, gpu.tuning);
        u64 macros = flat | wide << 1 | kernel.hashed << 2 | wide_index << 3 | u64(kernel.option) << 4;
        Handle& known = kind.kernels[{macros, kernel.name}];
        if (known) return known;
        nb::str name(kernel.name.data(), kernel.name.size());
        auto loaded = reinterpret_cast<Handle>(nb::cast<std::uintptr_t>(
            kind.load(name, wait, flat, wide, kernel.hashed, wide_index, kernel.option)));
        if (loaded)
            gpu.driver.check(
                gpu.driver.set_kernel_attribute(loaded, Driver::DYNAMIC_SHARED_BYTES, shared_bytes(kernel)));
        return known = loaded;
    }

    // Compiles these side by side in the background, ahead of their launches.
    void prepare(std::initializer_list<Kernel> kernels) {
        for (const Kernel& kernel : kernels) load(kernel, false);
    }

    // A kernel whose blocks wait for each other needs a `roll_call`: see kernels/common/grid.cuh.
    template <class Params>
    void launch(const Kernel& kernel, u32 blocks, Params& params, bool roll_call) {
        if constexpr (HAS_BARRIER<Params>) {
            if (roll_call && blocks > MAX_BLOCKS) throw std::logic_error("too many blocks for a roll call");
            params.barrier.ticket = roll_call ? gpu.next_ticket() : 0;
            params.barrier.min_wait = gpu.tuning.roll_call_cycles;
            params.barrier.job_cycles = m.rows * m.columns / (blocks * gpu.tuning.words_per_cycle);
        }
        gpu.launch(load(kernel), blocks, kernel.threads, shared_bytes(kernel), stream, &params);
    }

    u64* mailbox() { return out.total ? nullptr : gpu.open_mailbox(); }

    Message receive(u64* mailbox) {
        Message message = Message::unpack(gpu.receive(mailbox, stream));
        strategy = message.strategy;
        return message;
    }

    History& history() const {
        int size_class = 0;
        for (u64 rest = m.rows; rest >>= 1;) ++size_class;
        return kind.history[request.order == Order::CONSECUTIVE ? 2 : m.columns > 1][size_class];
    }

    u64 likely_uniques() const { return history().uniques ? minimum(history().uniques, m.rows) : m.rows; }

    // The length of outputs that are made before the count is known. Too short costs a launch, and too long a
    // copy.
    u64 likely_room() const {
        return minimum(m.rows, maximum(gpu.tuning.small_bytes / maximum<u64>(row_bytes(), 8),
                                       gpu.tuning.spare_factor * likely_uniques()));
    }

    // `attempt` launches a kernel that does the whole job, and returns its mailbox.
    template <class Attempt>
    void run_until_it_fits(Attempt attempt) {
        if (out.total) return void(attempt());
        for (u64 uniques = likely_room();;) {
            open_outputs(uniques);
            if (!m.rows) return;
            uniques = receive(attempt()).total;
            history().uniques = uniques;
            if (uniques <= out.capacity) return trim(uniques);
        }
    }

    u64* launch_single() {
        load(SINGLE);  // which may throw, and must then not lose a mailbox
        SingleParams params{m, request, out, mailbox()};
        launch(SINGLE, 1, params, false);
        return params.mailbox;
    }

    u64* launch_consecutive() {
        load(CONSECUTIVE);
        u64 tiles = divide_up<u64>(m.rows, RUN_ITEMS * THREADS);
        ConsecutiveParams params{m, out, {}, nullptr, nullptr};
        nb::object scratch;
        if (tiles > 1) {
            scratch = allocate({i64(sizeof(Control) + 4 * tiles)}, kind.uint8, params.barrier.control);
            params.tiles = reinterpret_cast<u32*>(params.barrier.control + 1);
        }
        params.mailbox = mailbox();
        launch(CONSECUTIVE, minimum<u64>(tiles, gpu.processors(stream)), params, true);
        return params.mailbox;
    }

    // Long outputs wait for a second launch of `results`, when part of the scratch has been freed, unless
    // they can serve as scratch.
    void open_outputs_for(Plan& plan) {
        if (plan.can_borrow() && gpu.tuning.lending_rows_per_unique * likely_uniques() >= m.rows)
            open_outputs(m.rows), plan.lent = out.values;
        else if (likely_room() * maximum<u64>(row_bytes(), 8) <= maximum(gpu.tuning.blind_bytes, m.rows))
            open_outputs(likely_room());
    }

    static Kernel kernel_for(const Plan& plan, Step step) {
        static constexpr std::string_view NAMES[] = {"choose",     "hash_rows", "find_runs", "few_keys",
                                                     "bitmap",     "hash_set",  "pages",     "splitters",
                                                     "distribute", "partition", "buckets",   "results"};
        static_assert(std::size(NAMES) == u32(Step::DONE));
        return {NAMES[u32(step)], THREADS, true, plan.option_for(step), plan.hashed};
    }

    template <class Use>
    static void each_step(u32 steps, Use use) {
        for (u32 step = 0; step < u32(Step::DONE); ++step)
            if (steps & bit_of(Step(step))) use(Step(step));
    }

    // If one of `steps` has to be compiled, all that the call may need are, side by side.
    void load_steps(const Plan& plan, u32 steps) {
        bool ready = true;
        each_step(steps, [&](Step step) { ready &= load(kernel_for(plan, step), false) != nullptr; });
        if (ready) return;
        each_step(plan.possible_steps(), [&](Step step) { load(kernel_for(plan, step), false); });
        each_step(steps, [&](Step step) { load(kernel_for(plan, step)); });
    }

    void launch_steps(const Plan& plan, u32 steps, GroupParams& params, bool waits) {
        load_steps(plan, steps);
        params.queued = steps;
        params.mailbox = waits ? gpu.open_mailbox() : nullptr;
        each_step(steps, [&](Step step) {
            launch(kernel_for(plan, step), plan.blocks, params, true);
            ++params.turn;
        });
    }

    // See kernels/common/steps.cuh.
    void run_group() {
        Plan plan(m, kind.codec, request, gpu.tuning, room(), gpu.processors(stream), out.total);
        u32 possible = plan.possible_steps();
        u32 expected = out.total ? possible : bit_of(plan.first_step()) | (history().route & possible);
        if (!out.total) open_outputs_for(plan);

        GroupParams params{m, request, out};
        params.seed = gpu.seed;
        params.shares_work = m.rows >= gpu.tuning.shared_work_rows;
        Arena kept{0}, brief{0};
        plan.place(params.barrier.control, kept, brief);
        u64 kept_bytes = kept.next, brief_bytes = brief.next;
        bool apart = brief_bytes > gpu.tuning.brief_bytes;
        char* memory;
        nb::object kept_memory = allocate({i64(kept_bytes + (apart ? 0 : brief_bytes))}, kind.uint8, memory),
                   brief_memory;
        kept = {u64(memory)}, brief = {u64(memory) + kept_bytes};
        if (apart) brief_memory = allocate({i64(brief_bytes)}, kind.uint8, memory), brief = {u64(memory)};
        params.scratch = plan.place(params.barrier.control, kept, brief);

        launch_steps(plan, expected, params, !out.total);
        if (out.total) return;
        Message message = receive(params.mailbox);
        while (message.needs != Step::DONE) {
            if (!(possible & bit_of(message.needs))) throw std::logic_error("tuned planned too few steps");
            launch_steps(plan, possible & ~(bit_of(message.needs) - 1), params, true);
            message = receive(params.mailbox);
        }
        brief_memory.reset();
        history() = {message.total, message.route};
        if (message.total <= out.capacity) return trim(message.total);
        open_outputs(message.total);
        params.out = out;
        launch_steps(plan, bit_of(Step::RESULTS), params, false);
    }

public:
    Call(Kind& kind, nb::handle input, const Matrix& m, const Dims& shape, int dim, Handle stream)
        : kind(kind), gpu(kind.gpu), m(m), shape(shape), dim(dim), stream(stream) {
        gpu.enter();
        graph = gpu.capturing(stream);
        if (!graph || kind.graph_safe) return;
        nb::list arrays;
        arrays.append(input);
        gpu.tie_to(graph, captured = arrays);
    }

    // The fields of a Result, and then the strategy. A negative `size` means none.
    nb::tuple group(const Request& wanted, i64 size, const std::array<u64, 2>& fill) {
        const Tuning& tuning = gpu.tuning;
        if (graph && size < 0)
            throw std::runtime_error(
                "the result's length depends on the data: only unique with size= fits in a CUDA graph");
        request = wanted;
        if (request.inverse) inverse = allocate(dim < 0 ? shape : Dims{i64(m.rows)}, kind.int64, out.inverse);
        if (size >= 0) {
            total = allocate({}, kind.int64, out.total);
            out.fill[0] = fill[0], out.fill[1] = fill[1];
            open_outputs(size);
        }
        bool consecutive = request.order == Order::CONSECUTIVE;
        bool small = m.rows <= minimum<u64>(tuning.single_rows, room().items() * THREADS) &&
                     m.columns <= tuning.single_columns && m.rows * m.columns <= tuning.single_words;
        if (!m.rows || (small && !consecutive && request.force == Strategy::AUTOMATIC))
            run_until_it_fits([&] { return launch_single(); });
        else if (consecutive && m.columns == 1)
            run_until_it_fits([&] { return launch_consecutive(); });
        else
            run_group();
        return nb::make_tuple(arrays.values, inverse, arrays.counts, arrays.first, total, int(strategy));
    }

    nb::object frac() {
        FracParams params{m, nullptr};
        nb::object result = allocate(shape, kind.dtype, params.out);
        if (m.rows) launch(FRAC, divide_up<u64>(m.rows * kind.codec.width, FRAC_BLOCK_BYTES), params, false);
        return result;
    }
};
