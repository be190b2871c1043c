// The command line. Only this file includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/inherited.h"
#include "cli/messages.h"
#include "cli/python_script.h"
#include "os/settings.h"

namespace gpuvm::cli {
namespace {

// CLI11 is not told about the program and its arguments, so its own usage line would leave them out.
struct UsageWithProgram : CLI::Formatter {
  std::string make_usage(const CLI::App*, std::string name) const override {
    return "Usage: " + name + " [OPTIONS] [--] PROGRAM [ARGUMENT]...\n" +
           "A PROGRAM that ends in .py runs with your Python.\n";
  }
};

[[noreturn]] void refuse(const CLI::App& command, const std::string& cause) {
  throw Failure(bad_usage, cause + " (see 'gpuvm " + command.get_name() + " --help')");
}

// CLI11 reads `--trace= prog` as `--trace prog`, and `--quiet=true` as `--quiet`. With a NUL after it, a value
// is neither empty nor "true". No real argument holds one, and value_of() takes it off.
std::string mark_value(const std::string& word) {
  return word.starts_with("--") && word.find('=') != word.npos ? word + '\0' : word;
}

// The last value given, which is "1" for a flag.
std::optional<std::string> value_of(const CLI::App& command, const char* name) {
  const CLI::Option* option = command.get_option_no_throw(name);
  if (!option || option->empty()) return {};
  return option->get_expected() ? option->results().back().data() : "1";
}

// Every value given.
Words values_of(const CLI::App& command, const char* name) {
  Words values;
  if (const CLI::Option* option = command.get_option_no_throw(name))
    for (const std::string& marked : option->results()) values.push_back(marked.substr(0, marked.find('\0')));
  return values;
}

std::string check_flag(const std::string& value) { return value == "true" ? "" : "takes no value"; }

CLI::App* add_command(CLI::App& tool, const char* name, const char* purpose) {
  CLI::App* command = tool.add_subcommand(name, purpose)->group("Commands");
  command->option_defaults()->take_last();
  command->get_help_ptr()->check(check_flag);
  return command;
}

CLI::App* with_settings(CLI::App* command) {
  command->footer(
      "SIZE is in bytes, or like 512M or 1.5 GiB; units are powers of 1024.\n"
      "The variables in brackets set the same things.");
  for (const SettingSyntax& setting : setting_syntax()) {
    const std::string help = std::string(setting.help) + " [" + setting.variable + "]";
    if (setting.value_name)
      command->add_option(setting.option, help)->type_name(setting.value_name);
    else
      command->add_flag(setting.option, help)->check(check_flag);
  }
  return command;
}

// A command that runs the user's program.
CLI::App* add_launcher(CLI::App& tool, const char* name, const char* purpose) {
  CLI::App* command = with_settings(add_command(tool, name, purpose));
  command->formatter(std::make_shared<UsageWithProgram>());
  command->add_option("--report", "Write what each call site asked for and moved, as FILE.json or FILE.html")
      ->type_name("FILE");
  command->add_option("--trace", "Write transfers and faults in the Chrome trace format, for Perfetto")
      ->type_name("FILE");
  return command;
}

void add_commands(CLI::App& tool) {
  CLI::App* run = add_launcher(tool, "run", "Run a CUDA or OpenCL program, moving only the bytes that it uses");
  run->add_flag("--record")
      ->description("Record for 'gpuvm report', without writing a file")
      ->check(check_flag);

  CLI::App* compare = add_launcher(
      tool, "compare", "Run a program plain and under gpuvm; compare its output, exit status and time");
  compare
      ->add_option("--runs", "Time it N times each way, in turn (default: 3, or 1 if it takes over 10 seconds)")
      ->type_name("N");
  compare->add_option("--check", "Also compare this file, which the program writes (repeatable)")
      ->type_name("FILE")
      ->take_all();
  compare->add_option("--ignore", "Leave out lines that hold a match, such as 'took \\d+ ms' (repeatable)")
      ->type_name("REGEX")
      ->take_all();

  CLI::App* report = add_command(tool, "report", "From inside a recorded run, print its report so far");
  report->add_option("--format", "json (the default) or html")->type_name("FORMAT");
  report->add_option("--names", "A JSON object that gives Python files other names, such as a notebook's cells")
      ->type_name("FILE");

  with_settings(
      add_command(tool, "doctor", "Show the CUDA and OpenCL devices, test gpuvm on each and measure it"));
  for (const char* hidden : {"help", probe_command}) tool.add_subcommand(hidden)->group("");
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

// Fills gpuvm::settings, where options win over variables. Returns the options, as variables.
Variables apply_settings(const CLI::App& command) {
  Variables options;
  for (const SettingSyntax& setting : setting_syntax()) {
    const std::optional<std::string> option = value_of(command, setting.option);
    if (option) options[setting.variable] = *option;
    const char* text = option ? option->c_str() : setting.from_environment();
    const std::string name = option ? setting.option : setting.variable;
    if (text && !setting.parse(text, settings))
      throw Failure(bad_usage, name + " must be " + setting.expected + ", not '" + text + "'");
  }
  return options;
}

int print(const std::string& text) {
  fputs(text.c_str(), stdout);
  return 0;
}

int dispatch(const std::string& first_word, const Words& words) {
  CLI::App tool("gpuvm copies data between host and GPU only when someone uses it.", "gpuvm");
  tool.set_help_flag("-h,--help", "Print this help");
  tool.set_version_flag("--version", "gpuvm " GPUVM_VERSION "\n", "Print the version");
  tool.footer("'gpuvm COMMAND --help' lists a command's options.");
  tool.get_formatter()->label("SUBCOMMAND", "COMMAND");
  tool.require_subcommand(1);
  add_commands(tool);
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
  const std::string& name = command.get_name();
  if (name == "help") return print(overview);
  if (name == probe_command) return probe(words);

  const std::optional<Words> rest = parse_options(command, words);
  command.get_formatter()->column_width(6);  // puts each description under its option
  if (!rest) return print(command.help("gpuvm"));
  const bool takes_program = name == "run" || name == "compare";
  if (takes_program && rest->empty()) refuse(command, "no program to run");
  if (!takes_program && !rest->empty()) refuse(command, "unexpected argument '" + rest->front() + "'");
  if (name == "report") return live_report(value_of(command, "--format"), value_of(command, "--names"));
  const Arguments arguments{.program = takes_program ? with_interpreter(*rest) : Words(),
                            .settings = apply_settings(command),
                            .report = value_of(command, "--report"),
                            .trace = value_of(command, "--trace"),
                            .runs = value_of(command, "--runs"),
                            .record = value_of(command, "--record").has_value(),
                            .checked_files = values_of(command, "--check"),
                            .ignored_lines = values_of(command, "--ignore")};
  return name == "run" ? run(arguments) : name == "compare" ? compare(arguments) : doctor(arguments);
}

}  // namespace
}  // namespace gpuvm::cli

int main(int count, char** words) {
  using namespace gpuvm::cli;
  try {
    survive_file_size_limit();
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
