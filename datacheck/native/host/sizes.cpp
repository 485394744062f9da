// The extension datacheck._sizes, which _sizes.pyi describes.
// parquet/pages.py, parquet/row_sizes.py and gpu/screen/zstd.py drive it.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <unistd.h>

#include <stdexcept>

#include "../page_header.h"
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

u64 end_of_modest_pages(int descriptor, u64 start, u64 end, u64 most_bytes) {
  nb::gil_scoped_release no_gil;
  u8 bytes[max_header_bytes];
  for (PageHeader page; start < end; start += u64(page.header_bytes) + page.stored_bytes) {
    const ssize_t size = pread(descriptor, bytes, lesser<u64>(sizeof bytes, end - start), off_t(start));
    if (size <= 0 || parse_page_header(Span{bytes, bytes + size}, page) != Verdict::clear) break;
    if (page.expanded_bytes > most_bytes ||
        (page.type == PageType::dictionary && 8ull * page.entries > most_bytes))
      break;
  }
  return start;
}

nb::object page_sizes(Array<const u8> bytes) {
  PageHeader page;
  if (parse_page_header(span_of(bytes), page) != Verdict::clear) return nb::none();
  const u32 raw_bytes = page.is_compressed ? page.raw_bytes() : page.stored_bytes;
  const u32 entries = page.type == PageType::dictionary ? 0 : page.entries;
  return nb::make_tuple(page.header_bytes, page.stored_bytes, page.expanded_bytes, raw_bytes, entries,
                        bool(page.has_crc));
}

}  // namespace

NB_MODULE(_sizes, module) {
  module.def("count_row_starts", row_starts, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().noconvert());
  module.def("end_of_modest_pages", end_of_modest_pages);
  module.def("page_sizes", page_sizes);
  module.def("longest_text", [](Array<const u8> page) { return longest_text(span_of(page)); });
  module.def("longest_prefix", [](Array<const u8> values) { return longest_prefix(span_of(values)); });
}
