// A context that gpuvm has objects in.
#pragma once

#include <atomic>

#include "device/cuda/driver.h"

namespace gpuvm::cuda {

// Tells an allocation from a later one at the same address.
class AllocationId {
 public:
  constexpr AllocationId() = default;
  explicit AllocationId(DeviceAddress address) : address_(address), id_(id_at(address)) {}

  bool is_freed() const { return id_ && id_at(address_) != id_; }

 private:
  static uint64_t id_at(DeviceAddress address);

  DeviceAddress address_ = 0;
  uint64_t id_ = 0;
};

class KnownContext {
 public:
  constexpr KnownContext() = default;
  explicit KnownContext(Context context) : handle(context) {}
  KnownContext(const KnownContext&) = delete;

  // Then gpuvm's streams and events are gone, and the driver may crash on their handles.
  bool was_reset() const { return canary_.is_freed(); }

  std::atomic<Context> handle = nullptr;
  std::atomic<unsigned> lent_fences = 0;  // which have to go before it ends

 protected:
  AllocationId canary_;
};

// The objects of links outlast a reset, so this notices one.
class PrimaryContext : public KnownContext {
 public:
  // Takes over a reference to the context.
  explicit PrimaryContext(Context context);

  // The legacy stream, unless using it would spoil a capture. The context is current.
  Stream legacy_or_stand_in() const;

 private:
  Stream stand_in_ = legacy_stream;
};

// Makes a context the thread's own while it lives, and leaves the thread as it was. Meanwhile calls that are
// unsafe in a capture do not spoil the program's. False if no handle of the context may be used.
class Current {
 public:
  explicit Current(const KnownContext& context);
  Current(const Current&) = delete;
  ~Current();

  explicit operator bool() const { return pushed_; }

 private:
  bool pushed_;
  int capture_mode_ = relaxed_capture;
};

}  // namespace gpuvm::cuda
