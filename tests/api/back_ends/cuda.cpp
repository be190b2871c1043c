// The real driver where there is one, and everywhere the mock.
#include "api/back_end.h"
#include "rig/rig.h"
#include "support/harness/case.h"

namespace api_test {
namespace {

class CudaTestDevice final : public TestDevice {
 public:
  CudaTestDevice(Rig& rig, unsigned number) : rig_(rig), legacy_stream_{nullptr, number} {}

  void* handle() override { return nullptr; }
  void* buffer(size_t bytes) override { return rig_.new_buffer(bytes, legacy_stream_.device); }

  void fill(void* buffer, Extent extent, Word seed) override {
    rig_.launch(legacy_stream_, "fill", extent.count,
                {at(buffer, extent.first), reinterpret_cast<void*>(extent.first)}, seed);
  }
  void stir(void* buffer, Extent extent) override {
    rig_.stir(legacy_stream_, extent.count, at(buffer, extent.first), at(buffer, extent.first));
  }
  void add(void* buffer, void* term, Extent extent) override {
    rig_.launch(legacy_stream_, "add", extent.count, {at(buffer, extent.first), at(term, extent.first)}, 0);
  }
  void peek(void* buffer, size_t first, Words into) override {
    rig_.download(legacy_stream_, into, at(buffer, first));
  }

 private:
  static void* at(void* buffer, size_t index) { return static_cast<Word*>(buffer) + index; }

  Rig& rig_;
  Queue legacy_stream_;
};

TestDevice* open(unsigned number, bool) {
  if (current_mode().is(mode::mock_cuda)) use_mock_cuda();
  static Rig* const rig = cuda_rig().release();
  if (!rig) skip("there is no CUDA device");
  if (number >= rig->main_queues.size()) skip("there are too few CUDA devices");
  return new CudaTestDevice(*rig, number);
}

}  // namespace

const BackEnd cuda_back_end{GPUVM_CUDA, open};

}  // namespace api_test
