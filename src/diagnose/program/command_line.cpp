#include "diagnose/program/command_line.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/bytes.h"
#include "diagnose/program/input_file.h"

namespace gangway::diagnose::program {
namespace {

using Words = std::vector<std::string>;

Result<Path> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    GW_TRY(check_errno(::access(name.c_str(), X_OK), text("cannot run {}", name)));
    return Path(name);
  }
  const char* list = std::getenv("PATH");
  for (const Path& directory : search_list(list == nullptr ? "/bin:/usr/bin" : list)) {
    Path candidate = directory / name;
    std::error_code error;
    if (std::filesystem::is_regular_file(candidate, error) &&
        ::access(candidate.c_str(), X_OK) == 0) {
      return candidate;
    }
  }
  return fail(Code::kInvalidArgument, "there is no program {} on PATH", name);
}

Words words_in(std::string line) {
  std::ranges::replace(line, '\t', ' ');
  return split(line, ' ');
}

// `head` is the start of a script, after its "#!".
Words interpreter_of(const std::string& head) {
  // Where Python's path is too long for a `#!` line or has blanks, pip goes through the shell.
  constexpr std::string_view kDetour = "/bin/sh\n'''exec' ";
  if (const std::size_t end = head.find(" \"$0\" \"$@\"");
      head.starts_with(kDetour) && end != std::string::npos && end > kDetour.size()) {
    std::string python = head.substr(kDetour.size(), end - kDetour.size());
    std::erase_if(python, [](char letter) { return letter == '"' || letter == '\''; });
    return {python};
  }
  Words words = words_in(head.substr(0, head.find('\n')));
  // The kernel does not search PATH.
  if (!words.empty() && words[0].find('/') == std::string::npos) words[0].insert(0, "./");
  return words;
}

// Takes env's options and assignments off the front, which leaves its command.
Words command_of_env(Words words) {
  while (!words.empty()) {
    const std::string word = words.front();
    const std::size_t equals = word.find('=');
    if (!word.starts_with('-') && equals == std::string::npos) break;
    words.erase(words.begin());
    if (!word.starts_with('-')) {
      ::setenv(word.substr(0, equals).c_str(), word.c_str() + equals + 1, 1);
    } else if (word.starts_with("-S") && word.size() > 2) {
      const Words pieces = words_in(word.substr(2));
      words.insert(words.begin(), pieces.begin(), pieces.end());
    } else if (!words.empty() && word == "-S") {
      words.front().insert(0, "-S");
    } else if (!words.empty() &&
               (word == "-u" || word == "--unset" || word == "-C" || word == "--chdir")) {
      if (word == "-u" || word == "--unset") ::unsetenv(words.front().c_str());
      words.erase(words.begin());
    }
  }
  return words;
}

}  // namespace

Result<Invocation> resolve_command(std::vector<std::string> words) {
  constexpr int kMostSteps = 12;
  const std::string given = words.front();
  for (int step = 0; step < kMostSteps; ++step) {
    GW_ASSIGN(const Path program, find_program(words.front()));
    words.erase(words.begin());
    GW_ASSIGN(const auto file, InputFile::open(program));
    const auto start = file.read({0, std::min<std::uint64_t>(file.size(), 4 * kKiB)});
    if (!start) return fail(start.error());
    const std::string& head = *start;
    if (head.starts_with(ELFMAG)) {
      Words command = program.filename() == "env" ? command_of_env(words) : Words();
      if (command.empty()) return Invocation{program, words};
      words = std::move(command);
      continue;
    }
    Words interpreter = head.starts_with("#!") ? interpreter_of(head.substr(2)) : Words();
    if (interpreter.empty()) {
      return fail(Code::kInvalidArgument, "{} is neither an ELF file nor a script with a #! line",
                  program.native());
    }
    interpreter.push_back(program);
    words.insert(words.begin(), interpreter.begin(), interpreter.end());
  }
  return fail(Code::kInvalidArgument, "the #! lines of {} lead to no program", given);
}

}  // namespace gangway::diagnose::program
