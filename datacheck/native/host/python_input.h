// The screen's way to files and codecs, which Python owns.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include "pages.h"

namespace datacheck {

namespace nb = nanobind;

// It is made and destroyed with the GIL, and used without.
class PythonInput final : public Input {
 public:
  // `descriptor` is that of a local file, or else -1.
  PythonInput(int descriptor, nb::callable read_into, nb::callable expand)
      : descriptor_(descriptor), read_into_(read_into), expand_(expand) {}

  // Waiting for the GIL would stall this thread whenever another judges rows, so a local file is read here.
  // After a short read Python takes over, and raises the proper error if there is one.
  u64 read(u64 offset, u8* into, u64 size) override {
    if (descriptor_ >= 0 && u64(pread(descriptor_, into, size, off_t(offset))) == size) return size;
    nb::gil_scoped_acquire gil;
    return lesser(size, nb::cast<u64>(read_into_(offset, view_of(into, size, PyBUF_WRITE))));
  }

  const u8* expand(Codec codec, Span stored, u32 size) override {
    nb::gil_scoped_acquire gil;
    expanded_ = nb::none();  // so that its memory, still in the cache, is used again
    expanded_ = expand_(u32(codec), view_of(stored.at, stored.size(), PyBUF_READ), size);
    if (!PyMemoryView_Check(expanded_.ptr())) return nullptr;
    Py_buffer view;
    if (PyObject_GetBuffer(expanded_.ptr(), &view, PyBUF_SIMPLE) != 0) throw nb::python_error();
    const u8* bytes = u64(view.len) == size ? static_cast<const u8*>(view.buf) : nullptr;
    PyBuffer_Release(&view);  // `expanded_` keeps the bytes alive
    return bytes;
  }

 private:
  static nb::object view_of(const u8* bytes, u64 size, int access) {
    PyObject* view =
        PyMemoryView_FromMemory(const_cast<char*>(reinterpret_cast<const char*>(bytes)), size, access);
    if (!view) throw nb::python_error();
    return nb::steal(view);
  }

  int descriptor_;
  nb::callable read_into_, expand_;
  nb::object expanded_;
};

}  // namespace datacheck
