// What stands in for the driver's functions. Each returns the driver's error code.
#pragma once

namespace gpuvm::hooks::cuda {

struct Call;

// arguments.cpp
int pass(Call& call);

// call.cpp
int wait(Call& call);
int unknown(Call& call);
int too_old(Call&);

// driver.cpp
int look_up(Call& call);

// copies.cpp
int upload(Call& call);
int download(Call& call);
int copy_either_way(Call& call);
int upload_to_array(Call& call);
int download_from_array(Call& call);
int copy_2d(Call& call);
int copy_3d(Call& call);
int copy_3d_between_peers(Call& call);
int launch_graph(Call& call);

// batches.cpp
int copy_batch(Call& call);
int copy_3d_batch(Call& call);
int copy_with_attributes(Call& call);
int copy_3d_with_attributes(Call& call);

// registered.cpp
int register_memory(Call& call);
int unregister_memory(Call& call);

// memory.cpp
int free_and_wait(Call& call);
int free_in_stream(Call& call);
int unmap_memory(Call& call);
int report_free_memory(Call& call);

// host_functions.cpp
int launch_host_function(Call& call);
int add_stream_callback(Call& call);

// captures.cpp
int begin_capture(Call& call);
int end_capture(Call& call);
int destroy_stream(Call& call);

// context_ends.cpp
int retain_primary(Call& call);
int release_primary(Call& call);
int reset_primary(Call& call);
int destroy_context(Call& call);
int destroy_green_context(Call& call);
int leave_all_contexts(Call& call);

}  // namespace gpuvm::hooks::cuda
