#include "diagnose/program/elf_file.h"

#include <elf.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace gangway::diagnose::program {
namespace {

constexpr int kOwnByteOrder =
    std::endian::native == std::endian::little ? ELFDATA2LSB : ELFDATA2MSB;

template <class Record>
std::vector<Record> as_records(std::string_view bytes) {
  std::vector<Record> records(bytes.size() / sizeof(Record));
  if (!records.empty()) std::memcpy(records.data(), bytes.data(), records.size() * sizeof(Record));
  return records;
}

// Several times as fast as string_view's find, which matters over gigabytes.
std::size_t position_of(std::string_view part, std::string_view whole, std::size_t from = 0) {
  const void* found = ::memmem(whole.data() + from, whole.size() - from, part.data(), part.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - whole.data();
}

Result<Architecture> read_architecture(const InputFile& file, const Path& path) {
  GW_ASSIGN(const auto magic, file.read({0, std::min<std::uint64_t>(SELFMAG, file.size())}));
  if (magic != ELFMAG) return fail(Code::kInvalidArgument, "{} is not an ELF file", path.native());
  // These fields lie in the same place in every kind of ELF.
  GW_ASSIGN(const auto header, file.read({0, sizeof(Elf32_Ehdr)}).map(as_records<std::uint8_t>));
  const std::uint8_t size = header[EI_CLASS];
  const std::uint8_t order = header[EI_DATA];
  if ((size != ELFCLASS32 && size != ELFCLASS64) ||
      (order != ELFDATA2LSB && order != ELFDATA2MSB)) {
    return file.damaged("its word size or byte order is unknown");
  }
  const std::uint8_t* field = &header[offsetof(Elf32_Ehdr, e_machine)];
  const int machine = order == ELFDATA2LSB ? field[0] | field[1] << 8 : field[0] << 8 | field[1];
  return Architecture{size, order, static_cast<std::uint16_t>(machine)};
}

}  // namespace

std::string Architecture::name() const {
  const std::string kind = text("{}-bit{}", word_size == ELFCLASS64 ? 64 : 32,
                                byte_order == ELFDATA2MSB ? " big-endian" : "");
  switch (machine) {
    case EM_386:
    case EM_X86_64: return kind + " x86";
    case EM_ARM:
    case EM_AARCH64: return kind + " Arm";
    case EM_PPC64: return kind + " POWER";
    default: return text("{} ELF machine {}", kind, machine);
  }
}

Result<Architecture> architecture_of(const Path& path) {
  GW_ASSIGN(const auto file, InputFile::open(path));
  return read_architecture(file, path);
}

Result<ElfFile> ElfFile::open(const Path& path) {
  GW_ASSIGN(auto file, InputFile::open(path));
  GW_ASSIGN(const auto architecture, read_architecture(file, path));
  if (architecture.word_size != ELFCLASS64 || architecture.byte_order != kOwnByteOrder) {
    return fail(Code::kInvalidArgument, "{} is for {}", path.native(), architecture.name());
  }
  GW_ASSIGN(const auto headers, file.read({0, sizeof(Elf64_Ehdr)}).map(as_records<Elf64_Ehdr>));
  const Elf64_Ehdr& header = headers.front();
  if (header.e_type != ET_EXEC && header.e_type != ET_DYN) {
    return fail(Code::kInvalidArgument, "{} is neither a program nor a library", path.native());
  }
  if (header.e_phentsize != sizeof(Elf64_Phdr) ||
      (header.e_shnum > 0 && header.e_shentsize != sizeof(Elf64_Shdr))) {
    return file.damaged("its headers have the wrong size");
  }
  ElfFile elf(std::move(file));
  GW_TRY(elf.read_segments({header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr)}));
  if (header.e_shnum > 0) {
    GW_TRY(elf.read_sections({header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)},
                             header.e_shstrndx));
  }
  return elf;
}

Status ElfFile::read_segments(Extent headers) {
  GW_ASSIGN(const auto segments, file_.read(headers).map(as_records<Elf64_Phdr>));
  Extent dynamic;
  for (const Elf64_Phdr& segment : segments) {
    const Extent bytes{segment.p_offset, segment.p_filesz};
    if (segment.p_type == PT_INTERP) linkage_.has_interpreter = true;
    if (segment.p_type == PT_DYNAMIC) dynamic = bytes;
    if (segment.p_type != PT_LOAD || bytes.size == 0) continue;
    GW_TRY(file_.require(bytes));
    segments_.push_back({segment.p_vaddr, bytes});
    if ((segment.p_flags & PF_W) == 0) constants_.push_back(bytes);
  }
  if (segments_.empty()) return file_.damaged("it has nothing to load");
  return dynamic.size == 0 ? Status() : read_dynamic(dynamic);
}

Result<Extent> ElfFile::extent_at(std::uint64_t address, std::uint64_t size) const {
  for (const Segment& segment : segments_) {
    if (address < segment.address || address - segment.address >= segment.bytes.size) continue;
    return Extent{segment.bytes.offset + (address - segment.address), size};
  }
  return file_.damaged("a table lies outside what is loaded");
}

Status ElfFile::read_dynamic(Extent entries) {
  GW_ASSIGN(auto tags, file_.read(entries).map(as_records<Elf64_Dyn>));
  tags.erase(std::ranges::find(tags, DT_NULL, &Elf64_Dyn::d_tag), tags.end());
  const auto value_of = [&](Elf64_Sxword tag) -> std::uint64_t {
    const auto found = std::ranges::find(tags, tag, &Elf64_Dyn::d_tag);
    return found == tags.end() ? 0 : found->d_un.d_val;
  };
  GW_ASSIGN(dynamic_symbols_.names, extent_at(value_of(DT_STRTAB), value_of(DT_STRSZ)));
  for (const auto& [tag, value] : tags) {
    if (tag != DT_NEEDED && tag != DT_SONAME && tag != DT_RPATH && tag != DT_RUNPATH) continue;
    GW_ASSIGN(const auto name, file_.string_at(dynamic_symbols_.names, value.d_val));
    if (tag == DT_NEEDED) linkage_.needed.push_back(name);
    if (tag == DT_SONAME) linkage_.soname = name;
    if (tag == DT_RPATH) linkage_.rpath = name;
    if (tag == DT_RUNPATH) linkage_.runpath = name;
  }

  // Only a section gives the number of symbols. Without one, they end where the next table starts.
  const std::uint64_t start = value_of(DT_SYMTAB);
  std::uint64_t size = 0;
  for (const int tag :
       {DT_STRTAB, DT_HASH, DT_GNU_HASH, DT_VERSYM, DT_VERDEF, DT_VERNEED, DT_RELA}) {
    const std::uint64_t next = value_of(tag);
    if (next > start && (size == 0 || next - start < size)) size = next - start;
  }
  GW_ASSIGN(dynamic_symbols_.entries, extent_at(start, size));
  return {};
}

Status ElfFile::read_sections(Extent headers, std::size_t names_index) {
  GW_ASSIGN(const auto sections, file_.read(headers).map(as_records<Elf64_Shdr>));
  const auto extent_of = [&](std::size_t index) -> Result<Extent> {
    if (index >= sections.size()) return file_.damaged("it refers to a section that it lacks");
    return Extent{sections[index].sh_offset, sections[index].sh_size};
  };
  GW_ASSIGN(const Extent section_names, extent_of(names_index));
  for (const Elf64_Shdr& section : sections) {
    const Extent bytes{section.sh_offset, section.sh_size};
    if (section.sh_type == SHT_DYNSYM || section.sh_type == SHT_SYMTAB) {
      GW_ASSIGN(const Extent names, extent_of(section.sh_link));
      (section.sh_type == SHT_DYNSYM ? dynamic_symbols_ : all_symbols_) = {bytes, names};
    } else if (section.sh_type == SHT_PROGBITS && names_index != SHN_UNDEF) {
      GW_ASSIGN(const auto name, file_.string_at(section_names, section.sh_name));
      // Narrower than the read-only segments, which also hold gigabytes of GPU code.
      if (name == ".rodata") constants_ = {bytes};
    }
  }
  return {};
}

Status ElfFile::add_symbols(bool dynamic, std::string_view stem, std::vector<Symbol>& found) const {
  constexpr std::size_t kMostPlaces = 1 << 22;
  const SymbolTable& table = dynamic ? dynamic_symbols_ : all_symbols_;
  // Finding the stem first saves a read for each of what may be millions of symbols.
  std::vector<std::uint64_t> places;
  GW_TRY(file_.scan(table.names, stem.size() - 1, [&](std::uint64_t start, std::string_view block) {
    for (std::size_t at = 0; (at = position_of(stem, block, at)) != std::string_view::npos; ++at) {
      places.push_back(start + at);
    }
    return places.size() > kMostPlaces ? file_.damaged("it has too many names") : Status();
  }));
  if (places.empty()) return {};
  return file_.scan(table.entries, 0, [&](std::uint64_t, std::string_view block) -> Status {
    for (const Elf64_Sym& entry : as_records<Elf64_Sym>(block)) {
      const auto place = std::ranges::lower_bound(places, entry.st_name);
      if (entry.st_name == 0 || place == places.end() || *place - entry.st_name > 1) continue;
      GW_ASSIGN(auto name, file_.string_at(table.names, entry.st_name));
      found.push_back({.name = std::move(name),
                       .defined = entry.st_shndx != SHN_UNDEF,
                       .weak = ELF64_ST_BIND(entry.st_info) == STB_WEAK,
                       .dynamic = dynamic});
    }
    return {};
  });
}

Result<std::vector<Symbol>> ElfFile::symbols(std::string_view stem) const {
  std::vector<Symbol> found;
  for (const bool dynamic : {true, false}) GW_TRY(add_symbols(dynamic, stem, found));
  return found;
}

Result<std::vector<std::string>> ElfFile::strings(std::span<const std::string_view> wanted) const {
  std::size_t longest = 0;
  for (const std::string_view string : wanted) longest = std::max(longest, string.size());
  std::vector<std::string> found;
  for (const Extent& extent : constants_) {
    GW_TRY(file_.scan(extent, longest, [&](std::uint64_t, std::string_view block) {
      for (const std::string_view string : wanted) {
        if (std::ranges::count(found, string) == 0 &&
            position_of(string, block) != std::string_view::npos) {
          found.emplace_back(string);
        }
      }
      return Status();
    }));
  }
  return found;
}

}  // namespace gangway::diagnose::program
