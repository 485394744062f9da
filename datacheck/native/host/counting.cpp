// The extension datacheck._counting, which backends/counting.py drives. _counting.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "../bins.h"
#include "isa.h"
#include "merge.h"

namespace nb = nanobind;
using namespace datacheck;

namespace {

template <class T> using Array = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Count = std::int64_t;

template <class T>
using Wide = std::conditional_t<std::is_floating_point_v<T>, double,
                                std::conditional_t<std::is_signed_v<T>, i64, u64>>;

// Neighbouring values go to different copies of a counter, so that a frequent one does not wait for itself.
template <u64 copies, class T>
u64 count_into(const T* values, u64 count, const Bins bins, Count* counts, T* outside) {
  static const Isa isa = best_isa();
  constexpr u64 block = 512;
  std::vector<u32> table((bins.size + 1) * copies);
  u32* counters = table.data();
  u64 missed = 0;
  for (u64 start = 0; start < count; start += block) {
    const u64 size = lesser(block, count - start);
    const T* part = values + start;
    u32 places[block];
    const bool any_outside = vectorized(isa, [=, &places] {
      u32 highest = 0;
      for (u64 at = 0; at < size; ++at)
        highest = std::max(highest, places[at] = u32(bins.of(Wide<T>(part[at]))));
      return highest == bins.size;
    });
    std::fill(places + size, places + block, bins.size);
    for (u64 at = 0; at < block; at += copies)
      for (u64 copy = 0; copy < copies; ++copy) ++counters[places[at + copy] * copies + copy];
    for (u64 at = 0; any_outside && at < size; ++at) {
      outside[missed] = part[at];
      missed += places[at] == bins.size;
    }
  }
  for (u64 counter = 0; counter < bins.size * copies; ++counter)
    counts[counter / copies] += counters[counter];
  return missed;
}

template <class T>
u64 count_bins(Array<const T> values, i64 exponent, u64 first, Array<Count> counts, Array<T> outside) {
  const bool scales = std::is_floating_point_v<T> ? std::llabs(exponent) <= 1022 : u64(exponent) < 64;
  if (!scales || counts.size() >> 30 || outside.size() < values.size())
    throw std::invalid_argument("these are no bins");
  nb::gil_scoped_release no_gil;
  const Bins bins{exponent, first, counts.size()};
  const auto count = bins.size <= 2048 ? count_into<4, T> : count_into<1, T>;
  constexpr u64 most = 1u << 31;  // for counters of 32 bits
  u64 missed = 0;
  for (u64 start = 0; start < values.size(); start += most)
    missed += count(values.data() + start, lesser<u64>(most, values.size() - start), bins, counts.data(),
                    outside.data() + missed);
  return missed;
}

// A radix sort, with `spare` as its second buffer. Returns the buffer that the keys end up in.
template <class Bits> Bits* sort_keys(Bits* keys, Bits* spare, u64 count, Bits low, Bits span) {
  const u32 bits = 64 - __builtin_clzll(span | 1), widest = count < 4096 ? 7 : 11;
  const u32 passes = (bits + widest - 1) / widest, width = (bits + passes - 1) / passes;
  std::vector<Bits> starts;
  for (u32 shift = 0; shift < bits; shift += width, std::swap(keys, spare)) {
    const auto digit = [=, mask = Bits(low_bits(width))](Bits key) { return Bits(key - low) >> shift & mask; };
    starts.assign(1 << width, 0);
    for (u64 at = 0; at < count; ++at) ++starts[digit(keys[at])];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), Bits(0));
    for (u64 at = 0; at < count; ++at) spare[starts[digit(keys[at])]++] = keys[at];
  }
  return keys;
}

template <class Bits> u64 count_repeats(Array<Bits> values, Bits low, Bits span, Array<Bits> counts) {
  const u64 count = values.size();
  if (!count || counts.size() < count || count > Bits(-1) / 2) throw std::invalid_argument("each key needs one count");
  nb::gil_scoped_release no_gil;
  Bits *keys = values.data(), *ends = counts.data();
  const Bits* sorted = sort_keys(keys, ends, count, low, span);
  u64 size = 0;
  Bits key = sorted[0];
  for (u64 at = 1; at <= count; ++at) {
    const Bits next = at < count ? sorted[at] : ~key;
    keys[size] = key;
    ends[size] = at;
    size += next != key;
    key = next;
  }
  std::adjacent_difference(ends, ends + size, ends);
  return size;
}

template <class Key, class Tally>
u64 merge_counts(Array<const Key> our_keys, Array<const Tally> our_counts, Array<const Key> their_keys,
                 Array<const Tally> their_counts, Array<Key> keys, Array<Tally> counts) {
  const u64 ours = our_keys.size(), theirs = their_keys.size();
  if (our_counts.size() != ours || their_counts.size() != theirs ||
      lesser(keys.size(), counts.size()) < ours + theirs)
    throw std::invalid_argument("each key needs one count");
  nb::gil_scoped_release no_gil;
  return Merge<Key, Tally>{our_keys.data(), their_keys.data(), our_counts.data(), their_counts.data()}.run(
      ours, theirs, keys.data(), counts.data());
}

// Never converted: what is written to a converted copy would be lost.
constexpr auto exact = nb::arg().noconvert();

template <class... T> void define_count_bins(nb::module_& module) {
  (module.def("count_bins", count_bins<T>, exact, exact, exact, exact, exact), ...);
}

template <class Tally, class... Key> void define_merge_counts(nb::module_& module) {
  (module.def("merge_counts", merge_counts<Key, Tally>, exact, exact, exact, exact, exact, exact), ...);
}

}  // namespace

NB_MODULE(_counting, module) {
  using namespace std;
  define_count_bins<int64_t, float, int32_t, double, uint64_t, uint32_t, int16_t, uint16_t, int8_t, uint8_t>(
      module);
  module.def("count_repeats", count_repeats<uint32_t>, exact, exact, exact, exact);
  module.def("count_repeats", count_repeats<uint64_t>, exact, exact, exact, exact);
  define_merge_counts<int32_t, int32_t, int64_t, uint64_t>(module);
  define_merge_counts<int64_t, int32_t, int64_t, uint64_t>(module);
}
