// The part of `gpuvm doctor` that talks to drivers. It runs as a program of its own, `gpuvm doctor-probe`, so
// that it can be put under the preload and a broken driver cannot take the doctor with it.
#include <unistd.h>

#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/probe/drivers.h"

namespace gpuvm::cli {
namespace {

Json ask_driver(const Words& words) {
  const bool cuda = words.at(0) == "CUDA";
  if (words.size() == 1) return cuda ? cuda_inventory() : opencl_inventory();
  const int number = std::stoi(words[1]);
  return cuda ? cuda_self_test(number) : opencl_self_test(number);
}

}  // namespace

int probe(const Words& words) {
  constexpr unsigned timeout_seconds = 120;
  alarm(timeout_seconds);
  // Drivers print on stdout too.
  FILE* answer = fdopen(checked(dup(STDOUT_FILENO), "copy the standard output"), "w");
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const Json result = ask_driver(words);
  return !answer || fputs(safe_dump(result).c_str(), answer) < 0 || fclose(answer) != 0;
}

}  // namespace gpuvm::cli
