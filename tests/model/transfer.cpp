#include "model/transfer.h"

#include <cstring>
#include <map>

#include "support/counters.h"

namespace model {

using namespace support;

namespace {

constexpr size_t pixel_bytes = 4, rect_pitch = 5000;

// By shape and direction.
constexpr cl_command_type command_types[][2] = {{CL_COMMAND_READ_BUFFER, CL_COMMAND_WRITE_BUFFER},
                                                {CL_COMMAND_READ_BUFFER_RECT, CL_COMMAND_WRITE_BUFFER_RECT},
                                                {CL_COMMAND_READ_IMAGE, CL_COMMAND_WRITE_IMAGE}};

std::map<std::string, unsigned> deferrals;

// Mostly one of a few windows, so that transfers repeat.
Part any_window(Dice& dice, size_t size) {
  const Part all{0, size}, odd{1001, size / 2}, upper{size / 3, size / 3 * 2};
  return std::array{all, all, all, odd, upper, any_part(dice, size)}[dice.below(6)];
}

}  // namespace

DeviceBytes DeviceBytes::create(const Device& device, bool is_image, cl_mem_flags flags, void* source,
                                Bytes plain) {
  constexpr cl_image_format format{CL_RGBA, CL_UNSIGNED_INT8};
  flags |= CL_MEM_COPY_HOST_PTR;
  cl_mem memory =
      is_image ? support::create(clCreateImage2D, device.context, flags, &format, image_row_bytes / pixel_bytes,
                                 plain.size() / image_row_bytes, 0, source)
               : device.buffer(plain.size(), flags, source);
  return {memory, is_image, std::move(plain)};
}

void DeviceBytes::check(const Device& device) const {
  if (!is_image) return expect_equal(contents(device, memory).data(), plain.data(), plain.size());
  const size_t zero[3] = {}, region[] = {image_row_bytes / pixel_bytes, plain.size() / image_row_bytes, 1};
  cl_mem packed = device.buffer(plain.size());
  REQUIRE_CL(clEnqueueCopyImageToBuffer(device.queue, memory, packed, zero, region, 0, 0, nullptr, nullptr));
  const Bytes found = contents(device, packed);
  REQUIRE_CL(clReleaseMemObject(packed));
  expect_equal(found.data(), plain.data(), plain.size());
}

Transfer::Transfer(Dice& dice, bool is_image, size_t array_bytes) : part_(any_window(dice, array_bytes)) {
  const size_t pitch = is_image ? DeviceBytes::image_row_bytes : rect_pitch;
  if (is_image && part_.size < pitch) part_ = {0, pitch};
  offset_ = dice.one_in(4) ? array_bytes - part_.size : part_.offset;
  row_bytes_ = host_pitch_ = device_pitch_ = part_.size;
  if (!is_image && (!dice.one_in(4) || part_.size < pitch)) return;

  shape_ = is_image ? Shape::image : Shape::rect;
  const size_t narrowness = dice.below(5);
  rows_ = part_.size / pitch;
  device_pitch_ = pitch;
  row_bytes_ = narrowness < 2 ? pitch : pitch - 100;
  host_pitch_ = narrowness < 4 ? row_bytes_ : pitch;
  offset_ = offset_ / pitch * pitch + (pitch - row_bytes_);
}

cl_int Transfer::enqueue(cl_command_queue queue, bool up, bool blocks, uint8_t* host, cl_mem memory,
                         cl_uint wait_count, const cl_event* waits, cl_event* event) const {
  const auto call = [&](auto write, auto read, auto... place) {
    return up ? write(queue, memory, blocks, place..., host, wait_count, waits, event)
              : read(queue, memory, blocks, place..., host, wait_count, waits, event);
  };
  const size_t unit = shape_ == Shape::image ? pixel_bytes : 1;
  const size_t origin[] = {offset_ % device_pitch_ / unit, offset_ / device_pitch_, 0};
  const size_t zero[3] = {}, region[] = {row_bytes_ / unit, rows_, 1};
  if (shape_ == Shape::linear) return call(clEnqueueWriteBuffer, clEnqueueReadBuffer, offset_, row_bytes_);
  if (shape_ == Shape::image)
    return call(clEnqueueWriteImage, clEnqueueReadImage, origin, region, host_pitch_, 0);
  return call(clEnqueueWriteBufferRect, clEnqueueReadBufferRect, origin, zero, region, device_pitch_, 0,
              host_pitch_, 0);
}

void Transfer::run(Schedule& schedule, cl_command_queue queue, bool up, bool blocks, HostBytes& host,
                   DeviceBytes& object) const {
  constexpr const char* shapes[] = {"bytes", "rectangle", "image"};
  const auto shape = static_cast<size_t>(shape_);
  const std::string direction = up ? "upload " : "download ";
  tell("  %s%s %zu+%zu at %zu, %zu rows of %zu at pitch %zu, blocking %d", direction.c_str(), shapes[shape],
       part_.offset, part_.size, offset_, rows_, row_bytes_, host_pitch_, blocks);
  schedule.add(queue, blocks, {{&host, !up, part_}, {object.memory, up}},
               [&](cl_uint wait_count, const cl_event* waits, cl_event* event) {
                 const Counters before = Counters::now();
                 REQUIRE_CL(enqueue(queue, up, blocks, host.data + part_.offset, object.memory, wait_count,
                                    waits, event));
                 REQUIRE_THAT(info<cl_command_type>(clGetEventInfo, *event, CL_EVENT_COMMAND_TYPE), ==,
                              command_types[shape][up]);
                 const bool deferred = before.since().deferred;
                 REQUIRE(!deferred || rows_ == 1 || host_pitch_ == row_bytes_);
                 deferrals[direction + shapes[shape]] += deferred;
                 deferrals[direction + (blocks ? "that blocks" : "that does not block")] += deferred;
                 deferrals[direction + (wait_count ? "with a wait list" : "with no wait list")] += deferred;
                 deferrals[direction + (is_in_order(queue) ? "in order" : "out of order")] += deferred;
                 return CL_SUCCESS;
               });
  for (size_t row = 0; row < rows_; ++row) {
    uint8_t* const here = &host.plain[part_.offset + row * host_pitch_];
    uint8_t* const there = &object.plain[offset_ + row * device_pitch_];
    memcpy(up ? there : here, up ? here : there, row_bytes_);
  }
}

void Transfer::require_all_kinds_deferred() {
  for (const auto& [kind, count] : deferrals) {
    printf("%u deferred: %s\n", count, kind.c_str());
    REQUIRE_IF_LAZY(count, >, 0);
  }
}

}  // namespace model
