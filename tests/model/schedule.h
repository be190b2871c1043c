// Orders commands as a correct program must, and no further: only those that conflict wait for each other.
#pragma once

#include "model/bytes.h"

namespace model {

// A part of a host array, or all of a buffer.
struct Use {
  const void* object;
  bool writes;
  Part part{0, SIZE_MAX};
};

bool is_in_order(cl_command_queue queue);

class Schedule {
 public:
  using Uses = std::vector<Use>;
  Schedule() = default;
  Schedule(const Schedule&) = delete;
  ~Schedule() { finish(); }

  // `enqueue` takes the last three arguments of an OpenCL command.
  template <class Enqueue>
  void add(cl_command_queue queue, bool blocks, const Uses& uses, Enqueue enqueue) {
    if (blocks) open_gate();
    const std::vector<cl_event> waits = waits_for(queue, uses);
    cl_event event = nullptr;
    REQUIRE_CL(enqueue(waits.size(), waits.empty() ? nullptr : waits.data(), &event));
    // A blocking read is over, but a blocking write has only taken the host's bytes, the first of its uses.
    note(queue, event, blocks ? Uses(uses.begin() + 1, uses.end()) : uses);
  }

  void note(cl_command_queue queue, cl_event event, Uses uses);

  // Until the host may do this.
  void wait(const Use& use);
  void finish();

  // Holds back the queue, by a user event, until the host next has to wait.
  void close_gate(cl_command_queue queue);
  void open_gate();

 private:
  struct Command {
    cl_command_queue queue;
    cl_event event;
    Uses uses;

    bool conflicts(const Uses& others) const;
  };

  std::vector<cl_event> waits_for(cl_command_queue queue, const Uses& uses);
  void wait(Command& command);

  std::vector<Command> commands_;
  cl_event gate_ = nullptr;
};

}  // namespace model
