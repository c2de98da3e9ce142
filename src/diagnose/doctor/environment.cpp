#include "diagnose/doctor/environment.h"

#include <fcntl.h>
#include <unistd.h>

#include <climits>

#include "base/conf_file.h"
#include "base/descriptor.h"
#include "base/settings.h"
#include "diagnose/pattern.h"

namespace gangway::diagnose {

bool Environment::exists(const std::string& inside) const {
  return ::access(path(inside).c_str(), F_OK) == 0;
}

std::string Environment::read(const std::string& inside) const {
  return read_small_file(path(inside)).value_or("");
}

std::string Environment::link_target(const std::string& inside) const {
  std::array<char, PATH_MAX> target{};
  return ::readlink(path(inside).c_str(), target.data(), target.size() - 1) < 0 ? ""
                                                                                : target.data();
}

std::vector<std::string> Environment::list(const std::string& inside) const {
  return entries_of(path(inside));
}

int Environment::open_error(const std::string& inside) const {
  const Descriptor file(::open(path(inside).c_str(), O_RDWR | O_CLOEXEC));
  return file ? 0 : errno;
}

std::string Environment::mount_at(const std::string& inside) const {
  std::string topmost;
  for (const std::string& line : split(read("/proc/self/mountinfo"), '\n')) {
    const std::vector<std::string> words = split(line, ' ');
    if (words.size() > 4 && words[4] == inside) topmost = line;
  }
  return topmost;
}

std::string Environment::library(const std::string& prefix, const std::string& subdirectory) const {
  std::vector<std::string> directories = split(environment("LD_LIBRARY_PATH"), ':');
  for (std::string& directory : directories) directory = path(directory);
  for (const std::string& file : list("/etc/ld.so.conf.d")) {
    for (const std::string& line : split(read("/etc/ld.so.conf.d/" + file), '\n')) {
      if (line.starts_with('/')) directories.push_back(path(line));
    }
  }
  for (const char* usual :
       {"/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib"}) {
    directories.push_back(path(usual));
  }
  for (const std::string& directory : directories) {
    for (const std::string& name : entries_of(directory + subdirectory)) {
      std::array<char, PATH_MAX> real{};
      if (name.starts_with(prefix) &&
          ::realpath(text("{}{}/{}", directory, subdirectory, name).c_str(), real.data()) !=
              nullptr) {
        return real.data();
      }
    }
  }
  return "";
}

std::vector<std::string> Environment::gpus() const {
  std::vector<std::string> found = sysfs.gpus();
  for (const std::string& name : list("/proc/driver/nvidia/gpus")) {
    const std::string bus_id = normal_bus_id(name);
    if (!bus_id.empty() && std::ranges::count(found, bus_id) == 0) found.push_back(bus_id);
  }
  std::ranges::sort(found);
  return found;
}

bool Environment::is_virtual_machine() const {
  return has(read("/proc/cpuinfo"), R"(\shypervisor\b)") ||
         !sysfs.read("hypervisor/type").empty() ||
         has(sysfs.read("class/dmi/id/sys_vendor") + " " + sysfs.read("class/dmi/id/product_name"),
             "QEMU|KVM|VMware|Virtual Machine|OpenStack");
}

Launcher Environment::launcher() const {
  if (!environment("SLURM_JOB_ID").empty()) return Launcher::kSlurm;
  if (!environment("KUBERNETES_SERVICE_HOST").empty()) return Launcher::kKubernetes;
  return exists("/.dockerenv") || exists("/run/.containerenv") ? Launcher::kDocker
                                                               : Launcher::kShell;
}

std::map<std::string, std::string> nccl_variables() {
  std::map<std::string, std::string> values(conf_files().values.begin(), conf_files().values.end());
  for (char** entry = ::environ; *entry != nullptr; ++entry) {
    const auto pair = search(*entry, R"((?s)^(NCCL_\w+)=(.*))");
    if (pair) values[pair->groups[0]] = trim(pair->groups[1]);
  }
  return values;
}

std::string nccl_variable(const std::string& name) { return nccl_variables()[name]; }

}  // namespace gangway::diagnose
