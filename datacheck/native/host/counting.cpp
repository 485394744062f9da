// The extension datacheck._counting, which columns/counting.py drives. _counting.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "counting.h"
#include "merge.h"
#include "totals.h"

namespace nb = nanobind;
using namespace datacheck;

namespace {

template <class T> using Array = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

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

template <class Bits> u64 count_repeats(Array<Bits> values, Bits low, Bits span, Array<Bits> counts) {
  const u64 count = values.size();
  if (!count || counts.size() < count || count > Bits(-1) / 2)
    throw std::invalid_argument("each key needs one count");
  nb::gil_scoped_release no_gil;
  return count_distinct(values.data(), count, low, span, counts.data());
}

template <class T> auto sum_floats(Array<const T> values) {
  ExactTotal total;
  {
    nb::gil_scoped_release no_gil;
    constexpr u64 most = 1u << 31;
    for (u64 start = 0; start < values.size(); start += most) {
      const u32 count = u32(lesser<u64>(most, values.size() - start));
      total.add_all<T>(best_isa(), reinterpret_cast<const u8*>(values.data() + start), count);
    }
  }
  std::vector<std::tuple<i64, u64, i32>> terms;
  for (const Term& term : total.terms()) terms.emplace_back(term.high, term.low, term.exponent);
  return std::make_tuple(total.finite, terms);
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
  module.def("sum_floats", sum_floats<float>, exact);
  module.def("sum_floats", sum_floats<double>, exact);
  define_merge_counts<int32_t, int32_t, int64_t, uint64_t>(module);
  define_merge_counts<int64_t, int32_t, int64_t, uint64_t>(module);
}
