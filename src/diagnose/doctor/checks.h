#pragma once

#include "diagnose/doctor/checkup.h"
#include "diagnose/doctor/environment.h"

// Any check may hang or crash in a driver, so each is meant for a process of its own.

namespace gangway::diagnose::checks {

// gpus.cpp
void versions(const Environment& here, Checkup& out);
void gpus(const Environment& here, Checkup& out);
void imex(const Environment& here, Checkup& out);

// container.cpp
void namespaces(const Environment& here, Checkup& out);
void shared_memory(const Environment& here, Checkup& out);
void meeting_directory(const Environment& here, Checkup& out);
void broker(const Environment& here, Checkup& out);
void mesh(const Environment& here, Checkup& out);

// rdma.cpp
void rdma(const Environment& here, Checkup& out);

// platform.cpp
void pcie(const Environment& here, Checkup& out);
void virtual_machine(const Environment& here, Checkup& out);

// variables.cpp
void variables(const Environment& here, Checkup& out);

// transfers.cpp
void transfers(const Environment& here, Checkup& out);

struct Check {
  const char* topic;  // Of its first row.
  void (*run)(const Environment&, Checkup&);
};

inline constexpr std::array kAll{Check{"driver", versions},
                                 Check{"GPUs", gpus},
                                 Check{"IMEX", imex},
                                 Check{"namespaces", namespaces},
                                 Check{"/dev/shm", shared_memory},
                                 Check{"directory", meeting_directory},
                                 Check{"broker", broker},
                                 Check{"RDMA", rdma},
                                 Check{"ACS", pcie},
                                 Check{"VM", virtual_machine},
                                 Check{"mesh", mesh},
                                 Check{"transfers", transfers},
                                 Check{"settings", variables}};

// What a check says of a risk that only such jobs run.
inline constexpr const char* kAcrossContainers =
    "It matters if the job has ranks in other containers on this machine.";

}  // namespace gangway::diagnose::checks
