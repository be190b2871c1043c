// The command line. Only this file includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/descriptor.h"
#include "cli/failure.h"
#include "cli/text.h"
#include "os/settings.h"

namespace gpuvm::cli {
namespace {

// CLI11 is not told about the program and its arguments, so its own usage line would leave them out.
struct UsageWithProgram : CLI::Formatter {
  std::string make_usage(const CLI::App*, std::string name) const override {
    return "Usage: " + name + " [OPTIONS] [--] PROGRAM [ARGUMENT]...\n";
  }
};

[[noreturn]] void refuse(const CLI::App& command, const std::string& cause) {
  throw Failure(bad_usage, cause + " (see 'gpuvm " + command.get_name() + " --help')");
}

// CLI11 reads `--trace= prog` as `--trace prog`, and `--quiet=true` as `--quiet`. With a NUL after it, a value
// is neither empty nor "true". No real argument holds one, and add_option() takes it off.
std::string mark_value(const std::string& word) {
  return word.starts_with("--") && word.find('=') != word.npos ? word + '\0' : word;
}

std::string refuse_flag_value(const std::string& value) { return value == "true" ? "" : "takes no value"; }

void add_option(CLI::App& command, const char* name, const char* value_name, const std::string& help,
                const std::function<void(std::string)>& store) {
  if (value_name)
    command
        .add_option_function<std::string>(
            name, [=](const std::string& value) { store(value.data()); }, help)
        ->type_name(value_name)
        ->take_last();
  else
    command
        .add_flag_callback(
            name, [=] { store("1"); }, help)
        ->check(refuse_flag_value);
}

// Every command takes the runtime's settings.
CLI::App& add_command(CLI::App& tool, const char* name, const char* purpose, Variables& options) {
  CLI::App& command = *tool.add_subcommand(name, purpose)->group("Commands");
  command.footer(
      "SIZE is a number of bytes, or ends in K, M, G or T. The variables in brackets set the same things.");
  command.get_help_ptr()->check(refuse_flag_value);
  for (const SettingSyntax& setting : setting_syntax())
    add_option(command, setting.option, setting.value_name,
               std::string(setting.help) + " [" + setting.variable + "]",
               [&](const std::string& value) { options[setting.variable] = value; });
  return command;
}

// Returns the words after the options, or nothing if the user asked for help. The command parses them as a
// top-level one: as a subcommand, it would hand back to its parent at `--` or `++`.
std::optional<Words> parse_options(CLI::App& command, const Words& words) {
  Words reversed(words.size());
  std::transform(words.rbegin(), words.rend(), reversed.begin(), mark_value);
  bool wants_help = false;
  try {
    command.prefix_command()->parse(std::move(reversed));
  } catch (const CLI::CallForHelp&) {
    wants_help = true;
  } catch (const CLI::ArgumentMismatch&) {
    refuse(command, words.back() + " needs a value");
  } catch (const CLI::ParseError& error) {
    refuse(command, error.what());
  }
  // What is left: any unknown options, then `--` if it was given, then the rest.
  const Words left = command.remaining();
  const std::string first = left.empty() ? "" : left[0].data();
  if (first.starts_with('-') && first != "-" && first != "--")
    refuse(command, "unknown option '" + first + "'");
  if (wants_help) return {};
  return Words(words.end() - std::ssize(left) + (first == "--" ? 1 : 0), words.end());
}

// Fills gpuvm::settings. Options win over variables.
void apply_settings(const Variables& options) {
  for (const SettingSyntax& setting : setting_syntax()) {
    const auto option = options.find(setting.variable);
    const bool by_option = option != options.end();
    const char* text = by_option ? option->second.c_str() : getenv(setting.variable);
    const std::string name = by_option ? setting.option : setting.variable;
    if ((by_option || (text && *text)) && !setting.parse(text, settings))
      throw Failure(bad_usage, name + " must be " + setting.expected + ", not '" + text + "'");
  }
}

int print(const std::string& text) {
  fputs(text.c_str(), stdout);
  return 0;
}

int dispatch(const std::string& first_word, const Words& words) {
  Arguments arguments;
  CLI::App tool("gpuvm copies data between host and GPU only when someone uses it.", "gpuvm");
  tool.set_help_flag("-h,--help", "Print this help");
  tool.set_version_flag("--version", "gpuvm " GPUVM_VERSION "\n", "Print the version");
  tool.footer("'gpuvm COMMAND --help' lists a command's options.");
  tool.get_formatter()->label("SUBCOMMAND", "COMMAND");
  tool.require_subcommand(1);
  const CLI::App* help_command = tool.add_subcommand("help")->group("");
  const CLI::App* hidden_probe = tool.add_subcommand(probe_command)->group("");

  CLI::App& run_command =
      add_command(tool, "run", "Run an OpenCL program, moving only the bytes that it uses", arguments.settings);
  run_command.formatter(std::make_shared<UsageWithProgram>());
  add_option(run_command, "--report", "FILE",
             "Write what each call site asked for and moved, as FILE.json or FILE.html",
             [&](const std::string& path) { arguments.report = path; });
  add_option(run_command, "--trace", "FILE",
             "Write transfers and faults in the Chrome trace format, for Perfetto",
             [&](const std::string& path) { arguments.trace = path; });

  CLI::App& compare_command = add_command(
      tool, "compare", "Run a program plain and under gpuvm; compare its output, exit status and time",
      arguments.settings);
  compare_command.formatter(std::make_shared<UsageWithProgram>());
  add_option(compare_command, "--runs", "N",
             "Run it N times each way, in turn (default: 3, or 1 if it takes over 10 seconds)",
             [&](const std::string& count) { arguments.runs = count; });

  const CLI::App& doctor_command = add_command(
      tool, "doctor", "Show the OpenCL devices, test gpuvm on each and measure it", arguments.settings);

  const std::string overview = tool.help();
  try {
    tool.parse(Words{first_word});
  } catch (const CLI::CallForHelp&) {
    return print(overview);
  } catch (const CLI::CallForVersion& version) {
    return print(version.what());
  } catch (const CLI::ParseError&) {
    throw Failure(bad_usage, "unknown command '" + first_word + "' (see 'gpuvm --help')");
  }
  CLI::App& command = *tool.get_subcommands().at(0);
  if (&command == help_command) return print(overview);
  if (&command == hidden_probe) return probe(words);

  const std::optional<Words> rest = parse_options(command, words);
  if (!rest) return print(command.help("gpuvm"));
  const bool takes_program = &command != &doctor_command;
  if (takes_program && rest->empty()) refuse(command, "no program to run");
  if (!takes_program && !rest->empty()) refuse(command, "unexpected argument '" + rest->front() + "'");
  arguments.program = *rest;
  apply_settings(arguments.settings);
  if (&command == &run_command) return run(arguments);
  return &command == &compare_command ? compare(arguments) : doctor(arguments);
}

}  // namespace
}  // namespace gpuvm::cli

int main(int count, char** words) {
  using namespace gpuvm::cli;
  try {
    reserve_standard_streams();
    if (count < 2) throw Failure(bad_usage, "no command given (see 'gpuvm --help')");
    const int status = dispatch(words[1], Words(words + 2, words + count));
    checked(fflush(stdout), "write to standard output");
    if (ferror(stdout)) throw Failure(tool_failed, "cannot write to standard output");
    return status;
  } catch (const Failure& failure) {
    tell(failure.what());
    return failure.status;
  } catch (const std::exception& error) {
    tell(error.what());
    return tool_failed;
  }
}
