// Allocating device memory, of which there is only so much. Only the address that cuMemFree freed last is
// reused.
#include <cstring>

#include "memory.h"

namespace mock {
namespace {

constexpr char garbage = 0x5a;

std::array<std::atomic<size_t>, device_count> memory_in_use;
std::atomic<Address> freed_address = 0;

// Keeps what is freed, up to its threshold, from everybody else.
struct Pool {
  void trim(size_t bytes) {
    const std::lock_guard lock(mutex);
    if (kept > bytes) give_back_memory(device, kept - bytes);
    kept = std::min(kept, bytes);
  }

  bool try_taking(size_t bytes) {
    const std::lock_guard lock(mutex);
    const size_t reused = std::min(kept, bytes);
    if (!try_taking_memory(device, bytes - reused)) return false;
    kept -= reused;
    return true;
  }

  void take_back(size_t bytes) {
    std::unique_lock lock(mutex);
    kept += bytes;
    lock.unlock();
    trim(threshold);
  }

  int device = 0;
  std::mutex mutex;
  size_t kept = 0;
  std::atomic<size_t> threshold = 0;
};

Pool* default_pool(int device) {
  static Pool* const pools[device_count] = {new Pool{0, {}}, new Pool{1, {}}};
  return pools[device];
}

int allocate(Address* address, size_t bytes, Pool* pool = nullptr) {
  TRY(try_unsafe_call_in_context());
  if (!address || bytes == 0) return invalid_value;
  const int device = current()->device;
  if (pool ? !pool->try_taking(bytes) : !try_taking_memory(device, bytes)) return out_of_memory;
  Region region{Region::Kind::device, freed_address.exchange(0), bytes, new_bytes(bytes)};
  region.claim = {nullptr, [=](void*) { pool ? pool->take_back(bytes) : give_back_memory(device, bytes); }};
  region.is_from_pool = pool;
  if (!region.view) return out_of_memory;
  if (!region.begin) region.begin = unused_device_address(bytes);
  memset(region.view.get(), garbage, bytes);
  *address = region.begin;
  return add_region(std::move(region)), success;
}

}  // namespace

size_t total_memory() {
  static const char* const mebibytes = getenv("MOCK_CUDA_MEMORY_MIB");
  return (mebibytes ? strtoull(mebibytes, nullptr, 10) : 1024) << 20;
}

size_t free_memory(int device) {
  collect_exported_memory();
  return total_memory() - memory_in_use[device];
}

bool try_taking_memory(int device, size_t bytes) {
  collect_exported_memory();
  for (size_t used = memory_in_use[device]; bytes <= total_memory() - used;)
    if (memory_in_use[device].compare_exchange_weak(used, used + bytes)) return true;
  return false;
}

void give_back_memory(int device, size_t bytes) { memory_in_use[device] -= bytes; }

extern "C" {

// For the tests, which play another process with these.
bool mock_cuda_take_memory(int device, size_t bytes) { return try_taking_memory(device, bytes); }
void mock_cuda_give_back_memory(int device, size_t bytes) { give_back_memory(device, bytes); }
size_t mock_cuda_free_memory(int device) { return free_memory(device); }

int cuMemGetInfo_v2(size_t* free_bytes, size_t* total_bytes) {
  TRY(try_context());
  return answer(free_bytes, free_memory(current()->device)), answer(total_bytes, total_memory()), success;
}

int cuMemAlloc_v2(Address* address, size_t bytes) { return allocate(address, bytes); }

int cuMemAllocPitch_v2(Address* address, size_t* pitch, size_t width, size_t height, unsigned) {
  TRY(answer(pitch, (width + 511) / 512 * 512));
  return allocate(address, *pitch * height);
}

int cuMemAllocManaged(Address* address, size_t bytes, unsigned) {
  TRY(try_unsafe_call_in_context());
  const std::shared_ptr<char> view = new_bytes(bytes);
  if (!view) return out_of_memory;
  TRY(answer(address, reinterpret_cast<Address>(view.get())));
  return add_region({Region::Kind::managed, *address, bytes, view}), success;
}

int cuMemFree_v2(Address address) {
  TRY(try_unsafe_call_in_context());
  if (!address) return success;
  if (remove_region_when_idle(address, Region::Kind::managed)) return success;
  if (!remove_region_when_idle(address, Region::Kind::device)) return invalid_value;
  freed_address = address;
  return success;
}

int cuMemGetAddressRange_v2(Address* begin, size_t* bytes, Address address) {
  TRY(try_context());
  const RegionPointer region = region_at(address);
  if (!region) return not_found;
  return answer(begin, region->begin), answer(bytes, region->bytes), success;
}

int cuMemPoolCreate(Pool** pool, const AllocationProperties* properties) {
  static auto& pools = *new std::deque<Pool>;  // outlives exit handlers
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  pools.emplace_back().device = properties->location.id;
  return answer(pool, &pools.back());
}

int cuMemPoolDestroy(Pool* pool) { return pool->trim(pool->threshold = 0), success; }
int cuMemPoolTrimTo(Pool* pool, size_t bytes) { return pool->trim(bytes), success; }

int cuMemPoolSetAttribute(Pool* pool, int attribute, const void* value) {
  constexpr int release_threshold = 4;
  if (attribute == release_threshold) pool->threshold = *static_cast<const uint64_t*>(value);
  return success;
}

int cuMemAllocFromPoolAsync(Address* address, size_t bytes, Pool* pool, Stream* stream) {
  TRY(try_naming(stream));
  return pool->device == stream->context->device ? allocate(address, bytes, pool) : invalid_handle;
}

int cuMemAllocAsync(Address* address, size_t bytes, Stream* stream) {
  TRY(try_naming(stream));
  return allocate(address, bytes, default_pool(stream->context->device));
}

int cuMemFreeAsync(Address address, Stream* stream) {
  return enqueue(stream, [=] { remove_region(address, Region::Kind::device); });
}

int cuArrayCreate_v2(Array** array, const ArrayShape* shape) {
  if (!array || !shape) return invalid_value;
  Array made{0, shape->width * shape->channels * sizeof(uint32_t), std::max<size_t>(shape->height, 1)};
  TRY(allocate(&made.address, made.row_bytes * made.rows));
  return answer(array, new Array(made));
}

int cuArrayDestroy(Array* array) { return cuMemFree_v2(std::unique_ptr<Array>(array)->address); }

}  // extern "C"

}  // namespace mock
