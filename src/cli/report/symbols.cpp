#include "cli/report/symbols.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>

#include "cli/messages.h"
#include "cli/optional_library.h"

namespace gpuvm::cli {
namespace {

namespace fs = std::filesystem;

void* libdw() {
  static void* const library = load_optional("libdw.so.1");
  return library;
}
#define DW(function) GPUVM_FROM(libdw(), function)

template <class Element>
using Allocated = std::unique_ptr<Element, decltype([](void* memory) { free(memory); })>;

std::shared_ptr<Dwfl> open_module(const std::string& path) {
  if (!libdw()) return nullptr;
  static const Dwfl_Callbacks callbacks{DW(dwfl_build_id_find_elf), DW(dwfl_standard_find_debuginfo),
                                        DW(dwfl_offline_section_address), nullptr};
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return nullptr;
  std::shared_ptr<Dwfl> session(DW(dwfl_begin)(&callbacks), DW(dwfl_end));
  if (!session || !DW(dwfl_report_elf)(session.get(), "", path.c_str(), -1, 0, true)) return nullptr;
  DW(dwfl_report_end)(session.get(), nullptr, nullptr);
  return session;
}

std::string demangled(const char* name) {
  if (!name) return "";
  if (!std::string_view(name).starts_with("_Z")) return name;
  const Allocated<char> text(abi::__cxa_demangle(name, nullptr, nullptr, nullptr));
  return text ? text.get() : name;
}

const char* text_attribute(Dwarf_Die* entry, unsigned name) {
  Dwarf_Attribute attribute;
  return DW(dwarf_formstring)(DW(dwarf_attr_integrate)(entry, name, &attribute));
}

Dwarf_Word number_attribute(Dwarf_Die* entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  DW(dwarf_formudata)(DW(dwarf_attr)(entry, name, &attribute), &number);
  return number;
}

// Not dwfl_module_addrdie: it needs .debug_aranges, which Clang leaves out.
Dwarf_Die* unit_at(Dwfl_Module* module, Dwarf_Addr address, Dwarf_Addr& bias) {
  Dwarf_Die* unit = nullptr;
  while ((unit = DW(dwfl_module_nextcu)(module, unit, &bias)) && DW(dwarf_haspc)(unit, address - bias) <= 0)
    continue;
  return unit;
}

// Appends the functions that hold the address, innermost first. Any entry may hide one: a lambda's code lies
// outside the function that it is declared in.
bool find_functions(Dwarf_Die* parent, Dwarf_Addr address, std::vector<Dwarf_Die>& functions) {
  Dwarf_Die entry;
  for (int end = DW(dwarf_child)(parent, &entry); !end; end = DW(dwarf_siblingof)(&entry, &entry)) {
    if (find_functions(&entry, address, functions) && DW(dwarf_tag)(&functions.back()) == DW_TAG_subprogram)
      return true;
    const int tag = DW(dwarf_tag)(&entry);
    if ((tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) && DW(dwarf_haspc)(&entry, address) > 0)
      functions.push_back(entry);
    if (!functions.empty()) return true;
  }
  return false;
}

std::string source_path(Dwarf_Die* unit, const char* file) {
  const char* folder = text_attribute(unit, DW_AT_comp_dir);
  return file ? (fs::path(folder ? folder : "") / file).lexically_normal() : "";
}

// Nothing without debug information. `location` comes with the module and the name of the enclosing symbol.
std::vector<Location> source_locations(Dwfl_Module* module, Dwarf_Addr address, Location location) {
  Dwarf_Addr bias = 0;
  Dwarf_Die* unit = unit_at(module, address, bias);
  Dwarf_Line* line = unit ? DW(dwarf_getsrc_die)(unit, address - bias) : nullptr;
  Dwarf_Files* files = nullptr;
  if (!line || DW(dwarf_getsrcfiles)(unit, &files, nullptr) != 0) return {};
  location.file = source_path(unit, DW(dwarf_linesrc)(line, nullptr, nullptr));
  DW(dwarf_lineno)(line, &location.line);

  std::vector<Dwarf_Die> functions;
  find_functions(unit, address - bias, functions);
  std::vector<Location> locations;
  for (Dwarf_Die& function : functions) {
    const char* name = text_attribute(&function, DW_AT_linkage_name);
    if (!name) name = text_attribute(&function, DW_AT_name);
    locations.push_back(location);
    if (name) locations.back().function = demangled(name);
    const Dwarf_Word call_file = number_attribute(&function, DW_AT_call_file);
    location.file = source_path(unit, DW(dwarf_filesrc)(files, call_file, nullptr, nullptr));
    location.line = static_cast<int>(number_attribute(&function, DW_AT_call_line));
  }
  return locations.empty() ? std::vector{location} : locations;
}

}  // namespace

std::string Location::where() const {
  return line ? fmt::format("{}:{}", fs::path(file).filename().string(), line)
              : fmt::format("{}+{:#x}", fs::path(module).filename().string(), address);
}

std::string Location::describe() const {
  return function.empty() ? where() : fmt::format("{} ({})", function, where());
}

// Or libdw would go to the network for every library that has no debug information here.
Symbols::Symbols() { unsetenv("DEBUGINFOD_URLS"); }

const std::vector<Location>& Symbols::locations_at(const CodeAddress& code) {
  std::vector<Location>& locations = locations_[{code.module, code.address}];
  if (!locations.empty()) return locations;
  if (modules_.empty() && !libdw()) tell("libdw is not installed, so native code is shown by address");
  if (!modules_.contains(code.module)) modules_[code.module] = open_module(code.module);
  const Dwarf_Addr call = code.address - 1;  // the return address may lie on the next line
  Location location{.function = "", .file = "", .module = code.module};
  Dwfl* session = modules_[code.module].get();
  if (Dwfl_Module* module = session ? DW(dwfl_addrmodule)(session, call) : nullptr) {
    location.function = demangled(DW(dwfl_module_addrname)(module, call));
    locations = source_locations(module, call, location);
  }
  location.address = code.address;
  if (locations.empty()) locations.push_back(location);
  return locations;
}

std::vector<Location> Symbols::resolve(const std::vector<CodeAddress>& stack) {
  std::vector<Location> locations;
  for (const CodeAddress& code : stack) {
    const std::vector<Location>& found = locations_at(code);
    locations.insert(locations.end(), found.begin(), found.end());
  }
  return locations;
}

}  // namespace gpuvm::cli
