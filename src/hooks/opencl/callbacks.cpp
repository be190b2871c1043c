// The entry points that take a callback.
#include <tuple>

#include "hooks/opencl/call.h"
#include "os/arena.h"

namespace gpuvm::hooks {
namespace {

// For a callback that the driver calls once, with these arguments before the program's word.
template <class... Arguments>
struct Relayed : Callback {
  using Function = void (*)(Arguments..., void*);

  Relayed(Function program_function, void* program_data) : function(program_function), data(program_data) {
    run = [](Callback& callback) {
      auto& self = static_cast<Relayed&>(callback);
      std::apply([&](Arguments... values) { self.function(values..., self.data); }, self.arguments);
    };
    destroy = [](Callback& callback) { os::destroy(&static_cast<Relayed&>(callback)); };
  }

  static void entry(Arguments... values, void* opaque) {
    auto& self = *static_cast<Relayed*>(opaque);
    self.arguments = {values...};
    relay(self);
  }

  Function function;
  void* data;
  std::tuple<Arguments...> arguments;
};

// Not in a program that only links gpuvm: a language runtime's collector could not stop the callback thread.
bool relays() { return front_end && start_callback_thread(); }

// Calls `set` with the function and the word to give to the driver. Whether a driver that refused will still
// call back is unsaid, so the few bytes of such a record are never freed.
template <class Object, class Set>
auto with_relay(void (*function)(Object, void*), void* data, Set set) {
  if (!function || !relays()) return set(function, data);
  return set(Relayed<Object>::entry, os::create<Relayed<Object>>(function, data));
}

template <auto entry, class Object>
cl_int set_destructor(Object object, void (*function)(Object, void*), void* data) {
  return with_relay(function, data, [&](auto relayed, void* word) {
    return call_collectable(api(object).*entry, object, relayed, word);
  });
}

// The event has to outlive the driver's own call.
cl_int set_event_callback(cl_event event, cl_int status, void (*function)(cl_event, cl_int, void*),
                          void* data) {
  const auto set = api(event).clSetEventCallback;
  if (!function || !relays() || retain_event(event) != CL_SUCCESS)
    return call_collectable(set, event, status, function, data);
  using Record = Relayed<cl_event, cl_int>;
  auto* record = os::create<Record>(function, data);
  std::get<cl_event>(record->arguments) = event;
  record->destroy = [](Callback& callback) {
    cl_event held = std::get<cl_event>(static_cast<Record&>(callback).arguments);
    os::destroy(&static_cast<Record&>(callback));
    release_event(held);
  };
  const cl_int error = call_collectable(set, event, status, Record::entry, record);
  if (error != CL_SUCCESS) record->destroy(*record);
  return error;
}

using Built = void (*)(cl_program, void*);

cl_int build(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
             Built function, void* data) {
  SmallArguments::settle_all(count, devices, options);
  return with_relay(function, data, [&](Built relayed, void* word) {
    return call_collectable(api(program).clBuildProgram, program, count, devices, options, relayed, word);
  });
}

cl_int compile(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
               cl_uint header_count, const cl_program* headers, const char** names, Built function,
               void* data) {
  SmallArguments::settle_all(count, devices, options, header_count, headers);
  for (cl_uint index = 0; names && headers && index < header_count; ++index)
    SmallArguments::settle_all(names[index]);
  return with_relay(function, data, [&](Built relayed, void* word) {
    return call_collectable(api(program).clCompileProgram, program, count, devices, options, header_count,
                            headers, names, relayed, word);
  });
}

cl_program link(cl_context context, cl_uint count, const cl_device_id* devices, const char* options,
                cl_uint input_count, const cl_program* inputs, Built function, void* data, cl_int* error) {
  SmallArguments::settle_all(count, devices, options, input_count, inputs, error);
  return with_relay(function, data, [&](Built relayed, void* word) {
    return call_collectable(api(context).clLinkProgram, context, count, devices, options, input_count, inputs,
                            relayed, word, error);
  });
}

}  // namespace

void cover_callbacks(Api& table) {
  table.clSetEventCallback = set_event_callback;
  table.clSetMemObjectDestructorCallback = set_destructor<&Api::clSetMemObjectDestructorCallback>;
  table.clSetContextDestructorCallback = set_destructor<&Api::clSetContextDestructorCallback>;
  table.clSetProgramReleaseCallback = set_destructor<&Api::clSetProgramReleaseCallback>;
  table.clBuildProgram = build;
  table.clCompileProgram = compile;
  table.clLinkProgram = link;
}

}  // namespace gpuvm::hooks
