#include "bench/turns.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <thread>

#include "bench/measure.h"
#include "support/process.h"

namespace bench {
namespace {

class Copy {
 public:
  explicit Copy(const std::string& preload) {
    REQUIRE(pipe2(orders_, O_CLOEXEC) == 0 && pipe2(answers_, O_CLOEXEC) == 0);
    if ((process_ = fork()) == 0) {
      dup2(orders_[0], STDIN_FILENO);
      dup2(answers_[1], STDOUT_FILENO);
      setenv("LD_PRELOAD", preload.c_str(), 1);
      _exit(execl(own_path().c_str(), own_path().c_str(), std::string(serve_option).c_str(), nullptr));
    }
    close(orders_[0]);
    close(answers_[1]);
  }
  Copy(const Copy&) = delete;
  ~Copy() {
    close(orders_[1]);
    close(answers_[0]);
    waitpid(process_, nullptr, 0);
  }

  // Only its first thread, and only once it has started up, so that drivers and gpuvm see the whole machine.
  void move_to(int processor) const {
    cpu_set_t one{};
    CPU_SET(processor, &one);
    REQUIRE(sched_setaffinity(process_, sizeof one, &one) == 0);
  }

  double seconds_of_turn(size_t load) const {
    double seconds = 0;
    REQUIRE(write(orders_[1], &load, sizeof load) == sizeof load);
    REQUIRE(read(answers_[0], &seconds, sizeof seconds) == sizeof seconds);
    return seconds;
  }

 private:
  int orders_[2]{}, answers_[2]{};
  pid_t process_;
};

}  // namespace

void print_costs(std::span<const Load> loads, const std::string& library, unsigned pairs, unsigned turns) {
  const int processor = sched_getcpu();
  printf("%-40s %12s %12s %8s\n", "step", "plain", "preloaded", "cost");
  for (size_t load = 0; load < loads.size(); ++load) {
    std::vector<double> plain_times, ratios;
    for (unsigned pair = 0; pair < pairs; ++pair) {
      const Copy plain(""), preloaded(library);
      for (const Copy* copy : {&plain, &preloaded}) {
        copy->seconds_of_turn(load);
        copy->move_to(processor);
      }
      for (unsigned turn = 0; turn < turns; ++turn) {
        plain_times.push_back(plain.seconds_of_turn(load));
        ratios.push_back(preloaded.seconds_of_turn(load) / plain_times.back());
      }
    }
    const double time = median(plain_times) * 1e9 / loads[load].steps, ratio = median(ratios);
    printf("%-40s %9.1f ns %9.1f ns %+7.1f%%\n", loads[load].name, time, time * ratio, (ratio - 1) * 100);
  }
}

// Takes a load's number from standard input, and answers with the seconds of one turn.
void serve(std::span<const Load> loads) {
  for (size_t index = 0; read(STDIN_FILENO, &index, sizeof index) == sizeof index;) {
    const Load& load = loads[index];
    if (load.threaded) std::thread([] {}).join();
    const double seconds = seconds_of([&] {
      for (int step = 0; step < load.steps; ++step) load.step();
    });
    REQUIRE(write(STDOUT_FILENO, &seconds, sizeof seconds) == sizeof seconds);
  }
}

}  // namespace bench
