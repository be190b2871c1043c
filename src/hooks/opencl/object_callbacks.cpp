// The callbacks of builds, and of an object's end.
#include "hooks/opencl/call.h"
#include "os/arena.h"

namespace gpuvm::hooks {
namespace {

// An object with destructor callbacks.
struct Watched {
  unsigned callbacks = 0;
  unsigned held = 1;  // at least, by the program; references from before the first callback are unknown
  bool announced = false;
};
constinit HandleMap<Watched> watched;
constinit os::Mutex first_callback_mutex(os::Rank::contexts);

void forget_destructor(const void* object) {
  watched.update(object, [](Watched& record) {
    if (--record.callbacks == 0 && record.announced) retire_callback();
    return record.callbacks != 0;
  });
}

template <class Object>
struct Destructor {
  void (*function)(Object, void*);
  void* data;

  static void call(Object object, void* opaque) {
    const Destructor self = *static_cast<Destructor*>(opaque);
    os::destroy(static_cast<Destructor*>(opaque));
    const ProgramScope scope;
    self.function(object, self.data);
    if (!in_forked_child) forget_destructor(object);
  }
};

template <auto entry, class Object>
cl_int set_destructor(Object object, void (*function)(Object, void*), void* data) {
  const auto set = api(object).*entry;
  if (!function || !front_end || in_forked_child) return call_collectable(set, object, function, data);
  auto* const record = os::create<Destructor<Object>>(function, data);
  const cl_int error = call_collectable(set, object, Destructor<Object>::call, record);
  if (error != CL_SUCCESS) return os::destroy(record), error;
  {
    const os::Locked locked(first_callback_mutex);
    if (!watched.contains(object)) watched.add(object, {});
    watched.update(object, [](Watched& known) { return ++known.callbacks; });
  }
  // References to programs are not counted.
  if constexpr (std::is_same_v<Object, cl_program>) before_dropping_reference(object);
  return error;
}

using Built = void (*)(cl_program, void*);

// Whether a driver that reported an error will still call back is unsaid, so that record is never freed.
struct Build {
  Built function;
  void* data;
  std::atomic<bool> retired = false;
  std::atomic<int> owners = 2;

  void retire() {
    if (!retired.exchange(true)) retire_callback();
  }
  void let_go() {
    if (--owners == 0) os::destroy(this);
  }

  static void call(cl_program program, void* opaque) {
    auto& self = *static_cast<Build*>(opaque);
    const ProgramScope scope;
    self.function(program, self.data);
    self.retire();
    self.let_go();
  }
};

// Calls `start` with the function and the word to give to the driver. It returns an error, or a new program.
template <class Start>
auto with_build_callback(Built function, void* data, Start start) {
  if (!function || !front_end) return start(function, data);
  prepare_for_callback();
  auto* const record = os::create<Build>(function, data);
  const auto result = start(Build::call, record);
  if (std::is_pointer_v<decltype(result)> ? !result : !!result) record->retire();
  record->let_go();
  return result;
}

cl_int build(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
             Built function, void* data) {
  SmallArguments::settle_all(count, devices, options);
  return with_build_callback(function, data, [&](Built wrapped, void* word) {
    return call_collectable(api(program).clBuildProgram, program, count, devices, options, wrapped, word);
  });
}

cl_int compile(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
               cl_uint header_count, const cl_program* headers, const char** names, Built function,
               void* data) {
  SmallArguments::settle_all(count, devices, options, header_count, headers);
  for (cl_uint index = 0; names && headers && index < header_count; ++index)
    SmallArguments::settle_all(names[index]);
  return with_build_callback(function, data, [&](Built wrapped, void* word) {
    return call_collectable(api(program).clCompileProgram, program, count, devices, options, header_count,
                            headers, names, wrapped, word);
  });
}

cl_program link(cl_context context, cl_uint count, const cl_device_id* devices, const char* options,
                cl_uint input_count, const cl_program* inputs, Built function, void* data, cl_int* error) {
  SmallArguments::settle_all(count, devices, options, input_count, inputs, error);
  return with_build_callback(function, data, [&](Built wrapped, void* word) {
    return call_collectable(api(context).clLinkProgram, context, count, devices, options, input_count, inputs,
                            wrapped, word, error);
  });
}

}  // namespace

void count_reference(const void* object) {
  if (!in_forked_child) watched.update(object, [](Watched& record) { return ++record.held, true; });
}

void before_dropping_reference(const void* object) {
  bool falls_due = false;
  if (in_forked_child) return;
  watched.update(object, [&](Watched& record) {
    falls_due = --record.held == 0 && !std::exchange(record.announced, true);
    return true;
  });
  if (falls_due) prepare_for_callback();
}

void cover_callbacks(Api& table) {
  table.clSetMemObjectDestructorCallback = set_destructor<&Api::clSetMemObjectDestructorCallback>;
  table.clSetContextDestructorCallback = set_destructor<&Api::clSetContextDestructorCallback>;
  table.clSetProgramReleaseCallback = set_destructor<&Api::clSetProgramReleaseCallback>;
  table.clBuildProgram = build;
  table.clCompileProgram = compile;
  table.clLinkProgram = link;
}

}  // namespace gpuvm::hooks
