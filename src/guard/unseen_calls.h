// Nothing is protected while the program may make a system call that no guard sees.
#pragma once

namespace gpuvm::guard {

// At the process's first use of a device, if the guards are live. Takes the loader's locks.
void prepare_for_raw_calls();

// Null if raw system calls will be trapped, else why not.
const char* why_calls_are_not_trapped();

// Steps down if one of the loaded objects, from that many loads on, could make a call that would not be.
void look_for_raw_calls();

// Lives around code that goes around the guards. The next transfer looks at what it may have changed.
class UnseenCalls {
 public:
  UnseenCalls();
  UnseenCalls(const UnseenCalls&) = delete;
  ~UnseenCalls();
};

}  // namespace gpuvm::guard
