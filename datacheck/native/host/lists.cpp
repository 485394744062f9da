// The functions of datacheck._counting that columns/list_loops.py drives. _counting.pyi describes them.
#include "lists.h"

#include <cstdint>
#include <functional>
#include <stdexcept>

#include "arrays.h"

using namespace datacheck;

namespace {

void require(bool holds, const char* fault) {
  if (!holds) throw std::invalid_argument(fault);
}

template <class T, class Offset>
Lists<T, Offset> lists_of(Array<const Offset>& offsets, Array<const T>& values) {
  require(divides(offsets, values.size()), "the lists are not inside their values");
  return {offsets.data(), offsets.size() - 1, values.data()};
}

template <class T, class Offset>
void count_comparing(Array<const Offset> offsets, Array<const T> values, int order, Array<const T> sought,
                     Array<std::int64_t> counts) {
  nb::gil_scoped_release no_gil;
  const auto lists = lists_of(offsets, values);
  require(counts.size() == lists.count && (sought.size() == 1 || sought.size() == lists.count),
          "each list needs one value and one count");
  const auto count = [&](auto test) {
    count_passing(best_isa(), lists, sought.data(), sought.size() != 1, test, counts.data());
  };
  order < 0 ? count(std::less<T>()) : order > 0 ? count(std::greater<T>()) : count(std::equal_to<T>());
}

template <class Offset>
void squares(Array<const Offset> offsets, Array<const float> values, Array<double> sums) {
  nb::gil_scoped_release no_gil;
  const auto lists = lists_of(offsets, values);
  require(sums.size() == lists.count, "each list needs one sum");
  sum_squares(best_isa(), lists, sums.data());
}

template <class T, class Offset>
void take(Array<const T> values, Array<const Offset> places, Array<T> taken) {
  nb::gil_scoped_release no_gil;
  std::make_unsigned_t<Offset> highest = 0;
  for (u64 at = 0; at < places.size(); ++at) highest = greater<decltype(highest)>(highest, places.data()[at]);
  require(Offset(highest) >= 0 && highest < values.size() && taken.size() == places.size(),
          "the places are not inside the values");
  gather(values.data(), places.data(), places.size(), taken.data());
}

template <class T, class Offset>
void repeats(Array<const Offset> offsets, Array<const T> values, Array<bool> flags) {
  nb::gil_scoped_release no_gil;
  require(flags.size() == values.size(), "each value needs one flag");
  flag_repeats(lists_of(offsets, values), flags.data());
}

template <class T, class Offset>
void shared(Array<const Offset> offsets, Array<const T> values, Array<const Offset> their_offsets,
            Array<const T> their_values, Array<bool> flags) {
  nb::gil_scoped_release no_gil;
  require(flags.size() == values.size() && offsets.size() == their_offsets.size(),
          "each value needs one flag, and each list a partner");
  flag_shared(lists_of(offsets, values), lists_of(their_offsets, their_values), flags.data());
}

// There are too many members to check all their offsets in each call, so only those at `places` are.
template <class Offset>
void texts(Array<const Offset> offsets, Array<const u8> bytes, Array<const std::int64_t> member_offsets,
           Array<const u8> member_bytes, Array<const std::int64_t> places, Array<bool> flags) {
  nb::gil_scoped_release no_gil;
  const auto own = lists_of(offsets, bytes);
  const Lists<u8, std::int64_t> members{member_offsets.data(), member_offsets.size() - 1,
                                        member_bytes.data()};
  require(member_offsets.size() && places.size() == own.count && flags.size() == own.count,
          "each text needs one place and one flag");
  for (u64 at = 0; at < own.count; ++at) {
    const u64 place = places.data()[at];
    require(place < members.count && members.start(place) <= members.end(place) &&
                members.end(place) <= member_bytes.size(),
            "a place is not that of a member");
  }
  match_texts(own, members, places.data(), flags.data());
}

template <class Offset, class... T> void define_for(nb::module_& module) {
  module.def("match_texts", texts<Offset>, exact, exact, exact, exact, exact, exact);
  module.def("sum_squares", squares<Offset>, exact, exact, exact);
  (module.def("count_comparing", count_comparing<T, Offset>, exact, exact, exact, exact, exact), ...);
  (module.def("gather", take<T, Offset>, exact, exact, exact), ...);
  (module.def("flag_repeats", repeats<T, Offset>, exact, exact, exact), ...);
  (module.def("flag_shared", shared<T, Offset>, exact, exact, exact, exact, exact), ...);
}

}  // namespace

void define_list_loops(nb::module_& module) {
  define_for<std::int32_t, std::int64_t, std::int32_t>(module);
  define_for<std::int64_t, std::int64_t, std::int32_t>(module);
}
