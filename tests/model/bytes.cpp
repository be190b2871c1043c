#include "model/bytes.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>

namespace model {

using namespace support;

namespace {

constexpr const char* spin_source = R"(
  kernel void spin(global uint* state, uint rounds) {
    uint value = *state;
    for (uint round = 0; round < rounds; ++round) value = (value ^ value >> 7) * 69069 + round;
    *state = value;
  })";

void expect(bool holds, const char* what) {
  if (!holds) throw Mismatch(what);
}

void read_in_child(const uint8_t* found, const uint8_t* expected, size_t size) {
  const pid_t child = fork();
  if (child == 0) _exit(memcmp(found, expected, size) != 0);
  int status = -1;
  expect(waitpid(child, &status, 0) == child && status == 0, "a child found other bytes");
}

}  // namespace

Part any_part(Dice& dice, size_t size) {
  const size_t longest = std::min(std::array{size_t{8}, 3 * page_bytes, size}[dice.below(3)], size);
  const size_t length = 1 + dice.below(longest), last = size - length;
  const size_t anywhere = dice.below(last + 1);
  return {std::array{anywhere, anywhere, size_t{0}, last}[dice.below(4)], length};
}

Bytes noise(size_t size) {
  static std::atomic<Word> seed = 0;
  std::vector<Word> words(words_in(size) + 1);
  const auto* first = reinterpret_cast<const uint8_t*>(fill(words, seed += 0x1234567).data());
  return {first, first + size};
}

void stir(Bytes& bytes) {
  for (Word& word : Words(reinterpret_cast<Word*>(bytes.data()), words_in(bytes.size()))) word = stirred(word);
}

void expect_equal(const uint8_t* found, const uint8_t* expected, size_t size) {
  if (memcmp(found, expected, size) == 0) return;
  const size_t place = std::mismatch(found, found + size, expected).first - found;
  throw Mismatch("byte " + std::to_string(place) + " of " + std::to_string(size) + " is wrong");
}

Bytes contents(const Device& device, cl_mem buffer) {
  const auto size = info<size_t>(clGetMemObjectInfo, buffer, CL_MEM_SIZE);
  auto* view = static_cast<uint8_t*>(
      create(clEnqueueMapBuffer, device.queue, buffer, CL_TRUE, CL_MAP_READ, 0, size, 0, nullptr, nullptr));
  Bytes bytes(view, view + size);
  REQUIRE_CL(clEnqueueUnmapMemObject(device.queue, buffer, view, 0, nullptr, nullptr));
  device.finish();
  return bytes;
}

Device open_on_last_device() {
  cl_device_id last = platform_devices().back();
  return Device::open(create(clCreateContext, nullptr, 1, &last, nullptr, nullptr), last);
}

bool is_oclgrind(const Device& device) {
  return strstr(info<std::array<char, 256>>(clGetDeviceInfo, device.id, CL_DEVICE_NAME).data(), "Oclgrind");
}

Staller::Staller(const Device& device) : kernel_(create(clCreateKernel, device.build(spin_source), "spin")) {
  set_arguments(kernel_, device.buffer(sizeof(Word)), Word{is_oclgrind(device) ? 100U : 300'000U});
}

cl_event Staller::stall(cl_command_queue queue) const {
  const size_t items = 1;
  cl_event event = nullptr;
  REQUIRE_CL(clEnqueueNDRangeKernel(queue, kernel_, 1, nullptr, &items, nullptr, 0, nullptr, &event));
  return event;
}

void HostBytes::adopt(void* memory, size_t size) {
  data = static_cast<uint8_t*>(memory);
  plain = noise(size);
  memcpy(data, plain.data(), size);
}

HostBytes::Way HostBytes::any_way(Dice& dice) {
  const size_t number = dice.below(241);
  return number == 240 ? Way::read_in_child : static_cast<Way>(number % 6 % 4);
}

void HostBytes::touch(Way way, Part part) {
  constexpr const char* names[] = {"read", "write", "pwrite from", "pread into", "a child reads"};
  tell("  %s %zu+%zu", names[static_cast<size_t>(way)], part.offset, part.size);
  thread_local const int file = memfd_create("bytes", MFD_CLOEXEC);
  const auto whole = [&](ssize_t moved) {
    expect(moved == static_cast<ssize_t>(part.size), "a system call failed");
  };
  uint8_t *const real = data + part.offset, *const expected = &plain[part.offset];
  Bytes other = noise(part.size);
  if (writes(way)) memcpy(expected, other.data(), part.size);
  switch (way) {
    case Way::read: return expect_equal(real, expected, part.size);
    case Way::write: memcpy(real, expected, part.size); return;
    case Way::system_call_out:
      whole(pwrite(file, real, part.size, 0));
      whole(pread(file, other.data(), part.size, 0));
      return expect_equal(other.data(), expected, part.size);
    case Way::system_call_in:
      whole(pwrite(file, expected, part.size, 0));
      return whole(pread(file, real, part.size, 0));
    case Way::read_in_child: return read_in_child(real, expected, part.size);
  }
}

}  // namespace model
