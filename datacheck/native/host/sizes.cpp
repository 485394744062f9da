// The extension datacheck._sizes, which parquet/row_sizes.py drives. _sizes.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <stdexcept>

#include "sizes.h"

namespace nb = nanobind;
using namespace datacheck;

namespace {

template <class T> using Array = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

Span span_of(const Array<const u8>& bytes) { return Span{bytes.data(), bytes.data() + bytes.size()}; }

bool row_starts(Array<const u8> levels, u32 width, u32 entries, u32 block, Array<u32> starts) {
  if (!width || width > 16 || !block || u64(starts.size()) * block < entries)
    throw std::invalid_argument("each block of levels needs one count");
  nb::gil_scoped_release no_gil;
  return count_row_starts(Runs{span_of(levels), width, entries}, block, starts.data());
}

}  // namespace

NB_MODULE(_sizes, module) {
  module.def("count_row_starts", row_starts, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().noconvert());
  module.def("longest_text", [](Array<const u8> page) { return longest_text(span_of(page)); });
  module.def("longest_prefix", [](Array<const u8> values) { return longest_prefix(span_of(values)); });
}
