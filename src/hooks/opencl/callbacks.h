// What the other entry points do for the program's callbacks. See hooks/program_code.h.
#pragma once

#include <span>

#include "device/opencl/driver.h"

namespace gpuvm::hooks {

// For a memory object or a context, whose destructor callbacks fall due when the program lets go of it.
void count_reference(const void* object);
void before_dropping_reference(const void* object);

// For a caller that waits for events: it asks for the count first, and afterwards waits as the driver would
// have for the callbacks that were put off meanwhile.
uint64_t callbacks_put_off();
void await_callbacks_put_off(uint64_t count_before, std::span<const cl_event> events);

// Replaces a context's error callback and its word.
using ErrorFunction = void (*)(const char*, const void*, size_t, void*);
void wrap_error_callback(ErrorFunction& function, void*& data);

// Errors that the driver reported during this thread's call, which are passed on once that has returned.
struct ErrorReport;
inline constinit thread_local ErrorReport* errors_of_call = nullptr;
void report_errors_of_call();

// Set while gpuvm's own commands stand in for a call. Their errors are not the program's.
inline constinit thread_local bool in_substitution = false;

}  // namespace gpuvm::hooks
