#include "hooks/cuda/host_functions.h"

#include "hooks/cuda/call.h"
#include "hooks/cuda/captures.h"
#include "hooks/program_code.h"

namespace gpuvm::hooks::cuda {
namespace {

struct Relay {
  Address function, argument;
  ProgramContext* context;
};

bool retire_one(ProgramContext* context) {
  if (context) {
    unsigned due = context->host_functions;
    while (due && !context->host_functions.compare_exchange_weak(due, due - 1)) {
    }
    if (!due) return false;
  }
  retire_callback();
  return true;
}

template <class... Leading>
void relay(Leading... leading, Relay* record) {
  const Relay own = *record;
  os::destroy(record);
  const ProgramScope scope;
  reinterpret_cast<void (*)(Leading..., Address)>(own.function)(leading..., own.argument);
  retire_one(own.context);
}

// (stream, function, argument, ...)
template <class... Leading>
int enqueue_relayed(Call& call) {
  if (!call[1]) return call.forward();
  prepare_for_callback();
  ProgramContext* const context = current_context();
  const DriverScope in_driver(front_end.load());
  const Enqueuing enqueuing(
      context);  // or whoever holds the context would wait for a function that cannot come
  if (is_capturing(call.stream())) return call.forward();  // it runs at each launch, so it stays due
  if (context) ++context->host_functions;
  auto* const record = os::create<Relay>(Relay{call[1], call[2], context});
  void (*const stand_in)(Leading..., Relay*) = relay<Leading...>;
  call[1] = reinterpret_cast<Address>(stand_in);
  call[2] = address_of(record);
  const int error = call.forward();
  if (error != success) os::destroy(record), retire_one(context);
  return error;
}

}  // namespace

int launch_host_function(Call& call) { return enqueue_relayed<>(call); }
int add_stream_callback(Call& call) { return enqueue_relayed<Stream, int>(call); }

void forget_host_functions(ProgramContext& context) {
  while (retire_one(&context)) {
  }
}

}  // namespace gpuvm::hooks::cuda
