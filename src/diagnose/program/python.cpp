#include "diagnose/program/python.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "base/settings.h"

namespace gangway::diagnose::program {
namespace {

struct Package {
  const char* directory;
  const char* libraries;
};

constexpr std::array kPackages{
    Package{"torch", "lib/libtorch*.so"},  Package{"cupy_backends", "cuda/libs/nccl*.so"},
    Package{"jax_plugins", "*/*.so"},      Package{"vllm", "*.so"},
    Package{"nixl.libs", "libucp-*"},      Package{"nixl_cu12.libs", "libucp-*"},
    Package{"nixl_cu13.libs", "libucp-*"}, Package{"libucx", "lib/libucp.so.0"},
};

bool is_python(const Path& program) {
  const std::string name = program.filename();
  return name == "python" || ::fnmatch("python[0-9]*", name.c_str(), 0) == 0;
}

// The letters of the options before the script.
std::string option_letters(const std::vector<std::string>& arguments) {
  std::string letters;
  for (std::size_t i = 0; i < arguments.size() && arguments[i].starts_with('-'); ++i) {
    const std::string& word = arguments[i];
    if (word.starts_with("--")) continue;
    const std::size_t takes_value = word.find_first_of("cmWX");
    letters += word.substr(0, takes_value);
    if (takes_value == std::string::npos) continue;
    if (word[takes_value] == 'c' || word[takes_value] == 'm') break;
    if (takes_value + 1 == word.size()) ++i;
  }
  return letters;
}

class Interpreter {
 public:
  explicit Interpreter(const Invocation& invocation)
      : real_(real_path(invocation.program)), options_(option_letters(invocation.arguments)) {
    const Path directory = real_path(invocation.program.parent_path());
    for (const Path& place : {directory, directory.parent_path()}) {
      if (venv_lines_.empty()) venv_lines_ = configuration_lines(place / "pyvenv.cfg");
    }
    if (!venv_lines_.empty()) venv_ = directory.parent_path();
  }

  std::vector<Path> import_path() const {
    std::vector<Path> path = search_list(variable("PYTHONPATH"));
    if (!venv_.empty()) {
      add_sites(venv_, path);
      if (lowercase(venv_value("include-system-site-packages")) == "false") return path;
    }
    if (!has_option("Is") && variable("PYTHONNOUSERSITE").empty()) {
      const Path base = environment("PYTHONUSERBASE");
      add_sites(base.empty() ? Path(environment("HOME")) / ".local" : base, path);
    }
    const Path prefix = base_prefix();
    // Debian and Fedora have pip install under /usr/local, ahead of their own packages.
    add_sites(prefix / "local", path);
    add_sites(prefix, path);
    return path;
  }

 private:
  bool has_option(const char* letters) const {
    return options_.find_first_of(letters) != std::string::npos;
  }

  std::string variable(const char* name) const { return has_option("IE") ? "" : environment(name); }

  std::string venv_value(std::string_view key) const {
    for (const std::string_view line : venv_lines_) {
      const std::size_t equals = line.find('=');
      if (equals != std::string_view::npos && trim(line.substr(0, equals)) == key) {
        return std::string(trim(line.substr(equals + 1)));
      }
    }
    return "";
  }

  Path base_prefix() const {
    if (const auto home = search_list(variable("PYTHONHOME")); !home.empty()) return home.front();
    const Path directory = venv_value("home");
    return real_path(directory.empty() ? real_.parent_path() : directory).parent_path();
  }

  // A pattern for the directory under lib/, which matches any version if none is known.
  std::string versioned_name() const {
    const std::string name = real_.filename();
    if (::fnmatch("python[0-9].[0-9]*", name.c_str(), 0) == 0) {
      return name.substr(0, name.find_last_of("0123456789t") + 1);
    }
    for (const char* key : {"version", "version_info"}) {
      const auto parts = split(venv_value(key), '.');
      if (parts.size() >= 2) return text("python{}.{}", parts[0], parts[1]);
    }
    return "python3.*";
  }

  void add_sites(const Path& prefix, std::vector<Path>& path) const {
    const std::string name = versioned_name();
    for (const std::string& pattern :
         {"lib64/" + name + "/site-packages", "lib/" + name + "/site-packages",
          "lib/" + name + "/dist-packages", std::string("lib/python3/dist-packages")}) {
      for (const Path& found : files_matching(prefix, pattern)) {
        const Path site = real_path(found);
        if (std::ranges::count(path, site) > 0) continue;
        path.push_back(site);
        for (const Path& list : files_matching(site, "*.pth")) {
          for (const std::string& line : configuration_lines(list)) {
            if (!line.starts_with("import ")) path.push_back(site / line);
          }
        }
      }
    }
  }

  Path real_;
  std::string options_;
  std::vector<std::string> venv_lines_;
  Path venv_;
};

}  // namespace

PythonPackages find_python_packages(const Invocation& invocation) {
  PythonPackages found;
  if (!is_python(invocation.program) && !is_python(real_path(invocation.program))) return found;
  found.searched = Interpreter(invocation).import_path();
  for (const Package& package : kPackages) {
    for (const Path& site : found.searched) {
      const Path directory = site / package.directory;
      const auto libraries = files_matching(directory, package.libraries);
      // What an uninstalled package leaves behind hides nothing.
      if (libraries.empty() && files_matching(directory, "__init__.py").empty()) continue;
      found.libraries.insert(found.libraries.end(), libraries.begin(), libraries.end());
      if (directory.filename() == "vllm") found.vllm = directory;
      break;
    }
  }
  return found;
}

}  // namespace gangway::diagnose::program
