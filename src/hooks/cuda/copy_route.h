// The two ways that a copy can take: through the engine, or to the driver with its memory settled.
#pragma once

#include "hooks/cuda/call.h"
#include "hooks/cuda/operands.h"
#include "memory/settle.h"
#include "stats/call_site.h"

namespace gpuvm::hooks::cuda {

// One of the copies that a call asks for.
class CopyRoute {
 public:
  CopyRoute(const Call& call, const Operands& operands);

  // Whether it is large, regular, and of ordinary memory.
  bool suits_engine() const;
  // False if the driver has to make it.
  [[nodiscard]] bool substitute();
  // Once it has succeeded, either way.
  void count() const;

  const Operands operands;

 private:
  std::optional<Bypass> bypass_at_a_glance() const;

  std::optional<Transfer> transfer_;  // if the front end cares
  engine::Outcome outcome_;
};

// Keeps the memory of the copies that the driver makes settled, for as long as it needs that.
class SettledCopies {
 public:
  // Most functions are done with ordinary memory when they return.
  enum class Ordinary : bool { during_call, in_stream_order };

  SettledCopies(const Call& call, Ordinary ordinary);

  void add(const Operands& operands);
  void add(HostUse use);
  // After the driver has taken them.
  void note_enqueued();

 private:
  const Call& call_;
  const Ordinary ordinary_;
  const bool is_captured_;
  HostAccess access_;
  os::Vector<HostUse> unfinished_;
};

// The call site, by the function's name without its version.
class CopyScope : CallScope {
 public:
  explicit CopyScope(const Call& call);
};

}  // namespace gpuvm::hooks::cuda
