#include "os/launcher.h"

#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "os/file.h"
#include "os/hash.h"

namespace gpuvm::os {
namespace {

constexpr uint64_t most_ranks = 1 << 30;

std::string_view text_of(const char* variable) {
  const char* const text = variable ? getenv(variable) : nullptr;
  return text ? text : "";
}

std::optional<unsigned> number_in(const char* variable) {
  std::string_view text = text_of(variable);
  if (text.empty()) return {};
  const uint64_t number = take_number(text, 10);
  return text.empty() && number <= most_ranks ? std::optional<unsigned>(number) : std::nullopt;
}

// Slurm lists those of all nodes, like "4(x2),3".
unsigned slurm_tasks_here() {
  std::string_view list = text_of("SLURM_STEP_TASKS_PER_NODE");
  for (uint64_t node = number_in("SLURM_NODEID").value_or(0); !list.empty();) {
    const uint64_t tasks = take_number(list, 10);
    uint64_t nodes = 1;
    if (list.starts_with("(x")) list.remove_prefix(2), nodes = take_number(list, 10);
    if (node < nodes) return std::min(tasks, most_ranks);
    node -= nodes;
    list.remove_prefix(std::min(list.find(','), list.size() - 1) + 1);
  }
  return 1;
}

struct Launcher {
  const char *rank, *size, *local_ranks;
  const char* mark = rank;  // which nothing else sets
};

// One that comes first may have been started by a later one, but hardly the other way round.
constexpr Launcher launchers[] = {
    {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "LOCAL_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"},
    {"PMI_ID", nullptr, "MPI_LOCALNRANKS"},
    {"PALS_RANKID", nullptr, "PALS_LOCAL_SIZE"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", nullptr, "SLURM_STEP_NUM_TASKS"},  // a batch script has a rank too
    {"PMIX_RANK", nullptr, nullptr},
};

// A launcher that does not tell the size may have started any number.
bool finds_mpi_peers() {
  if (getenv("OMPI_PARENT_PORT") || number_in("PMI_SPAWNED") > 0U) return true;
  if (const auto size = std::max(number_in("OMPI_COMM_WORLD_SIZE"), number_in("PMI_SIZE"))) return size > 1U;
  if (std::ranges::any_of(std::array{"PMI_RANK", "PMI_ID", "PALS_RANKID", "ALPS_APP_PE"}, getenv)) return true;
  if (const auto size = number_in("SLURM_STEP_NUM_TASKS")) return size > 1U;
  return getenv("PMIX_RANK");
}

[[gnu::constructor]] void read_at_load() { placement(); }

}  // namespace

Placement Placement::from_environment() {
  Placement found{.rank = {}, .has_mpi_peers = finds_mpi_peers()};
  for (const Launcher& launcher : launchers) {
    if (!getenv(launcher.mark) || !number_in(launcher.rank)) continue;
    if (number_in(launcher.size).value_or(most_ranks) <= 1) break;
    found.rank = number_in(launcher.rank);
    found.local_ranks = std::max(number_in(launcher.local_ranks).value_or(slurm_tasks_here()), 1U);
    break;
  }
  for (const char* variable : {"PMIX_NAMESPACE", "SLURM_JOB_ID", "SLURM_STEP_ID", "MASTER_PORT"})
    found.job_hash = hash(text_of(variable), hash("/", found.job_hash));
  if (const auto socket = number_in("PMI_FD")) found.hydra_socket = static_cast<int>(*socket);
  return found;
}

// The first call comes from a library's constructor, before there are threads.
const Placement& placement() {
  static constinit Placement at_start;
  static constinit std::atomic<bool> is_known = false;
  if (!is_known) at_start = Placement::from_environment(), is_known = true;
  return at_start;
}

// Hydra gives its jobs no name, but starts a proxy for each.
uint64_t job_identity() {
  ucred proxy{};
  socklen_t size = sizeof proxy;
  if (const int socket = placement().hydra_socket; socket >= 0)
    sys(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &proxy, &size);
  return hash_of(proxy.pid, hash_of(sys(SYS_getuid), placement().job_hash));
}

}  // namespace gpuvm::os
