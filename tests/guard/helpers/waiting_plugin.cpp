// Lets a case act inside a constructor, while the loader's lock is held.
extern "C" void (*while_loading)();

[[gnu::constructor]] static void run_the_action() {
  if (while_loading) while_loading();
}
