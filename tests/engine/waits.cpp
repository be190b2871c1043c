// The engine waits for nothing that the driver would not have. The fake runs a command only when it is awaited.
#include <thread>

#include "engine/fixture.h"
#include "engine/queue_lock.h"

namespace fake {
namespace {

using Waits = Engine;

FenceRef stall(InOrderQueue& queue) {
  return queue.enqueue([] {});
}

TEST_F(Waits, round_trips_that_do_not_block_run_ahead_of_the_device) {
  ASSERT_TRUE(upload().done);
  counted(Counter::uploaded);
  const FenceRef kernel = stall(gpu.queue);
  for (int step = 0; step < 4; ++step) {
    linear = step < 2;
    launch_kernel();
    ASSERT_TRUE(start(Direction::download).done);
    launch_kernel();  // which the upload undoes
    ASSERT_TRUE(start(Direction::upload).done);
  }
  EXPECT_FALSE(kernel.is_done());
  EXPECT_EQ(counted(Counter::uploaded), 0U);
  gpu.queue.finish();
  EXPECT_TRUE(holds(buffer.data.data(), 5));
  ++host[0];
  ASSERT_TRUE(start(Direction::upload).done);
  gpu.queue.finish();
  EXPECT_EQ(memcmp(buffer.data.data(), host, bytes), 0);
}

TEST_F(Waits, an_upload_overtakes_one_in_another_queue) {
  ASSERT_TRUE(upload().done);
  const FenceRef kernel = stall(other_queue);
  for (const bool is_linear : {true, false}) {
    linear = is_linear;
    ASSERT_TRUE(start(Direction::upload, {0, bytes}, &other_queue).done);
    start(Direction::upload);
    gpu.queue.finish();
    EXPECT_FALSE(kernel.is_done());
  }
}

TEST_F(Waits, an_upload_does_not_wait_to_refill_the_shadow) {
  ASSERT_TRUE(upload().done);
  const FenceRef kernel = stall(gpu.queue);
  ASSERT_TRUE(start(Direction::upload).done);
  host[bytes / 2] = pattern(bytes / 2, 1);
  start(Direction::upload);
  EXPECT_FALSE(kernel.is_done());
}

TEST_F(Waits, a_finished_part_is_read_while_the_next_is_behind_a_kernel) {
  leave_on_device(2);
  const FenceRef kernel = stall(gpu.queue);
  ASSERT_TRUE(start(Direction::download, {bytes / 2, bytes}).done);
  EXPECT_TRUE(holds(host, 2, bytes / 2));
  ASSERT_TRUE(LockedArray(mapping));
  EXPECT_FALSE(kernel.is_done());
}

TEST_F(Waits, neighbours_of_a_download_do_not_fetch_it) {
  ASSERT_TRUE(start(Direction::upload, {0, bytes / 2}).done);
  gpu.queue.finish();
  const FenceRef kernel = stall(other_queue);
  ASSERT_TRUE(start(Direction::download, {0, bytes / 4}, &other_queue).done);
  const Range beside = Range::of(host + bytes / 2, 8);
  engine::begin_sharing(beside);
  engine::end_sharing(beside);
  start(Direction::upload, {bytes / 3, bytes});
  EXPECT_FALSE(kernel.is_done());
}

TEST_F(Waits, a_blocking_copy_holds_up_no_user_event) {
  gpu.queue.enqueue([] {
    engine::before_user_event();
    engine::after_user_event();
  });
  pending_io::add({&gpu.queue, mapping, Access::read, pending_io::Kind::ordinary, stall(gpu.queue)});
  EXPECT_TRUE(download().done);
}

TEST_F(Waits, a_blocking_download_holds_up_no_command_on_a_processor) {
  gpu.shares_host_memory = true;
  gpu.queue.enqueue([this] { std::thread([this] { const engine::Enqueuing other(&gpu.queue); }).join(); });
  EXPECT_TRUE(download().done);
}

}  // namespace
}  // namespace fake
