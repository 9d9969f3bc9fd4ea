// Which strategies a call may use, and where their scratch lies. Nothing here depends on the values.
#pragma once
#include <utility>

#include "matrix.hpp"
#include "tuning.hpp"

// Deals out stretches of one allocation. Starting from zero, it measures what is needed.
struct Arena {
    u64 next;

    template <class T>
    void take(T*& pointer, u64 bytes, bool wanted = true) {
        pointer = wanted ? reinterpret_cast<T*>(next) : nullptr;
        if (wanted) next += divide_up<u64>(bytes, 128) * 128;
    }
};

// Lets parts that are never in use together overlap. At its end, the arena is past the longest.
class Overlay {
    Arena& arena;
    u64 start = arena.next, end = start;

public:
    explicit Overlay(Arena& arena) : arena(arena) {}
    ~Overlay() { arena.next = maximum(end, arena.next); }
    Arena& next() { return end = maximum(end, std::exchange(arena.next, start)), arena; }
};

inline bool has_wide_index(const Matrix& m, const Tuning& tuning) {
    return m.rows >= tuning.wide_index_rows || extent_of(m) >= tuning.wide_index_words;
}

inline Room room_for(const Matrix& m, const Codec& codec, const Tuning& tuning, u32 pool) {
    return {pool, m.columns == 1 && codec.width <= 4 ? 4u : 8u, has_wide_index(m, tuning) ? 8u : 4u};
}

class Plan {
    const Matrix& m;
    const Codec& codec;
    const Request& request;
    const Tuning& tuning;
    Room room;
    u64 n = m.rows, key = room.key_bytes, index = room.index_bytes, capacity = room.items() * THREADS;
    PageRoom page_room{room.pool_bytes};
    bool flat = m.columns == 1, wide = m.columns > NARROW_COLUMNS;
    bool by_appearance = request.order == Order::APPEARANCE,
         consecutive = request.order == Order::CONSECUTIVE;
    bool with_first = request.first || by_appearance;
    bool values_alone = !request.inverse && !request.counts && !with_first;
    bool paired = wide && n <= PAIRED_ROWS && m.columns >= tuning.paired_columns;
    u64 dense_bins = 0, bitmap_bins = 0, set_slots = 0, page_bins = 0, few_keys = 0;
    bool is_lean;  // whether to do without the steps that only speed a call up
    bool sorts, runs;
    SortSpace sort{};  // without its addresses

    bool allows(Strategy strategy) const {
        return request.force == Strategy::AUTOMATIC || request.force == strategy;
    }

    u64 bins_for(Strategy strategy, u64 fitting, u64 worthwhile) const {
        if (!allows(strategy) || hashed || wide || consecutive) return 0;
        u64 in_block = (strategy == Strategy::DENSE ? 1 : 8) * room.pool_bytes * THREADS;
        return minimum(fitting, maximum(worthwhile, request.force == strategy ? in_block : 0) / 32 * 32);
    }

    void choose_strategies() {
        u64 keys = flat && codec.width <= 2 ? 1 << 8 * codec.width : ~u64(0);  // that the dtype has
        u64 bytes = room.pool_bytes * THREADS;
        bool counted = request.counts || with_first;
        if (counted || request.force == Strategy::DENSE)
            dense_bins =
                minimum(keys, bins_for(Strategy::DENSE, bytes / index,
                                       maximum(tuning.min_dense_bins, tuning.dense_bins_per_row * n)));
        if (dense_bins < keys)
            bitmap_bins = minimum(
                keys,
                bins_for(
                    Strategy::BITMAP,
                    8 * bytes + (counted && n > tuning.counted_rows ? 0 : 16 * tuning.cached_bytes / index),
                    maximum(tuning.min_bitmap_bins, tuning.bitmap_bins_per_byte * key * n)));
        if (is_lean && keys > 1 << 16) bitmap_bins = dense_bins ? 0 : minimum(bitmap_bins, 8 * bytes);
        if (flat && codec.floating && request.force == Strategy::AUTOMATIC)
            bitmap_bins = minimum(bitmap_bins, tuning.float_bitmap_bins);
        sorts = hashed ? !paired && n > minimum(tuning.block_sort_rows, capacity) &&
                             request.order == Order::ASCENDING
                       : !consecutive && maximum(dense_bins, bitmap_bins) < keys;
        runs = consecutive || request.force == Strategy::RUNS ||
               (allows(Strategy::RUNS) && sorts && !hashed && !is_lean && n >= tuning.ordered_rows);
        bool may_hash_keys = sorts && !wide && !is_lean && request.force == Strategy::AUTOMATIC;
        if (may_hash_keys && !by_appearance && (flat || n >= tuning.few_keys_rows))
            few_keys = capacity * tuning.few_keys_percent / 100;
        if (may_hash_keys && flat && values_alone && n >= tuning.set_rows)
            set_slots = minimum(n / tuning.rows_per_set_slot, tuning.cached_bytes / 8);
    }

    // Pages have a cost for each bin, so they must beat the sort that would take their place.
    void size_pages() {
        if (hashed || wide || !values_alone || !allows(Strategy::BITMAP)) return;
        if (n < tuning.page_rows || n > MAX_PAGED_ROWS) return;
        u64 bins_per_row =
            sort.rules.group_buckets ? tuning.two_level_page_bins_per_row : tuning.page_bins_per_row;
        page_bins = minimum<u64>(MAX_PAGES * (u64(1) << page_room.page_bits()), bins_per_row * n);
    }

    // With two levels: the buckets in each group, which one block samples for.
    u32 group_buckets(const SortRules& rules) const {
        u64 buckets = divide_up<u64>(n, rules.usual_bucket);
        u64 one_level = minimum<u64>(rules.max_buckets(), tuning.one_level_buckets);
        if (buckets <= one_level && rules.max_tiles(n, blocks) <= SEGMENTS_PER_THREAD * THREADS) return 0;
        u64 samples = 1;
        while (2 * samples <= capacity) samples *= 2;
        // Groups get more buckets, and less precise splitters, rather than too small a share of each tile.
        u64 wanted =
            maximum(samples / tuning.group_oversampling, buckets * tuning.group_run / rules.max_tile);
        return minimum<u64>(maximum<u64>(wanted, 2), minimum(MAX_LOCAL_BUCKETS, rules.max_buckets()));
    }

    void size_sort() {
        SortSpace& s = sort;
        SortRules& rules = s.rules;
        rules.capacity = capacity;
        rules.min_tile = minimum<u64>(tuning.block_rows, THREADS);
        rules.max_tile = room.tile_items() * THREADS;
        rules.min_bucket = tuning.min_bucket;
        rules.usual_bucket = capacity * tuning.bucket_percent / 100;
        rules.oversampling = tuning.oversampling;
        rules.group_buckets = group_buckets(rules);
        s.cuts = rules.cuts(n, blocks);
        rules.samples_locally = s.cuts.sample_bits;
        s.offset_tiles = rules.max_tiles(n, blocks);
        if (rules.group_buckets) {
            s.offset_tiles = n / rules.max_tile + s.cuts.buckets;
            u64 max_samples = MAX_RANGES * capacity / tuning.range_slack;
            while (rules.oversampling < tuning.distribute_oversampling &&
                   2 * rules.oversampling * s.cuts.buckets <= max_samples)
                rules.oversampling *= 2;
        }
        u64 samples = rules.oversampling * s.cuts.buckets;
        s.range_length = minimum(capacity, tuning.range_slack * samples / rules.ranges(s.cuts.buckets));
    }

    void place_table(TableSpace& table, u64 bins, u64 counters, Arena& arena) const {
        if (!(table.bins = bins)) return;
        arena.take(table.cells, divide_up<u64>(bins, 32) * 2 * index);
        arena.take(table.tally, counters * index, request.counts);
        arena.take(table.earliest, counters * index, with_first || (!flat && codec.floating));
        arena.take(table.labels, counters * index, by_appearance && request.inverse);
    }

    void place_few(FewSpace& few, Arena& arena) const {
        few.max_expected = few_keys;
        few.slots = minimum(4 * capacity, 2 * n);
        auto place_list = [&](UniqueList& list, u64 length) {
            arena.take(list.keys, length * key);
            arena.take(list.firsts, length * index);
            arena.take(list.counts, length * index);
        };
        place_list(few.table, few.slots + 1);
        place_list(few.list, capacity);
        arena.take(few.used_slots, capacity * sizeof(u32));
    }

    void place_set(SetSpace& set, Arena& arena) const {
        u64 uniques = set_slots / SET_SLOTS_PER_KEY;
        set.slots = set_slots;
        // Of k evenly used keys, about THREADS^2 / 2k in the sample are repeats.
        set.min_repeats =
            maximum<u64>(tuning.min_set_repeats, THREADS * THREADS / 2 / (uniques + THREADS / 2));
        u64 percent =
            n >= tuning.skewed_set_rows ? tuning.skewed_repeats_percent : tuning.short_skewed_repeats_percent;
        set.min_skewed_repeats = maximum<u32>(set.min_repeats, THREADS * percent / 100);
        arena.take(set.table, (set_slots + 2) * key);
        arena.take(set.list, (set_slots + 1) * key);
    }

    void place_pages(PageSpace& s, Arena& kept, Arena& brief) const {
        u64 max_tile = page_room.tile_items() * THREADS;
        u64 tiles = divide_up(n, blocks * max_tile) * blocks;
        s.bins = page_bins;
        s.min_pages = minimum<u64>(tuning.min_pages, MAX_PAGES);
        s.tile_length = divide_up(n, 32 * tiles) * 32;
        s.tiles = divide_up<u64>(n, s.tile_length);
        s.min_part = maximum<u64>(tuning.min_page_part, s.tile_length);
        kept.take(s.list, n * key, !lent);
        if (lent) s.list = lent;
        s.items = static_cast<u32*>(s.list);
        (lent ? kept : brief).take(s.uniques, 4 * n);
        brief.take(s.offsets, 2 * u64(s.tiles) * (MAX_PAGES + OFFSET_RUN));
        for (u32** array : {&s.sizes, &s.parts_done, &s.distinct}) brief.take(*array, 4 * MAX_PAGES);
    }

    void place_pile(Pile& pile, u64 length, bool rows, Arena& arena) const {
        arena.take(pile.keys, length * key);
        arena.take(pile.rows, length * index, rows);
    }

    void place_sort(SortSpace& s, Arena& kept, Arena& brief) const {
        s = sort;
        bool rows = !flat || with_first || hashed, labels = request.inverse && !hashed;
        u64 groups = s.rules.group_buckets ? s.cuts.buckets : 0;
        u64 buckets = groups ? s.rules.group_buckets : s.cuts.buckets;  // in a tile
        u64 slots = maximum<u64>(groups, 1) * buckets;
        place_pile(s.uniques, n + slots, hashed || by_appearance ? key < index : with_first, kept);
        kept.take(s.counts, (n + slots) * index, request.counts && !hashed);
        for (void** array : {&s.starts, &s.distinct}) kept.take(*array, slots * index);
        kept.take(s.bases, (slots + 1) * index, groups);
        place_pile(s.splitters, slots, true, brief);
        brief.take(s.splitter_counts, slots * index);
        place_pile(s.picked, s.cuts.buckets, true, brief);
        brief.take(s.is_picked, s.cuts.buckets);
        brief.take(s.groups, groups * sizeof(Group), groups);

        Overlay overlay(brief);
        overlay.next().take(s.range_sizes, 2 * MAX_RANGES * sizeof(u32), !s.rules.samples_locally);
        brief.take(s.samples, s.rules.ranges(s.cuts.buckets) * s.range_length * index,
                   !s.rules.samples_locally);
        bool parks = labels && index == 4 && !groups;
        overlay.next().take(s.items, n * key, !lent);
        if (lent) s.items = lent;
        brief.take(s.origins, 2 * n, rows && !parks);
        brief.take(s.places, 2 * n, labels && !parks);
        bool may_have_tails =
            !wide && !hashed && codec.width <= 4 && m.columns * codec.width > key && index == 4;
        brief.take(s.tails, 4 * n, may_have_tails && !labels && !groups);
        brief.take(s.offsets, 2 * s.offset_tiles * (buckets + OFFSET_RUN));
        brief.take(s.moved_rows, n * index, groups && rows);
        brief.take(s.labels, (n + groups) * index, groups && labels);
    }

    u32 team() const {
        u64 units = m.vectors ? m.columns * codec.width / 16 : m.columns, each = m.vectors ? 4 : 8;
        bool across = m.column_step < m.row_step;
        u32 size = 1;
        while (size < 32 && size < units &&
               ((across && size * each < units) || 2 * size * n <= blocks * THREADS))
            size *= 2;
        return size;
    }

public:
    const u32 blocks;
    const bool hashed;
    Key* lent = nullptr;  // values with room for every row, which a sort may use as scratch

    Plan(const Matrix& m, const Codec& codec, const Request& request, const Tuning& tuning, Room room,
         u32 processors, bool never_waits)
        : m(m),
          codec(codec),
          request(request),
          tuning(tuning),
          room(room),
          // A call that cannot wait for the device launches every step that it may need.
          is_lean(never_waits && n < tuning.lean_rows && request.force == Strategy::AUTOMATIC),
          blocks(minimum<u64>(processors, divide_up(wide ? n * m.columns / tuning.wide_words_per_row : n,
                                                    tuning.block_rows))),
          hashed(!consecutive &&
                 (request.force == Strategy::HASH ||
                  (wide && request.force != Strategy::SORT && request.force != Strategy::RUNS))) {
        choose_strategies();
        if (!sorts) return;
        size_sort();
        size_pages();
    }

    // True if values with room for every row can serve as scratch. Even so they take no more memory than
    // torch.
    bool can_borrow() const {
        return flat && sorts && !hashed && key == codec.width && !request.first &&
               (request.inverse || !request.counts);
    }

    Step first_step() const {
        if (hashed) return Step::HASH;
        return consecutive || request.force == Strategy::RUNS ? Step::RUNS : Step::CHOOSE;
    }

    // A bit for each step that the call may need.
    u32 possible_steps() const {
        u32 steps = bit_of(first_step()) | bit_of(Step::RESULTS);
        bool may_tally = request.counts || with_first || (!flat && codec.floating);
        if (bitmap_bins && (dense_bins || may_tally || bitmap_bins > 8 * room.pool_bytes * THREADS))
            steps |= bit_of(Step::BITMAP);
        if (runs) steps |= bit_of(Step::RUNS);
        if (few_keys) steps |= bit_of(Step::FEW);
        if (set_slots) steps |= bit_of(Step::SET);
        if (page_bins) steps |= bit_of(Step::PAGES);
        if (sorts) steps |= bit_of(Step::PARTITION) | bit_of(Step::BUCKETS);
        if (sorts && !sort.rules.samples_locally) steps |= bit_of(Step::SPLITTERS);
        if (sort.rules.group_buckets) steps |= bit_of(Step::DISTRIBUTE);
        return steps;
    }

    // The bits of StepOption for a step's kernel.
    u32 option_for(Step step) const {
        if (step == Step::CHOOSE) return dense_bins ? WITH_COUNTERS : 0;
        u32 vectors = m.vectors && !flat ? WITH_VECTORS : 0;
        if (step == Step::HASH) return paired ? vectors | WITH_PAIRED_ROWS : vectors;
        if (step == Step::RUNS) return wide ? vectors : 0;
        if (step == Step::PARTITION && sort.rules.samples_locally) return WITH_LOCAL_SAMPLE;
        u32 option = step >= Step::DISTRIBUTE && sort.rules.group_buckets ? WITH_TWO_LEVELS : 0;
        return step == Step::RESULTS && by_appearance ? option | WITH_APPEARANCE : option;
    }

    // A second launch of `results` needs what lies in `kept`. The rest, in `brief`, can be freed before it.
    Scratch place(Control*& control, Arena& kept, Arena& brief) const {
        Scratch s{};
        kept.take(control, sizeof(Control));
        brief.take(s.partials, minimum<u64>(m.columns, PACKED_COLUMNS) * blocks * sizeof(Range));
        brief.take(s.hash.first_differences, 8 * PAIRED_ROWS * PAIRED_ROWS, paired);
        bool marks_last = by_appearance || (flat && m.split_nan);
        kept.take(s.marks, divide_up<u64>(n, 32) * 2 * index, marks_last);
        s.hash.team = team(), s.hash.block_sort_rows = minimum(tuning.block_sort_rows, capacity);
        if (hashed) {
            kept.take(s.hash.list, n * index);
            kept.take(s.hash.tally, n * index, request.counts);
            brief.take(s.hash.labels, n * index, request.inverse);
        }
        kept.take(s.rank_of_row, n * index,
                  wide && m.row_step < m.column_step && n >= tuning.transposed_rows);
        if (hashed && !by_appearance)
            s.chosen = s.hash.list;
        else
            kept.take(s.chosen, n * index, wide);

        // After hashing, only the list must be kept.
        Arena& shared = hashed ? brief : kept;
        Overlay overlay(shared);
        overlay.next().take(s.run_starts, (n + 1) * index, runs);
        if (runs && !marks_last) shared.take(s.marks, divide_up<u64>(n, 32) * 2 * index);
        place_table(s.dense, dense_bins, dense_bins, overlay.next());
        place_table(s.bitmap, bitmap_bins, minimum(n, bitmap_bins), overlay.next());
        if (hashed && !paired) {
            overlay.next().take(s.hash.table, (s.hash.slots = n + n / 2 + 1) * index);
            shared.take(s.hash.slot_of_row, n * index, request.inverse || request.counts);
        }
        if (few_keys) place_few(s.few, overlay.next());
        if (set_slots) place_set(s.set, overlay.next());
        Arena brief_for_pages = brief;  // they overlap the sort there too
        if (page_bins) place_pages(s.pages, overlay.next(), brief_for_pages);
        if (sorts) place_sort(s.sort, overlay.next(), brief);
        brief.next = maximum(brief.next, brief_for_pages.next);
        return s;
    }
};
