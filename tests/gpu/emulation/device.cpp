// An emulated device: a process of its own under the sanitizers, which obeys commands on its standard input.
#include <sanitizer/asan_interface.h>

#include <map>
#include <string>
#include <utility>

#include "cuda.h"

using Word = unsigned long long;

template <class... Parameters, size_t... places>
void call(void (*kernel)(Parameters...), const Word* words, std::index_sequence<places...>) {
  static_assert(((sizeof(Parameters) == sizeof(Word)) && ...), "CuPy passes a Python int as 64 bits");
  kernel((Parameters)words[places]...);
}

struct Kernel {
  std::function<void(const Word*)> run;
  size_t parameters;

  template <class... Parameters> Kernel(void (*kernel)(Parameters...))
      : run([=](const Word* words) { call(kernel, words, std::index_sequence_for<Parameters...>()); }),
        parameters(sizeof...(Parameters)) {}
};

// Written by the build: includes the sources, and defines `Kernel kernels[]`.
#include "kernels.inc"

static void launch(const Kernel& kernel, Index grid, unsigned threads, const Word* arguments) {
  emulation::kernel = [&] { kernel.run(arguments); };
  races::on_launch();
  gridDim = grid;
  blockDim = {threads, 1};
  for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y)
    for (blockIdx.x = grid.x; blockIdx.x--;)  // CUDA promises no order among blocks.
      emulation::run_block();
}

static void reply(const void* bytes, size_t size) {
  fwrite(bytes, 1, size, stdout);
  fflush(stdout);
}

// The arguments, if any, are the file and line of a barrier to leave out.
int main(int count, char** arguments) {
  if (count == 3) races::leave_out(arguments[1], atoi(arguments[2]));
  enum { allocate, release, write, read, fill, poison, unpoison, run, wait };
  emulation::hide_from_the_race_detector(gridDim, blockDim, blockIdx, threadIdx, kernels, emulation::kernel,
                                         emulation::scheduler, emulation::fibers);
  Word words[24];
  while (fread(words, sizeof words, 1, stdin)) {
    void* at = reinterpret_cast<void*>(words[1]);
    const Word size = words[2];
    switch (words[0]) {
      case allocate:
        if (posix_memalign(&at, 256, size)) emulation::fail("The emulator is out of memory.");
        memset(at, 0xA5, size);
        races::on_allocation(at, size);
        reply(&at, sizeof at);
        break;
      case release:
        races::on_allocation(at, 0);
        free(at);
        break;
      case write:
        if (fread(at, 1, size, stdin) != size) return 1;
        break;
      case read: reply(at, size); break;
      case fill: memset(at, words[3], size); break;
      case poison: ASAN_POISON_MEMORY_REGION(at, size); break;
      case unpoison: ASAN_UNPOISON_MEMORY_REGION(at, size); break;
      case run:
        if (words[5] != kernels[words[1]].parameters) emulation::fail("Wrong number of kernel arguments.");
        launch(kernels[words[1]], {unsigned(words[2]), unsigned(words[3])}, words[4], words + 6);
        break;
      case wait: reply(words, sizeof(Word)); break;
    }
  }
}
