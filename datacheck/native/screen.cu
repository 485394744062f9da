// The page screen on the GPU. Each kernel is launched once for all the chunks of a row group, in this order:
//   find_pages      follows each chunk's headers
//   inspect_pages   checksums, expands and checks each page by itself
//   total_pages     gives each chunk its verdict, and each page its place among the rows
//   lay_out_pages   turns levels into offsets, for the kernels of locate.cu to run the rules on whole rows
#include "pages.cuh"
#include "warp.cuh"

namespace datacheck {

constexpr u32 block_warps = 4;  // also in gpu/screen/run.py

// Nothing is read of a page that this has not found to lie inside its chunk, nor written outside the chunk's
// room.
__device__ inline Verdict follow_headers(u8* base, Chunk& chunk) {
  const u64 end = chunk.stored_at + chunk.stored_bytes;
  u64 pages = 0, expanded = 0;
  for (u64 at = chunk.stored_at, entries = 0; entries < chunk.entries; ++pages) {
    Page page{};
    const PageHeader& header = page.header;
    if (Verdict found = parse_page_header(Span{base + at, base + end}, page.header); found != Verdict::clear)
      return found;
    page.body_at = at + header.header_bytes;
    if (header.stored_bytes > end - page.body_at) return Verdict::malformed;
    at = page.body_at + header.stored_bytes;

    if (header.type != PageType::dictionary) entries += header.entries;
    else if (pages) return Verdict::malformed;
    if (entries > chunk.entries) return Verdict::malformed;

    page.rest_at = page.body_at + header.raw_bytes();
    page.rest_bytes = header.expanded_bytes - header.raw_bytes();
    if (chunk.codec != Chunk::Codec::none && header.is_compressed && page.rest_at < at) {
      page.packed_at = page.rest_at;
      page.packed_bytes = at - page.rest_at;
      // At best, three bytes of snappy stand for 64.
      if (chunk.codec == Chunk::Codec::snappy && page.rest_bytes / 22 > page.packed_bytes)
        return Verdict::malformed;
      page.rest_at = chunk.expanded_at + expanded;
      expanded += page.rest_bytes;
    } else if (header.stored_bytes != header.expanded_bytes) {
      return Verdict::malformed;
    }
    if (pages < chunk.page_room) chunk.page(base, pages) = page;
  }
  if (pages > chunk.page_room || expanded > chunk.expanded_room) {
    chunk.pages_wanted = pages;
    chunk.bytes_wanted = expanded;
    return Verdict::too_large;
  }
  chunk.page_count = pages;
  return Verdict::clear;
}

template <class T> struct Stored {
  using type = T;
};
template <> struct Stored<float> {
  using type = Float32;
};

__device__ inline Verdict inspect_plain(u8* base, const Chunk& chunk, Span values, u32 count) {
  if (values.size() / chunk.value_size() < count) return Verdict::malformed;
  ValueTest test = chunk.test;
  test.allow = reinterpret_cast<const u64*>(base + chunk.allowed_at) + chunk.first_allowed;
  const bool refused = with_type(Kind(chunk.kind), [&](auto zero) {
    using T = typename Stored<decltype(zero)>::type;
    bool any = false;
    for (u64 i = lane(); i < count; i += warp_size)
      any |= !test.accepts(comparable(load<T>(values.at + i * sizeof(T))));
    return any;
  });
  return __any_sync(all_lanes, refused) ? Verdict::value : Verdict::clear;
}

// `scratch` is the warp's share of shared memory.
__device__ inline Verdict inspect(u8* base, const Chunk& chunk, const Page& page, u32* scratch, u32& rows,
                                  u32& items) {
  const PageHeader& header = page.header;
  const u8* body = base + page.body_at;
  if (header.has_crc && warp_crc32(Span{body, body + header.stored_bytes}, scratch) != header.crc)
    return Verdict::checksum;
  if (page.packed_bytes && chunk.codec == Chunk::Codec::snappy) {
    const Span packed{base + page.packed_at, base + page.packed_at + page.packed_bytes};
    if (!warp_expand_snappy(packed, base + page.rest_at, page.rest_bytes, reinterpret_cast<u8*>(scratch)))
      return Verdict::malformed;
  }
  // The dictionary is checked once, in place of every row that uses it.
  if (header.type == PageType::dictionary)
    return inspect_plain(base, chunk, rest_of(base, page), header.entries);

  Sections sections;
  Census census;
  u32 repetitions[4] = {chunk.is_list ? 0 : header.entries, 0, 0, 0};
  if (Verdict found = split_page(header, chunk.nesting(), body, rest_of(base, page), sections);
      found != Verdict::clear)
    return found;
  if (!take_census(sections.definitions, chunk.nesting(), header.entries, census) ||
      !count_levels(sections.repetitions, repetitions))
    return Verdict::malformed;
  rows = repetitions[0];
  items = chunk.is_list ? census.values + census.null_elements : header.entries;
  if (header.type == PageType::data_v2 &&
      (header.nulls != header.entries - census.values || (chunk.is_list && header.rows != rows)))
    return Verdict::malformed;
  if ((census.null_rows && !chunk.accepts_null_rows) ||
      (census.null_elements && !chunk.accepts_null_elements))
    return Verdict::null;

  if (!header.has_indices() && header.encoding != Encoding::plain) return Verdict::encoding;
  if (!header.has_indices()) return inspect_plain(base, chunk, sections.values, census.values);
  const Page* dictionary = chunk.dictionary(base);
  Runs indices;
  const bool known = dictionary && open_indices(sections.values, census.values, indices) &&
                     warp_all_below(indices, dictionary->header.entries);
  return known ? Verdict::clear : Verdict::malformed;
}

__device__ inline Verdict total(u8* base, Chunk& chunk) {
  u64 rows = 0;
  for (u64 index = 0; index < chunk.page_count; ++index) {
    Page& page = chunk.page(base, index);
    if (page.verdict != Verdict::clear) return page.verdict;
    page.rows_before = rows;
    page.items_before = chunk.items;
    rows += page.rows;
    chunk.items += page.items;
  }
  if (rows != chunk.rows) return Verdict::malformed;
  if (chunk.levels_at) {
    // Until now these levels were empty, so the rules on rows skip every chunk that is not clear.
    Level* levels = reinterpret_cast<Level*>(base + chunk.levels_at);
    levels[0].count = rows;
    levels[chunk.is_list].count = chunk.items;
    if (chunk.is_list) static_cast<i32*>(const_cast<void*>(levels[0].data))[rows] = chunk.items;
  }
  return Verdict::clear;
}

template <class T> __device__ void set(const void* array, u32 index, T value) {
  if (array) static_cast<T*>(const_cast<void*>(array))[index] = value;
}

// False if the page's levels continue a row that cannot go on: none at all, a null one or an empty one.
// The chunk is clear so far, so its counts add up and its runs and indices are sound.
__device__ inline bool lay_out(u8* base, const Chunk& chunk, u64 index) {
  Page& page = chunk.page(base, index);
  const PageHeader header = page.header;
  const Nesting nesting = chunk.nesting();
  const Level* levels = reinterpret_cast<const Level*>(base + chunk.levels_at);
  const Level lists = chunk.levels_at && nesting.is_list ? levels[0] : Level{};
  const Level leaves = chunk.levels_at ? levels[nesting.is_list] : Level{};
  const u32 value_size = chunk.value_size();

  Sections sections;
  split_page(header, nesting, base + page.body_at, rest_of(base, page), sections);
  RunDealer repetitions{sections.repetitions}, definitions{sections.definitions}, indices{};
  const u8* values = sections.values.at;
  if (header.has_indices()) {
    open_indices(sections.values, header.entries, indices.runs);
    values = base + chunk.dictionary(base)->rest_at;
  }

  u32 row = page.rows_before, item = page.items_before, value = 0;
  bool torn = false, continues = false, after_hollow = false;
  for (u32 first = 0; first < header.entries; first += warp_size) {
    const u32 count = lesser(warp_size, header.entries - first), active = low_bits(count);
    const u32 definition = definitions.deal(count, lane());
    const u32 starts = active & __ballot_sync(all_lanes, !repetitions.deal(count, lane()));
    const u32 items = active & __ballot_sync(all_lanes, definition >= nesting.element_level());
    const u32 present = active & __ballot_sync(all_lanes, definition == nesting.value_level());
    const u32 hollow = active & ~items;
    torn |= (hollow | hollow << 1 | after_hollow) & active & ~starts;
    continues |= !first && !(starts & 1);
    after_hollow = hollow >> (count - 1);

    if (starts >> lane() & 1) {
      set<i32>(lists.data, row + rank_in(starts), item + rank_in(items));
      set<u8>(lists.valid, row + rank_in(starts), definition >= nesting.optional_rows);
    }
    u64 source = value + rank_in(present);
    if (leaves.data && header.has_indices()) source = indices.deal(count_ones(present), rank_in(present));
    if (items >> lane() & 1) {
      const bool is_value = present >> lane() & 1, is_read = is_value && leaves.data;
      set<u8>(leaves.valid, item + rank_in(items), is_value);
      if (value_size == 4)
        set(leaves.data, item + rank_in(items), is_read ? load<u32>(values + 4 * source) : 0);
      else set(leaves.data, item + rank_in(items), is_read ? load<u64>(values + 8 * source) : 0);
    }
    row += count_ones(starts);
    item += count_ones(items);
    value += count_ones(present);
  }

  if (continues && (!page.rows_before || header.type == PageType::data_v2)) return false;
  if (continues && !chunk.page(base, index - 1).header.entries) return false;
  // Of the two pages at a seam, whichever comes second sees what the other said.
  enum : u32 { ends_hollow = 1, goes_on = 2 };
  if (!lane() && after_hollow) torn |= atomicOr(&page.seam, u32(ends_hollow)) & goes_on;
  if (!lane() && continues) torn |= atomicOr(&chunk.page(base, index - 1).seam, u32(goes_on)) & ends_hollow;
  return !torn;
}

// A row of the grid takes a chunk, and each of its warps a page.
template <class Visit> __device__ __forceinline__ void each_page(Chunk* chunks, i64 count, Visit visit) {
  for (i64 chunk = blockIdx.y; chunk < count; chunk += gridDim.y) {
    if (Verdict(chunks[chunk].verdict) != Verdict::clear) continue;
    const u64 first = blockIdx.x * block_warps + threadIdx.x / warp_size;
    for (u64 page = first; page < chunks[chunk].page_count; page += gridDim.x * block_warps)
      visit(chunks[chunk], page);
  }
}

}  // namespace datacheck

extern "C" __global__ void find_pages(datacheck::u8* base, datacheck::Chunk* chunks, datacheck::i64 count) {
  using namespace datacheck;
  const i64 index = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index < count) chunks[index].verdict = u64(follow_headers(base, chunks[index]));
}

extern "C" __global__ void inspect_pages(datacheck::u8* base, datacheck::Chunk* chunks,
                                         datacheck::i64 count) {
  using namespace datacheck;
  __shared__ u32 scratch[block_warps][snappy_stage_bytes / sizeof(u32)];
  each_page(chunks, count, [&](const Chunk& chunk, u64 index) {
    Page& page = chunk.page(base, index);
    u32 rows = 0, items = 0;
    const Verdict verdict = inspect(base, chunk, page, scratch[threadIdx.x / warp_size], rows, items);
    if (!lane()) page.verdict = verdict, page.rows = rows, page.items = items;
  });
}

extern "C" __global__ void total_pages(datacheck::u8* base, datacheck::Chunk* chunks, datacheck::i64 count) {
  using namespace datacheck;
  const i64 index = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index < count && !chunks[index].verdict) chunks[index].verdict = u64(total(base, chunks[index]));
}

extern "C" __global__ void lay_out_pages(datacheck::u8* base, datacheck::Chunk* chunks,
                                         datacheck::i64 count) {
  using namespace datacheck;
  each_page(chunks, count, [&](Chunk& chunk, u64 index) {
    const bool needed =
        (chunk.is_list || chunk.levels_at) && chunk.page(base, index).header.type != PageType::dictionary;
    if (needed && !lay_out(base, chunk, index)) atomicOr(&chunk.torn_rows, 1ull);
  });
}
