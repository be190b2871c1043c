// One random transfer, of any shape, between a host array and a buffer or image of the same size.
#pragma once

#include "model/schedule.h"

namespace model {

// A memory object beside the plain bytes that it must equal. An image's rows lie end to end in those.
struct DeviceBytes {
  static constexpr size_t image_row_bytes = support::KiB;

  static DeviceBytes create(const support::Device& device, bool is_image, cl_mem_flags flags, void* source,
                            Bytes plain);
  void check(const support::Device& device) const;

  cl_mem memory = nullptr;
  bool is_image = false;
  Bytes plain;
};

class Transfer {
 public:
  enum class Shape : uint8_t { linear, rect, image };

  // Takes at most nine numbers.
  Transfer(Dice& dice, bool is_image, size_t array_bytes);

  void run(Schedule& schedule, cl_command_queue queue, bool up, bool blocks, HostBytes& host,
           DeviceBytes& object) const;

  // Each shape, and each way of ordering a transfer, has been deferred. A rectangle with gaps never is.
  static void require_all_kinds_deferred();

 private:
  cl_int enqueue(cl_command_queue queue, bool up, bool blocks, uint8_t* host, cl_mem memory, cl_uint wait_count,
                 const cl_event* waits, cl_event* event) const;

  Shape shape_ = Shape::linear;
  Part part_;  // of the host's
  size_t offset_, rows_ = 1, row_bytes_, host_pitch_, device_pitch_;
};

}  // namespace model
