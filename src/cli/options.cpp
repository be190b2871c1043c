#include "cli/options.h"

#include <fmt/core.h>
#include <getopt.h>

#include <cstdlib>

#include "cli/failure.h"
#include "os/settings.h"

namespace gpuvm::cli {
namespace {

// "auto, lazy or off" becomes "auto|lazy|off".
std::string value_name(const SettingSyntax& setting) {
  std::string name = setting.expected;
  if (name == "0 or 1") return "";
  if (name.starts_with("a number of bytes")) return "SIZE";
  for (const std::string_view joint : {", ", " or "})
    for (size_t at = 0; (at = name.find(joint)) != name.npos;) name.replace(at, joint.size(), "|");
  return name;
}

// The runtime's come first, in the order of its table.
std::vector<Option> all_options(const Command& command) {
  std::vector<Option> options;
  for (const SettingSyntax& setting : setting_syntax())
    options.push_back(
        {setting.option + 2, value_name(setting), fmt::format("{} [{}]", setting.help, setting.variable)});
  options.insert(options.end(), command.options.begin(), command.options.end());
  options.push_back({"help", "", "Print this help"});
  return options;
}

[[noreturn]] void refuse(const Command& command, const std::string& fault) {
  throw Failure(bad_usage, fmt::format("{} (see 'gpuvm {} --help')", fault, command.name));
}

// Options win over variables.
void apply_settings(const Variables& options) {
  for (const SettingSyntax& setting : setting_syntax()) {
    const auto option = options.find(setting.variable);
    const bool by_option = option != options.end();
    const char* text = by_option ? option->second.c_str() : getenv(setting.variable);
    if ((by_option || (text && *text)) && !setting.parse(text, settings))
      throw Failure(bad_usage,
                    fmt::format("{} must be {}, not '{}'", by_option ? setting.option : setting.variable,
                                setting.expected, text));
  }
}

}  // namespace

Arguments parse_arguments(const Command& command, std::span<char*> words) {
  const std::vector<Option> options = all_options(command);
  constexpr int first_code = 256;  // above all letters
  std::vector<option> table(options.size() + 1);
  for (int index = 0; index < std::ssize(options); ++index)
    table[index] = {options[index].name.c_str(), options[index].value.empty() ? no_argument : required_argument,
                    nullptr, first_code + index};

  Arguments arguments;
  opterr = 0;
  for (;;) {
    const int position = optind;
    const int code = getopt_long(static_cast<int>(words.size()), words.data(), "+:h", table.data(), nullptr);
    if (code == -1) break;
    if (code == ':') refuse(command, fmt::format("{} needs a value", words[position]));
    if (code == '?' && optopt >= first_code)
      refuse(command, fmt::format("--{} takes no value", options[optopt - first_code].name));
    if (code == '?') refuse(command, fmt::format("unknown option '{}'", words[position]));
    const size_t index = code == 'h' ? options.size() - 1 : code - first_code;
    const char* value = optarg ? optarg : "1";
    if (index < setting_syntax().size())
      arguments.settings[setting_syntax()[index].variable] = value;
    else
      arguments.options[options[index].name] = value;
  }
  if (arguments.options.contains("help")) return arguments;

  arguments.program.assign(words.begin() + optind, words.end());
  if (command.takes_program && arguments.program.empty()) refuse(command, "no program to run");
  if (!command.takes_program && !arguments.program.empty())
    refuse(command, fmt::format("unexpected argument '{}'", arguments.program[0]));
  apply_settings(arguments.settings);
  return arguments;
}

std::string help_for(const Command& command) {
  std::string help = fmt::format("Usage: gpuvm {} [OPTION]...{}\n\n{}.\n\nOptions:\n", command.name,
                                 command.takes_program ? " [--] PROGRAM [ARGUMENT]..." : "", command.purpose);
  for (const Option& option : all_options(command))
    help += fmt::format("  --{}{}{}\n      {}\n", option.name, option.value.empty() ? "" : " ", option.value,
                        option.help);
  return help +
         "\nSIZE is a number of bytes, or ends in K, M, G or T. The variables in brackets set the same "
         "things.\n";
}

}  // namespace gpuvm::cli
