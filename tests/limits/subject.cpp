#include "limits/subject.h"

#include <gpuvm.h>

#include <cstdlib>

namespace support {

static const Suite suite(mode::linked | mode::preloaded);

const Device& device() {
  static const Device only = [] {
    Device opened = Device::open();
    if (!is_preloaded()) REQUIRE_CL(gpuvm_init(1, reinterpret_cast<void**>(&opened.queue), GPUVM_OPENCL));
    return opened;
  }();
  return only;
}

Subject::Subject(size_t bytes)
    : words((device(), fill(heap_words(bytes), 1))), buffer_(device().buffer(bytes)) {
  if (!is_preloaded()) REQUIRE_CL(gpuvm_link(words.data(), bytes, 0, buffer_, GPUVM_ON_HOST));
}

Subject::~Subject() {
  if (!is_preloaded()) REQUIRE_CL(gpuvm_unlink(words.data(), 0));
  REQUIRE_CL(clReleaseMemObject(buffer_));
  free(words.data());
}

void Subject::stir() {
  ++stirs_;
  if (is_preloaded()) {
    device().upload(buffer_, words);
    device().stir(buffer_);
    return device().download(words, buffer_);
  }
  REQUIRE_CL(gpuvm_kernel_begin(words.data(), 0, GPUVM_READ_WRITE));
  device().stir(buffer_);
  REQUIRE_CL(gpuvm_kernel_end(words.data(), 0));
}

}  // namespace support
