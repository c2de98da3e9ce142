#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "cuda/driver.h"

// The layout of what TensorPipe and a channel pass each other, with libstdc++'s C++11 strings.
// PyTorch's wheel lacks two of the headers. Only the order of members and of virtual functions
// matters, and none of it has changed since 2021.

namespace gangway::tensorpipe::abi {

struct BaseError {
  virtual ~BaseError() = default;
  virtual std::string what() const = 0;
};

struct Error {
  std::shared_ptr<BaseError> error;  // Null for success.
  std::string file;
  int line = 0;
};

using Callback = std::function<void(const Error&)>;

struct Device {
  std::string type;
  int index = 0;

  bool operator==(const Device&) const = default;
};

// TensorPipe looks devices up in our map. It must be noexcept, or the nodes would be larger.
struct DeviceHash {
  std::size_t operator()(const Device& device) const noexcept {
    return std::hash<std::string>()(device.type + ":" + std::to_string(device.index));
  }
};

using DeviceDescriptors = std::unordered_map<Device, std::string, DeviceHash>;

// A tensorpipe::Buffer that holds a CudaBuffer. It is passed by value, which for such a class means
// by address.
struct CudaBuffer {
  const void* virtual_functions = nullptr;
  std::byte* address = nullptr;
  cuda::StreamHandle stream = nullptr;
};

struct Connection {
  using ReadCallback = std::function<void(const Error&, const void*, std::size_t)>;

  virtual void read_any_length(ReadCallback done) = 0;
  virtual void read(void* bytes, std::size_t length, ReadCallback done) = 0;
  virtual void write(const void* bytes, std::size_t length, Callback done) = 0;
  virtual void read_object() {}
  virtual void write_object() {}
  virtual void set_id(std::string id) = 0;
  virtual void close() = 0;
  virtual ~Connection() = default;
};

using Connections = std::vector<std::shared_ptr<Connection>>;

enum class Endpoint : bool { kConnect, kListen };

struct Channel {
  virtual void send(const CudaBuffer& buffer, std::size_t bytes, Callback done) = 0;
  virtual void recv(const CudaBuffer& buffer, std::size_t bytes, Callback done) = 0;
  virtual void set_id(std::string id) = 0;
  virtual void close() = 0;
  virtual ~Channel() = default;
};

struct Context {
  virtual bool is_viable() const = 0;
  virtual std::size_t connections_needed() const = 0;
  virtual const DeviceDescriptors& device_descriptors() const = 0;
  // Both ends ask this, and must get the same answer.
  virtual bool can_communicate(const std::string& local, const std::string& remote) const = 0;
  virtual std::shared_ptr<Channel> create_channel(Connections connections, Endpoint endpoint) = 0;
  virtual void set_id(std::string id) = 0;
  virtual void close() = 0;
  virtual void join() = 0;
  virtual ~Context() = default;
};

}  // namespace gangway::tensorpipe::abi
