// For the values alone of keys with up to 32 bits: a bitmap that is too large for shared memory, a page at a
// time. One pass orders each tile of rows by page. A block then gathers a page's segments from the tiles into
// a bitmap, which sorts them and drops their duplicates. A crowded page is shared among several blocks.
#include "common/labels.cuh"
#include "common/outputs.cuh"
#include "common/steps.cuh"

constexpr PageRoom PAGE_ROOM{POOL};
constexpr u32 PAGE_TILE_ITEMS = PAGE_ROOM.tile_items(), PAGE_WORDS = (1 << PAGE_ROOM.page_bits()) / 32;
constexpr u32 PAGES_PER_THREAD = MAX_PAGES / THREADS, WARPS = THREADS / 32;
constexpr u32 SPARE_BYTES = POOL_BYTES - 4 * PAGE_WORDS;
constexpr u32 ROUND_ITEMS =
    minimum(4u, SPARE_BYTES / 8 / THREADS);                     // segments that a thread fetches together
constexpr u32 STAGE = minimum(1024u, SPARE_BYTES / 2 / WARPS);  // bins that a warp can list together
static_assert(PAGE_TILE_ITEMS * THREADS < 1 << 16, "an offset must fit in 16 bits");

struct TileStorage {
    u32 items[PAGE_TILE_ITEMS * THREADS];
    u32 cursors[MAX_PAGES + 1];
};

struct PageStorage {
    u32 words[PAGE_WORDS];
    union {
        struct {
            u32 quads_through[ROUND_ITEMS * THREADS];  // the aligned quads that segments touch, summed
            u32 bounds[ROUND_ITEMS * THREADS];         // a segment's begin, and above 16 bits its end
        } round;
        u16 staged[WARPS][STAGE];
        u32 listed[SPARE_BYTES / 4];
    };
};

// A bin is a packed key. Its high bits are its page.
struct Paging {
    u32 bits, pages;

    DEVICE explicit Paging(const PageSpace& s) {
        int wanted = bit_length(found.layout.top) - bit_length(s.min_pages - 1);
        bits = minimum<int>(maximum(wanted, 12), PAGE_ROOM.page_bits());
        pages = (found.layout.top >> bits) + 1;
        DEVICE_ASSERT(pages <= MAX_PAGES);
    }

    DEVICE u32 words() const { return 1 << (bits - 5); }
};

// Where a page's items start in a tile. A block writes those of one tile, and reads those of one page.
DEVICE u16& page_start(const PageSpace& s, u32 page, u32 tile) {
    return s.offsets[(u64(page / OFFSET_RUN) * s.tiles + tile) * OFFSET_RUN + page % OFFSET_RUN];
}

// Loads a thread's bins. Returns a bit for each that exists, and is not a NaN that is set apart.
DEVICE u32 load_bins(const Matrix& m, Index base, u32 length, u32 (&bins)[PAGE_TILE_ITEMS], u32& seen) {
    if (!FLAT) {  // by way of shared memory, since packing takes too much code to unroll
        u32 *items = pool_as<TileStorage>().items, valid = 0;
        __syncthreads();
        ROLLED for (u32 first = thread_id(); first < length; first += BATCH * THREADS) {
            Batch<BATCH> batch{base + first, THREADS, base + length};
            Key keys[BATCH];
            load_keys(m, batch, keys);
            UNROLL for (u32 j = 0; j < BATCH; ++j) {
                if (batch.has(j)) items[first + j * THREADS] = minimum<Key>(keys[j], found.layout.top);
            }
        }
        each_own<PAGE_TILE_ITEMS>(length, [&](u32 j, u32 i) { bins[j] = items[i], valid |= 1u << j; });
        return valid;
    }
    constexpr u32 N = 64 / sizeof(Key);
    Key low = found.layout.low[0], top = found.layout.top;
    u32 drop = found.layout.drop[0], valid = 0;
    bool apart = FLOATING && found.layout.nan_apart;
    UNROLL for (u32 first = 0; first < PAGE_TILE_ITEMS; first += N) {
        if (first * THREADS >= length) break;
        Batch<N> batch{base + first * THREADS + thread_id(), THREADS, base + length};
        Key keys[N];
        if (load_keys(m, batch, keys)) seen |= PLUS_ZERO;
        UNROLL for (u32 j = 0; j < N && first + j < PAGE_TILE_ITEMS; ++j) {
            bool is_apart = apart && keys[j] == NAN_KEY;
            if (is_apart) seen |= ANY_NAN;
            bins[first + j] = minimum<Key>((keys[j] - low) >> drop, top);  // should the input change under us
            valid |= u32(batch.has(j) && !is_apart) << (first + j);
        }
    }
    return valid;
}

DEVICE void partition_tiles(const GroupParams& p, Paging paging) {
    const Matrix& m = p.matrix;
    const PageSpace& s = p.scratch.pages;
    TileStorage& storage = pool_as<TileStorage>();
    u32 *cursors = storage.cursors, sizes[PAGES_PER_THREAD] = {}, seen = 0;
    ROLLED for (u32 tile = block_id(); tile < s.tiles; tile += grid_blocks()) {
        Index base = Index(tile) * s.tile_length;
        u32 length = minimum<Index>(s.tile_length, m.rows - base), bins[PAGE_TILE_ITEMS] = {};
        fill_shared(cursors, 4 * (paging.pages + 1), 0);
        u32 valid = load_bins(m, base, length, bins, seen);
        if (u64 next = base + u64(grid_blocks()) * s.tile_length; next < m.rows)
            prefetch_keys(m, {}, next, minimum<u64>(s.tile_length, m.rows - next));
        __syncthreads();
        UNROLL for (u32 j = 0; j < PAGE_TILE_ITEMS; ++j) {
            if (valid >> j & 1) atomicAdd(&cursors[bins[j] >> paging.bits], 1u);
        }
        __syncthreads();
        each_own<PAGES_PER_THREAD>(paging.pages, [&](u32 j, u32 page) { sizes[j] += cursors[page]; });
        u32 moving = block_scan<u32>(
            paging.pages + 1, [&](u32 i) { return cursors[i]; }, [&](u32 i, u32 sum) { cursors[i] = sum; });
        block_for(paging.pages + 1, [&](u32 page) { page_start(s, page, tile) = cursors[page]; });
        __syncthreads();
        UNROLL for (u32 j = 0; j < PAGE_TILE_ITEMS; ++j) {
            if (valid >> j & 1) storage.items[atomicAdd(&cursors[bins[j] >> paging.bits], 1u)] = bins[j];
        }
        __syncthreads();
        block_for(moving / 4, [&](u32 i) { ((Quad*)(s.items + base))[i] = ((Quad*)storage.items)[i]; });
        if (u32 i = moving / 4 * 4 + thread_id(); i < moving) s.items[base + i] = storage.items[i];
    }
    each_own<PAGES_PER_THREAD>(paging.pages, [&](u32 j, u32 page) {
        if (sizes[j]) atomicAdd(&s.sizes[page], sizes[j]);
    });
    if (FLAT && FLOATING) note(seen);
}

// The last quad of the items may be cut short.
DEVICE Quad load_quad(const u32* items, u32 first, u32 length) {
    if (first + 4 <= length) return *(const Quad*)(items + first);
    return {items[first], items[minimum(first + 1, length - 1)], items[length - 1], 0};
}

// Sets a bit for each of the page's items in the tiles [first, end). A thread takes an aligned quad of items
// at a time, so the work is even however long the segments are. It ends with a block barrier.
DEVICE void mark_page(const PageSpace& s, u32 rows, Paging paging, u32 page, u32 first, u32 end) {
    constexpr u32 N = 4;
    PageStorage& storage = pool_as<PageStorage>();
    u32 *through = storage.round.quads_through, *bounds = storage.round.bounds;
    auto quads_in = [](u32 bound) {
        return bound >> 16 == bound % 65536 ? 0 : ((bound >> 16) + 3) / 4 - bound % 65536 / 4;
    };
    ROLLED for (u32 base = first; base < end; base += ROUND_ITEMS * THREADS) {
        u32 segments = minimum(end - base, ROUND_ITEMS * THREADS), own[ROUND_ITEMS] = {};
        each_own<ROUND_ITEMS>(segments, [&](u32 j, u32 i) {
            own[j] = page_start(s, page, base + i) | page_start(s, page + 1, base + i) << 16;
        });
        if (base == first) fill_shared(storage.words, 4 * paging.words(), 0);
        each_own<ROUND_ITEMS>(segments, [&](u32 j, u32 i) { bounds[i] = own[j]; });
        __syncthreads();
        u32 total = block_scan<u32>(
            segments, [&](u32 i) { return quads_in(bounds[i]); },
            [&](u32 i, u32 sum) { through[i] = sum + quads_in(bounds[i]); });
        ROLLED for (u32 turn = thread_id(); turn < total; turn += N * THREADS) {
            u32 segment[N] = {}, wanted[N];
            Quad quads[N];
            ROLLED for (u32 left = segments - 1; left; left /= 2) {
                u32 step = (left + 1) / 2;
                UNROLL for (u32 j = 0; j < N; ++j) {
                    if (through[segment[j] + step - 1] <= turn + j * THREADS) segment[j] += step;
                }
            }
            UNROLL for (u32 j = 0; j < N; ++j) {
                wanted[j] = 0;
                if (turn + j * THREADS >= total) continue;
                int begin = bounds[segment[j]] % 65536, stop = bounds[segment[j]] >> 16;
                int place = 4 * ((stop + 3) / 4 - (through[segment[j]] - turn - j * THREADS));
                wanted[j] = 0xf << maximum(begin - place, 0) & 0xf >> maximum(place + 4 - stop, 0);
                quads[j] = load_quad(s.items, (base + segment[j]) * s.tile_length + place, rows);
            }
            UNROLL for (u32 j = 0; j < N; ++j) {
                UNROLL for (u32 i = 0; i < 4; ++i) {
                    if (!(wanted[j] >> i & 1)) continue;
                    u32 bin = quads[j].at[i];
                    DEVICE_ASSERT(bin >> paging.bits == page);
                    atomicOr(&storage.words[bin / 32 & (paging.words() - 1)], 1u << bin % 32);
                }
            }
        }
        __syncthreads();
    }
}

// As `list_page`, for a page with at least a quad for each thread, whose bins fit in `listed`. Each thread
// takes a stretch of the bitmap, and visits only the words that are not zero.
DEVICE u32 list_sparse_page(Paging paging, u32 page, u32* target) {
    PageStorage& storage = pool_as<PageStorage>();
    u32 quads = paging.words() / 4 / THREADS, first = 4 * quads * thread_id(), used = 0;
    static_assert(PAGE_WORDS <= 32 * THREADS, "`used` has a bit for each of a thread's words");
    ROLLED for (u32 turn = 0; turn < quads; ++turn) {
        u32 i = (turn + thread_id()) & (quads - 1);  // so that neighbours meet different banks
        Quad quad = ((const Quad*)(storage.words + first))[i];
        u32 four = 0;
        UNROLL for (int j = 0; j < 4; ++j) four |= (quad.at[j] != 0) << j;
        used |= four << 4 * i;
    }
    u32 own = 0, total, word = 0, bits = 0;
    ROLLED for (u32 rest = used; rest; rest &= rest - 1) own +=
        __popc(storage.words[first + __ffs(rest) - 1]);
    u32 rank = block_exclusive_sum(own, total);
    DEVICE_ASSERT(total <= SPARE_BYTES / 4);
    ROLLED for (u32 end = rank + own; rank < end; ++rank, bits &= bits - 1) {
        if (!bits) {
            word = first + __ffs(used) - 1;
            used &= used - 1;
            bits = storage.words[word];
        }
        storage.listed[rank] = 32 * word + __ffs(bits) - 1;
    }
    __syncthreads();
    block_for(total, [&](u32 i) { target[i] = (page << paging.bits) + storage.listed[i]; });
    return total;
}

// Lists the bins of a marked page in order, and returns their number. Each warp takes a stretch of the
// bitmap.
DEVICE u32 list_page(Paging paging, u32 page, u32* target) {
    PageStorage& storage = pool_as<PageStorage>();
    const Quad* quads = (const Quad*)storage.words;
    auto count_in = [](const Quad& q) {
        return __popc(q.at[0]) + __popc(q.at[1]) + __popc(q.at[2]) + __popc(q.at[3]);
    };
    u32 length = paging.words() / 4, span = divide_up(length, THREADS) * 32;
    u32 begin = minimum(warp_id() * span, length), end = minimum(begin + span, length);
    u32 own = 0, total, lane = lane_id();
    _Pragma("unroll 4") for (u32 i = begin + lane; i < end; i += 32) own += count_in(quads[i]);
    target += __shfl_sync(FULL_WARP, block_exclusive_sum(own, total), 0);
    u16* staged = storage.staged[warp_id()];
    ROLLED for (u32 base = begin; base < end; base += 32) {
        Quad quad = quads[base + lane];
        u32 count = count_in(quad), through = warp_inclusive_sum(count);
        u32 in_warp = __shfl_sync(FULL_WARP, through, 31), first_bin = (page << paging.bits) + 128 * base;
        if (in_warp > STAGE) {  // so crowded that a lane for each bit is faster
            _Pragma("unroll 4") for (u32 i = 0; i < 128; ++i) {
                u32 word = storage.words[4 * base + i];
                if (word >> lane & 1) target[__popc(word & lanes_below())] = first_bin + 32 * i + lane;
                target += __popc(word);
            }
            continue;
        }
        u32 place = through - count;
        UNROLL for (u32 i = 0; i < 4; ++i) {
            ROLLED for (u32 word = quad.at[i]; word; word &= word - 1) staged[place++] =
                128 * lane + 32 * i + __ffs(word) - 1;
        }
        __syncwarp();
        ROLLED for (u32 i = lane; i < in_warp; i += 32) target[i] = first_bin + staged[i];
        __syncwarp();
        target += in_warp;
    }
    return total;
}

// By page, and in a thread's registers, since the pool is taken. Thread t has the pages from PAGES_PER_THREAD
// * t.
class Schedule {
    u32 sizes[PAGES_PER_THREAD], first_start, first_job, part_rows;

    DEVICE u32 parts_of(u32 size) const { return size ? (size - 1) / part_rows + 1 : 0; }

public:
    struct Job {
        u32 page, start;  // in `uniques`
        u32 rows;
        u32 part, parts;
    };
    u32 jobs;

    DEVICE Schedule(const GroupParams& p, Paging paging) {
        const PageSpace& s = p.scratch.pages;
        // The parts of a page merge their bitmaps in its stretch of `uniques`, which is therefore long
        // enough.
        part_rows = maximum<u32>(maximum(s.min_part, paging.words()), p.matrix.rows / (4 * grid_blocks()));
        u32 rows = 0, parts = 0, total;
        UNROLL for (u32 j = 0; j < PAGES_PER_THREAD; ++j) {
            u32 page = PAGES_PER_THREAD * thread_id() + j;
            sizes[j] = page < paging.pages ? s.sizes[page] : 0;
            rows += sizes[j], parts += parts_of(sizes[j]);
        }
        first_start = block_exclusive_sum(rows, total);
        first_job = block_exclusive_sum(parts, jobs);
    }

    // For all of a block's threads.
    DEVICE Job job(u32 number) const {
        __shared__ Job shared;
        u32 part = number - first_job, start = first_start;
        __syncthreads();
        UNROLL for (u32 j = 0; j < PAGES_PER_THREAD; ++j) {
            u32 parts = parts_of(sizes[j]);
            if (part < parts) shared = {PAGES_PER_THREAD * thread_id() + j, start, sizes[j], part, parts};
            part -= parts, start += sizes[j];
        }
        __syncthreads();
        return shared;
    }
};

// Adds this block's part of a page to the page's bitmap. The block that adds the last part gets all of it,
// and true.
DEVICE bool merge_part(const PageSpace& s, Paging paging, const Schedule::Job& job) {
    u32 *words = pool_as<PageStorage>().words, *merged = s.uniques + job.start;
    block_for(paging.words(), [&](u32 i) {
        if (words[i]) atomicOr(&merged[i], words[i]);
    });
    __threadfence();
    __syncthreads();
    if (!__syncthreads_or(thread_id() == 0 && atomicAdd(&s.parts_done[job.page], 1u) + 1 == job.parts))
        return false;
    __threadfence();
    _Pragma("unroll 8") for (u32 i = thread_id(); i < paging.words(); i += THREADS) words[i] =
        __ldcg(&merged[i]);
    __syncthreads();
    return true;
}

DEVICE void list_pages(const GroupParams& p, Paging paging, Grid& grid) {
    __shared__ u32 next_job;
    const PageSpace& s = p.scratch.pages;
    Schedule schedule(p, paging);
    ROLLED for (u32 number = block_id(); number < schedule.jobs; number += grid_blocks()) {
        Schedule::Job job = schedule.job(number);
        if (job.part == 1) block_for(paging.words(), [&](u32 i) { s.uniques[job.start + i] = 0; });
    }
    grid.sync();
    ROLLED for (u32 number = block_id(); number < schedule.jobs; number = next_job) {
        Schedule::Job job = schedule.job(number);
        u32 later = thread_id() == 0 ? grid_blocks() + atomicAdd(&grid.control().next_bucket, u64(1)) : 0;
        // A page has no more parts than tiles, since a part has at least as many rows as a tile.
        mark_page(s, p.matrix.rows, paging, job.page, u64(s.tiles) * job.part / job.parts,
                  u64(s.tiles) * (job.part + 1) / job.parts);
        if (job.parts == 1 || merge_part(s, paging, job)) {
            bool is_sparse = job.rows <= SPARE_BYTES / 4 && paging.words() >= 4 * THREADS;
            u32* target = s.uniques + job.start;
            u32 distinct =
                is_sparse ? list_sparse_page(paging, job.page, target) : list_page(paging, job.page, target);
            if (thread_id() == 0) s.distinct[job.page] = distinct;
        }
        record([&] { next_job = later; });
    }
}

struct ResultStorage {
    u32 bases[MAX_PAGES + 1];  // the rank of each page's first unique
    u32 starts[MAX_PAGES];
};

// Calls `use(batch, keys)` for the first `total` ranks. Each warp takes a stretch of them.
template <int N, class Use>
DEVICE void each_batch_of_keys(const PageSpace& s, Paging paging, u32 total, Use use) {
    const ResultStorage& own = pool_as<ResultStorage>();
    u32 span = divide_up(total, grid_threads() * N) * 32 * N, page = 0;
    u32 begin = (warp_id() * grid_blocks() + block_id()) * span, end = minimum(begin + span, total);
    ROLLED for (u32 step = MAX_PAGES / 2; step; step /= 2) {
        if (page + step < paging.pages && own.bases[page + step] <= begin) page += step;
    }
    ROLLED for (u32 first = begin + lane_id(); first < end; first += 32 * N) {
        Batch<N> ranks{first, 32, end};
        u32 bins[N];
        UNROLL for (int j = 0; j < N; ++j) {
            u32 rank = ranks.clamped(j);
            ROLLED while (own.bases[page + 1] <= rank)++ page;
            bins[j] = __ldcs(&s.uniques[own.starts[page] + rank - own.bases[page]]);
        }
        use(ranks, bins);
    }
}

KERNEL(THREADS, 1) pages(const __grid_constant__ GroupParams p) {
    if (!begin_step(p, Step::PAGES)) return;
    Grid grid(p.barrier, true, found.seen);
    const Matrix& m = p.matrix;
    const PageSpace& s = p.scratch.pages;
    Paging paging(s);
    grid_for(paging.pages, [&](u32 page) { s.sizes[page] = s.parts_done[page] = s.distinct[page] = 0; });
    if (grid_thread() == 0) grid.control().next_bucket = 0;
    grid.sync();
    partition_tiles(p, paging);
    grid.sync();
    list_pages(p, paging, grid);
    grid.sync();

    ResultStorage& own = pool_as<ResultStorage>();
    block_for(paging.pages,
              [&](u32 page) { own.bases[page] = s.distinct[page], own.starts[page] = s.sizes[page]; });
    __syncthreads();
    auto scan = [&](u32* array) {
        return block_scan<u32>(
            paging.pages, [&](u32 i) { return array[i]; }, [&](u32 i, u32 sum) { array[i] = sum; });
    };
    scan(own.starts);
    u32 distinct = scan(own.bases);
    record([&] {
        own.bases[paging.pages] = found.distinct = distinct;
        found.strategy = Strategy::BITMAP;
        found.list = {s.list};
    });

    // NaNs that were set apart, and outputs that are too short, are left to `results`.
    bool marked = uses_marks(p.request);
    if (!marked) report_total(p, distinct);
    bool delivers = !marked && outputs_fit(p.out);
    u32 count = delivers ? minimum<u64>(distinct, p.out.capacity) : distinct;
    each_batch_of_keys<8>(s, paging, count, [&](const Batch<8>& ranks, const u32(&bins)[8]) {
        ROLLED for (u32 column = 0; column < (delivers ? columns_of(m) : 1); ++column) {
            Unpacker word_in(m, column);
            UNROLL for (int j = 0; j < 8; ++j) {
                if (!ranks.has(j)) break;
                if (delivers)
                    p.out.values[ranks.at(j) * columns_of(m) + column] = word_in(bins[j]);
                else
                    s.list[ranks.at(j)] = bins[j];
            }
        }
    });
    if (delivers) pad(m, p.out, distinct);
    end_step(p, delivers ? Step::DONE : Step::RESULTS);
}
