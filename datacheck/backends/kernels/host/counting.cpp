// The extension datacheck._counting, which backends/counting.py drives. _counting.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "../bins.h"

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
  std::vector<u32> table((bins.size + 1) * copies);
  u32* counters = table.data();
  u64 missed = 0;
  auto add = [&](T value, u64 copy) {
    const u64 bin = bins.of(Wide<T>(value));
    ++counters[bin * copies + copy];
    outside[missed] = value;
    missed += bin == bins.size;
  };
  u64 at = 0;
  for (; at + copies <= count; at += copies)
    for (u64 copy = 0; copy < copies; ++copy) add(values[at + copy], copy);
  for (; at < count; ++at) add(values[at], 0);
  for (u64 counter = 0; counter < bins.size * copies; ++counter)
    counts[counter / copies] += counters[counter];
  return missed;
}

template <class T>
u64 count_bins(Array<const T> values, i64 exponent, u64 first, Array<Count> counts, Array<T> outside) {
  const bool scales = std::is_floating_point_v<T> ? std::llabs(exponent) <= 1022 : u64(exponent) < 64;
  if (!scales || outside.size() < values.size()) throw std::invalid_argument("these are no bins");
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

template <class T>
u64 merge_counts(Array<const T> our_keys, Array<const Count> our_counts, Array<const T> their_keys,
                 Array<const Count> their_counts, Array<T> keys, Array<Count> counts) {
  const u64 ours = our_keys.size(), theirs = their_keys.size();
  if (our_counts.size() != ours || their_counts.size() != theirs ||
      lesser(keys.size(), counts.size()) < ours + theirs)
    throw std::invalid_argument("each key needs one count");
  nb::gil_scoped_release no_gil;
  const T *left = our_keys.data(), *right = their_keys.data();
  const Count *left_counts = our_counts.data(), *right_counts = their_counts.data();
  T* merged = keys.data();
  Count* sums = counts.data();
  u64 l = 0, r = 0, size = 0;
  // Which side comes next cannot be predicted, so there is no branch on it.
  for (; l < ours && r < theirs; ++size) {
    const T a = left[l], b = right[r];
    const Count takes_left = a <= b, takes_right = b <= a;
    merged[size] = std::min(a, b);
    sums[size] = (left_counts[l] & -takes_left) + (right_counts[r] & -takes_right);
    l += takes_left;
    r += takes_right;
  }
  std::copy(right + r, right + theirs, std::copy(left + l, left + ours, merged + size));
  std::copy(right_counts + r, right_counts + theirs,
            std::copy(left_counts + l, left_counts + ours, sums + size));
  return size + (ours - l) + (theirs - r);
}

// Never converted: what is written to a converted copy would be lost.
constexpr auto exact = nb::arg().noconvert();

template <class... T> void define_count_bins(nb::module_& module) {
  (module.def("count_bins", count_bins<T>, exact, exact, exact, exact, exact), ...);
}

}  // namespace

NB_MODULE(_counting, module) {
  using namespace std;
  define_count_bins<int64_t, float, int32_t, double, uint64_t, uint32_t, int16_t, uint16_t, int8_t, uint8_t>(
      module);
  module.def("merge_counts", merge_counts<int64_t>, exact, exact, exact, exact, exact, exact);
  module.def("merge_counts", merge_counts<uint64_t>, exact, exact, exact, exact, exact, exact);
}
