// Every snappy decoder must stay inside its buffers, and agree with the plainest on the answer and the bytes.
#include <cstdlib>
#include <vector>

#include "host/unsnappy.h"

using namespace datacheck;

extern "C" int LLVMFuzzerTestOneInput(const u8* data, size_t size) {
  const Span input{data, data + size};
  Span preamble = input;
  u64 promised = 0;
  preamble.varint(promised, 32);
  const u32 expanded = u32(promised % (1 << 18));

  std::vector<u8> expected(expanded);
  const bool well_formed = expand_snappy(input, expected.data(), expanded);
  for (Isa isa : {Isa::portable, best_isa()}) {
    std::vector<u8> actual(expanded);
    if (unsnappy(isa, input, actual.data(), expanded) != well_formed) std::abort();
    if (well_formed && actual != expected) std::abort();
  }
  return 0;
}
