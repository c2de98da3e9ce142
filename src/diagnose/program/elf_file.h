#pragma once

#include <optional>
#include <span>

#include "diagnose/program/input_file.h"

namespace gangway::diagnose::program {

struct Architecture {
  std::uint8_t word_size = 0;
  std::uint8_t byte_order = 0;
  std::uint16_t machine = 0;

  bool operator==(const Architecture&) const = default;
  std::string name() const;
};

// Fails for a file that is not ELF.
Result<Architecture> architecture_of(const Path& path);

// What the loader reads.
struct Linkage {
  bool has_interpreter = false;
  std::string soname;
  std::vector<std::string> needed;
  std::string rpath;
  std::optional<std::string> runpath;
};

struct Symbol {
  std::string name;
  bool defined = false;
  bool weak = false;
  bool dynamic = false;  // Seen by the loader, and not only by a debugger.
};

// A program or shared library of this machine's architecture.
class ElfFile {
 public:
  static Result<ElfFile> open(const Path& path);

  const Linkage& linkage() const { return linkage_; }
  // Those whose name has `stem` at its start, or after one letter.
  Result<std::vector<Symbol>> symbols(std::string_view stem) const;
  // Which of these occur among its constants.
  Result<std::vector<std::string>> strings(std::span<const std::string_view> wanted) const;

 private:
  struct SymbolTable {
    Extent entries;
    Extent names;
  };
  struct Segment {
    std::uint64_t address = 0;
    Extent bytes;
  };

  explicit ElfFile(InputFile file) : file_(std::move(file)) {}

  Status read_segments(Extent headers);
  Status read_dynamic(Extent entries);
  Status read_sections(Extent headers, std::size_t names_index);
  Result<Extent> extent_at(std::uint64_t address, std::uint64_t size) const;
  Status add_symbols(bool dynamic, std::string_view stem, std::vector<Symbol>& found) const;

  InputFile file_;
  Linkage linkage_;
  std::vector<Segment> segments_;
  SymbolTable dynamic_symbols_;
  SymbolTable all_symbols_;
  std::vector<Extent> constants_;
};

}  // namespace gangway::diagnose::program
