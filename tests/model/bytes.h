// Memory under test beside the plain bytes that it must equal.
#pragma once

#include <vector>

#include "model/property.h"
#include "support/device.h"

namespace model {

using Bytes = std::vector<uint8_t>;

struct Part {
  size_t offset, size;

  size_t end() const { return offset + size; }
  bool overlaps(Part other) const { return offset < other.end() && other.offset < end(); }
};

// Often short, and often at one of the ends.
Part any_part(Dice& dice, size_t size);

// Differs from call to call, so that stale bytes never pass.
Bytes noise(size_t size);

void stir(Bytes& bytes);  // as Device::stir
void expect_equal(const uint8_t* found, const uint8_t* expected, size_t size);
Bytes contents(const support::Device& device, cl_mem buffer);  // through a mapping

// In a context of its own.
support::Device open_on_last_device();

// Keeps the queue busy for a moment, so that whatever fails to wait for it is noticed.
class Staller {
 public:
  explicit Staller(const support::Device& device);
  cl_event stall(cl_command_queue queue) const;

 private:
  cl_kernel kernel_;
};

struct HostBytes {
  enum class Way : uint8_t { read, write, system_call_out, system_call_in, read_in_child };

  // Writes noise to it.
  void adopt(void* memory, size_t size);

  static Way any_way(Dice& dice);
  static bool writes(Way way) { return way == Way::write || way == Way::system_call_in; }
  void touch(Way way, Part part);
  void check() const { expect_equal(data, plain.data(), plain.size()); }

  uint8_t* data = nullptr;
  Bytes plain;
};

bool is_oclgrind(const support::Device& device);

}  // namespace model
