// The engine behind a fake front end: real pages and faults, and no device API.
#include "engine/fixture.h"
#include "memory/settle.h"

namespace fake {
namespace {

TEST_F(Engine, defers_a_download_and_fetches_what_is_touched) {
  leave_on_device(2);
  EXPECT_EQ(counted(Counter::deferred), 1U);
  EXPECT_EQ(counted(Counter::downloaded), edge_bytes);
  EXPECT_EQ(host[bytes / 2], pattern(bytes / 2, 2));
  EXPECT_EQ(counted(Counter::faults), 1U);
  EXPECT_EQ(counted(Counter::downloaded), block);
  EXPECT_TRUE(holds(host, 2));
}

TEST_F(Engine, moves_only_the_edges_of_a_round_trip) {
  ASSERT_TRUE(upload().done);
  EXPECT_EQ(counted(Counter::uploaded), bytes);
  for (int step = 0; step < 3; ++step) {
    launch_kernel();
    ASSERT_TRUE(download().done);
    ASSERT_TRUE(upload().done);
  }
  EXPECT_EQ(counted(Counter::uploaded) + counted(Counter::downloaded), 6 * edge_bytes);
  EXPECT_TRUE(holds(host, 4));
  EXPECT_TRUE(holds(buffer.data.data(), 4));
}

TEST_F(Engine, drops_the_copy_into_a_buffer_only_while_that_is_unchanged) {
  ASSERT_TRUE(upload().done);
  EXPECT_EQ(counted(Counter::device_copied), bytes - edge_bytes);
  ASSERT_TRUE(upload().done);
  EXPECT_EQ(counted(Counter::device_copied), 0U);
  launch_kernel();
  ASSERT_TRUE(upload().done);
  EXPECT_EQ(counted(Counter::device_copied), bytes - edge_bytes);
  EXPECT_TRUE(holds(buffer.data.data(), 1));
}

TEST_F(Engine, sends_only_the_block_that_the_host_wrote) {
  ASSERT_TRUE(upload().done);
  counted(Counter::uploaded);
  ++host[bytes / 2];
  ASSERT_TRUE(upload().done);
  EXPECT_EQ(counted(Counter::uploaded), block + edge_bytes);
  EXPECT_EQ(memcmp(buffer.data.data(), host, bytes), 0);
}

TEST_F(Engine, fills_a_new_buffer_from_a_deferred_result) {
  leave_on_device(2);
  ProgramBuffer fresh{std::vector<char>(bytes)};
  Copy copy = copy_of(Direction::upload, fresh);
  copy.creates_buffer = copy.closed_to_host = true;
  Stream stream(gpu, fresh, copy);
  ASSERT_TRUE(engine::substitute(copy, stream).done);
  EXPECT_TRUE(stream.used_own_queue);
  EXPECT_EQ(counted(Counter::uploaded) + counted(Counter::downloaded), 2 * edge_bytes);
  EXPECT_TRUE(holds(fresh.data.data(), 2));
}

TEST_F(Engine, makes_a_fault_wait_for_a_download_that_did_not_block) {
  ASSERT_TRUE(upload().done);
  launch_kernel();
  Copy copy = copy_of(Direction::download, buffer);
  copy.blocking = false;
  ASSERT_TRUE(run(copy, buffer).done);
  EXPECT_TRUE(holds(buffer.data.data(), 1)) << "the call has waited for the kernel";
  EXPECT_FALSE(pending_io::busy_part(copy.host.span(), Access::write).empty());
  EXPECT_EQ(host[bytes / 2], pattern(bytes / 2, 2));
  gpu.queue.finish();
  EXPECT_TRUE(pending_io::busy_part(copy.host.span()).empty());
  EXPECT_TRUE(holds(host, 2));
}

TEST_F(Engine, tracks_no_rectangle_with_gaps) {
  constexpr size_t pitch = 64 * KiB, origin[3] = {}, region[3] = {pitch - 1, bytes / pitch, 1};
  for (const Direction direction : {Direction::upload, Direction::download}) {
    Copy copy = copy_of(direction, buffer);
    copy.host = HostLayout::of_rect(host, origin, region, pitch, 0);
    copy.linear = false;
    expect_bypass(run(copy, buffer), Bypass::gaps);
    EXPECT_FALSE(is_tracked(mapping));
  }
}

TEST_F(Engine, loses_nothing_when_a_command_is_refused) {
  for (unsigned accepted = 0; accepted < 3; ++accepted) {
    leave_on_device(static_cast<int>(accepted));
    ProgramBuffer other{std::vector<char>(bytes)};
    const Copy copy = copy_of(Direction::upload, other);
    Stream stream(gpu, other, copy);
    stream.commands_until_refusal = accepted;
    counted(Counter::deferred);
    expect_bypass(engine::substitute(copy, stream), Bypass::irregular_call);
    EXPECT_TRUE(stream.last.is_done());
    EXPECT_TRUE(holds(host, static_cast<int>(accepted)));
  }
}

TEST_F(Engine, fetches_the_neighbours_of_a_download_that_failed) {
  leave_on_device(2);
  ASSERT_TRUE(start(Direction::download, {bytes / 2, bytes}).done);
  gpu.queue.fail();
  EXPECT_TRUE(holds(host, 2, bytes / 2));
  // Whatever the host finds in the rest is what it uploads.
  const std::vector<char> found(host, host + bytes);
  ++buffer.writes;
  EXPECT_TRUE(upload().done);
  EXPECT_TRUE(found == buffer.data);
}

TEST_F(Engine, repeats_an_upload_that_failed) {
  ASSERT_TRUE(start(Direction::upload).done);
  gpu.queue.fail();
  ASSERT_TRUE(upload().done);
  EXPECT_TRUE(holds(buffer.data.data(), 1));
}

TEST_F(Engine, leaves_an_irregular_call_to_the_driver) {
  const Copy copy = copy_of(Direction::download, buffer);
  Stream stream(gpu, buffer, copy);
  stream.regular = false;
  expect_bypass(engine::substitute(copy, stream), Bypass::irregular_call);
  EXPECT_FALSE(stream.first);
}

TEST_F(Engine, tracks_no_memory_of_unknown_origin) {
  forget_anonymous(mapping);
  expect_bypass(download(), Bypass::untracked_memory);
}

TEST_F(Engine, tracks_no_memory_while_it_is_shared_with_a_driver) {
  leave_on_device(2);
  engine::begin_sharing(mapping);
  EXPECT_EQ(counted(Counter::downloaded), bytes);
  counted(Counter::deferred);
  expect_bypass(download(), Bypass::given_to_device);
  engine::end_sharing(mapping);
  EXPECT_TRUE(download().done);
}

TEST_F(Engine, defers_nothing_while_work_may_wait_for_the_program) {
  engine::before_user_event();
  expect_bypass(download(), Bypass::user_event);
  engine::after_user_event();
  EXPECT_TRUE(download().done);
}

TEST_F(Engine, protects_no_page_that_a_pending_command_needs) {
  pending_io::add(
      {&other_queue, mapping, Access::read, pending_io::Kind::ordinary, other_queue.enqueue([] {})});
  expect_bypass(download(), Bypass::memory_in_use);
  other_queue.finish();
  EXPECT_TRUE(download().done);
}

TEST_F(Engine, leaves_a_copy_to_the_driver_when_the_device_is_full) {
  gpu.is_full = true;
  expect_bypass(upload(), Bypass::no_device_memory);
}

class AutoPolicy : public Engine {
 protected:
  AutoPolicy() {
    settings.policy = Policy::automatic;
    while (engine::bypass_by_device(copy_of(Direction::upload, buffer), gpu)) {
    }
  }

  void copy_somehow(Direction direction) {
    const Copy copy = copy_of(direction, buffer);
    const Outcome outcome = run(copy, buffer);
    if (outcome.done) return;
    EXPECT_EQ(outcome.why_not, Bypass::does_not_pay);
    gpu.queue.finish();
    settle(copy.host.span(), copy.host_access());
    copy.is_upload() ? memcpy(buffer.data.data(), host, bytes) : memcpy(host, buffer.data.data(), bytes);
    buffer.writes += copy.is_upload();
  }

  // How many of the copies were deferred.
  template <class Host>
  uint64_t round_trips(int steps, Host use_result) {
    for (; steps > 0; --steps) {
      copy_somehow(Direction::upload);
      launch_kernel();
      copy_somehow(Direction::download);
      use_result(++seed);
    }
    return counted(Counter::deferred);
  }

  int seed = 1;
};

TEST_F(AutoPolicy, keeps_deferring_what_the_host_does_not_need) {
  EXPECT_EQ(round_trips(8, [](int) {}), 16U);
  EXPECT_TRUE(holds(host, seed));
}

TEST_F(AutoPolicy, backs_off_while_the_host_needs_everything_and_then_tries_again) {
  const auto rewrite = [&](int expected) {
    EXPECT_TRUE(holds(host, expected));
    fill(host, expected);
  };
  EXPECT_EQ(round_trips(2, rewrite), 3U);
  counted(Counter::faults);
  EXPECT_EQ(round_trips(4, rewrite), 0U);
  EXPECT_EQ(counted(Counter::faults), 0U);
  round_trips(4, [](int) {});
  counted(Counter::downloaded);
  EXPECT_EQ(round_trips(2, [](int) {}), 4U);
  EXPECT_EQ(counted(Counter::downloaded), 2 * edge_bytes);
  EXPECT_TRUE(holds(host, seed));
}

TEST_F(AutoPolicy, leaves_small_copies_alone) {
  engine::note_device(false);
  EXPECT_EQ(engine::bypass_by_size(256 * KiB - 1), Bypass::small);
  EXPECT_EQ(engine::bypass_by_size(256 * KiB), std::nullopt);
  gpu.shares_host_memory = true;
  Copy copy = copy_of(Direction::upload, buffer);
  copy.host = HostLayout::of_bytes(host, 2 * MiB);
  expect_bypass(run(copy, buffer), Bypass::small);
}

}  // namespace
}  // namespace fake
