#pragma once

#include "diagnose/program/elf_file.h"

namespace gangway::diagnose::program {

// What one ELF file shows of NCCL.
struct NcclTraces {
  enum class Role : std::uint8_t {
    kNone,
    kLinks,     // It leaves NCCL to the loader.
    kOpens,     // It names the library, or has stubs that open it.
    kContains,  // It has a copy of its own.
    kLibrary,   // It is a libnccl.
    kGangway,   // It is the command, or has gangway's code in some other way.
  };

  Role role = Role::kNone;
  std::string evidence;
  bool certain = true;
  std::vector<Symbol> imports;
  std::vector<std::string> exports;
};

Result<NcclTraces> find_traces(const ElfFile& elf, const Path& path);

}  // namespace gangway::diagnose::program
