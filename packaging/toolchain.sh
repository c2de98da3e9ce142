#!/usr/bin/env bash
# Usage: packaging/toolchain.sh x86_64|aarch64 DIRECTORY
#
# Fills the directory with what a release is built from, and writes toolchain.cmake there: GCC with
# glibc 2.28, nvcc 12 and UCX from conda-forge, and the static libraries of Debian 12.
set -euo pipefail
machine=$1
home=$(realpath -m "$2")
[[ $home/toolchain.cmake -nt $0 ]] && exit

case $machine in
  x86_64) conda_platform=linux-64 debian_architecture=amd64 ;;
  aarch64) conda_platform=linux-aarch64 debian_architecture=arm64 ;;
  *)
    echo "there is no release for $machine: choose x86_64 or aarch64" >&2
    exit 2
    ;;
esac
if ! command -v micromamba >/dev/null; then
  echo "releases are built with conda-forge's compilers: install micromamba first" >&2
  exit 1
fi

conda_packages=("gxx_impl_$conda_platform=14" "sysroot_$conda_platform=2.28" cuda-version=12.9
  cuda-nvcc-tools cuda-nvvm-impl cuda-crt-dev_linux-64 cuda-cudart-dev_linux-64 cuda-cccl_linux-64)
debian_packages=(libfmt-dev libexpected-dev libsodium-dev libcli11-dev nlohmann-json3-dev libre2-dev
  libre2-9 libpugixml-dev libyaml-cpp-dev zlib1g-dev libucx-dev libucx0
  libutfcpp-dev libgtest-dev librapidcheck-dev)

rm -rf "$home"
mkdir -p "$home"/apt/{lists,archives}/partial
create() { micromamba create --quiet --yes --override-channels -c conda-forge -p "$@" >/dev/null; }
create "$home/conda" "${conda_packages[@]}"
# nvcc looks for it here, where only the package that brings a second GCC would link it.
ln -s ../../nvvm "$home/conda/targets/x86_64-linux/nvvm"
# This GCC would have every binary look for libraries in its own directory.
sed -i 's/%{!static:-rpath [^}]*}//' "$home"/conda/lib/gcc/*/*/specs
ucx=
if [[ $machine == x86_64 ]]; then
  ucx=$home/ucx
  create "$ucx" --no-deps ucx=1.22
fi

# With lists of its own, so that the machine needs no second architecture.
apt=(apt-get -qq -o "Dir::State::Lists=$home/apt/lists" -o "Dir::Cache=$home/apt"
  -o Dir::State::Status=/dev/null -o "APT::Architecture=$debian_architecture"
  -o "APT::Architectures=$debian_architecture" -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
(cd "$home/apt" && "${apt[@]}" download "${debian_packages[@]}")
for package in "$home"/apt/*.deb; do dpkg-deb --extract "$package" "$home/debian"; done
rm "$home"/apt/*.deb
if [[ $machine != "$(uname -m)" ]]; then
  # For the emulator, since Debian's UCX needs Debian's glibc.
  (cd "$home/apt" && "${apt[@]}" download libc6 libgcc-s1 libstdc++6 libnuma1 libucx0)
  for package in "$home"/apt/*.deb; do dpkg-deb --extract "$package" "$home/root"; done
fi
rm -r "$home/apt"

mkdir "$home/licences"
for name in libfmt-dev libexpected-dev libsodium-dev libcli11-dev nlohmann-json3-dev libre2-9 \
  libpugixml-dev libyaml-cpp-dev zlib1g-dev libutfcpp-dev libucx0; do
  cp "$home/debian/usr/share/doc/$name/copyright" "$home/licences/${name%-dev}"
done

{
  if [[ $machine != "$(uname -m)" ]]; then
    echo "set(CMAKE_SYSTEM_NAME Linux)"
    echo "set(CMAKE_SYSTEM_PROCESSOR $machine)"
    echo "set(CMAKE_CROSSCOMPILING_EMULATOR qemu-$machine -L \"$home/root\")"
  fi
  cat <<END
set(CMAKE_CXX_COMPILER "$home/conda/bin/$machine-conda-linux-gnu-g++")
set(CMAKE_LIBRARY_ARCHITECTURE $machine-linux-gnu)
set(CMAKE_LIBRARY_PATH /usr/lib/$machine-linux-gnu)
set(CMAKE_FIND_ROOT_PATH "$home/debian")
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_\${kind} ONLY)
endforeach()
set(ENV{PKG_CONFIG_LIBDIR} "$home/debian/usr/lib/$machine-linux-gnu/pkgconfig")
set(GANGWAY_NVCC "$home/conda/bin/nvcc" CACHE FILEPATH "")
set(GANGWAY_BUNDLED_UCX "$ucx" CACHE PATH "")
set(GANGWAY_LICENCES "$home/licences" CACHE PATH "")
set(GANGWAY_OLDEST_GLIBC 2.28 CACHE STRING "")
END
} >"$home/toolchain.cmake"
