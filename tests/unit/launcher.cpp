#include "os/launcher.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <sstream>
#include <tuple>
#include <vector>

namespace gpuvm::os {
namespace {

// The rank or -1, the ranks on the machine, and whether MPI has peers.
std::tuple<int, int, bool> placed_by(const std::string& variables) {
  std::vector<std::string> names;
  std::istringstream words(variables);
  for (std::string name, value; std::getline(words >> std::ws, name, '=') && words >> value;)
    setenv(names.emplace_back(name).c_str(), value.c_str(), 1);
  const Placement found = Placement::from_environment();
  for (const std::string& name : names) unsetenv(name.c_str());
  return {found.rank ? static_cast<int>(*found.rank) : -1, found.local_ranks, found.has_mpi_peers};
}

TEST(launcher, is_known_by_its_variables) {
  EXPECT_EQ(placed_by("OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_LOCAL_SIZE=4"),
            std::tuple(5, 4, true));
  EXPECT_EQ(placed_by("PMI_RANK=0 PMI_SIZE=3 MPI_LOCALNRANKS=2"), std::tuple(0, 2, true));
  EXPECT_EQ(placed_by("RANK=3 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2"), std::tuple(3, 2, false));
}

TEST(launcher, of_one_process_gives_no_rank) {
  for (const char* variables :
       {"", "PMI_RANK=0 PMI_SIZE=1", "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0", "RANK=1",
        "SLURM_PROCID=0 SLURM_NTASKS=8", "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0"})
    EXPECT_EQ(placed_by(variables), std::tuple(-1, 1, false)) << variables;
}

TEST(launcher, that_tells_no_size_may_have_peers) {
  EXPECT_EQ(placed_by("PMIX_RANK=2"), std::tuple(2, 1, true));
  EXPECT_EQ(placed_by("PMI_ID=1 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1"), std::tuple(1, 1, true));
  EXPECT_EQ(placed_by("PMI_RANK=0 PMI_SIZE=1 PMI_SPAWNED=1"), std::tuple(-1, 1, true));
  EXPECT_EQ(placed_by("PMI_RANK=x PMI_SIZE=-2 MPI_LOCALNRANKS=0"), std::tuple(-1, 1, true));
}

TEST(launcher, slurm_lists_the_tasks_of_each_node) {
  const std::string step =
      "SLURM_PROCID=6 SLURM_STEP_NUM_TASKS=13 SLURM_STEP_TASKS_PER_NODE=4(x2),3,2 SLURM_NODEID=";
  for (const auto& [node, tasks] : {std::pair(0, 4), {1, 4}, {2, 3}, {3, 2}, {4, 1}})
    EXPECT_EQ(placed_by(step + std::to_string(node)), std::tuple(6, tasks, true));
  EXPECT_EQ(placed_by(step + "0 RANK=9 WORLD_SIZE=16 LOCAL_WORLD_SIZE=8"), std::tuple(9, 8, true));
}

}  // namespace
}  // namespace gpuvm::os
