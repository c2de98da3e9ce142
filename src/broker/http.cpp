#include "broker/http.h"

#include "base/bytes.h"
#include "broker/metrics.h"
#include "socket/endpoint.h"

namespace gangway::broker {
namespace {

constexpr std::size_t kMostVisitors = 32;
constexpr std::size_t kLongestHttpRequest = 8 * kKiB;

std::string response_to(const std::string& request, const std::function<Report()>& report) {
  std::vector<std::string> words = split(request.substr(0, request.find('\n')), ' ');
  words.resize(2);
  const std::string path = words[1].substr(0, words[1].find('?'));
  std::string status = "200 OK";
  std::string body = "ready\n";
  if (words[0] != "GET" && words[0] != "HEAD") {
    status = "405 Method Not Allowed\r\nAllow: GET, HEAD";
    body = "only GET and HEAD\n";
  } else if (path == "/metrics") {
    body = metrics_text(report());
  } else if (path != "/ready") {
    status = "404 Not Found";
    body = "there are /metrics and /ready\n";
  } else if (report().draining) {
    status = "503 Service Unavailable";
    body = "draining\n";
  }
  return text(
      "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
      "Content-Length: {}\r\nConnection: close\r\n\r\n{}",
      status, body.size(), words[0] == "HEAD" ? "" : body);
}

}  // namespace

Result<HttpServer> HttpServer::listen(const std::string& address) {
  const auto parsed = parse_host_and_port(address);
  if (!parsed) {
    return fail(Code::kInvalidArgument, "--listen {} is not HOST:PORT or :PORT", address);
  }
  GW_ASSIGN(const auto found,
            tcp_addresses(parsed->host.empty() ? "0.0.0.0" : parsed->host, parsed->port));
  const SocketAddress& first = found.front();
  HttpServer server;
  GW_ASSIGN(server.listener_, open_socket(first.family()));
  GW_TRY(check_errno(::bind(server.listener_.get(), first.get(), first.size), first.label));
  GW_TRY(check_errno(::listen(server.listener_.get(), SOMAXCONN), first.label));
  return server;
}

void HttpServer::watch(std::vector<pollfd>& watched) const {
  watched.push_back({listener_.get(), POLLIN, 0});
  for (const Visitor& visitor : visitors_) watched.push_back({visitor.socket.get(), POLLIN, 0});
}

Status HttpServer::attend(std::span<const pollfd> polled, const std::function<Report()>& report) {
  const auto is_done_with = [&](Visitor& visitor) {
    std::array<char, kKiB> block{};
    const ssize_t count = ::recv(visitor.socket.get(), block.data(), block.size(), 0);
    if (count <= 0) return true;
    std::string& request = visitor.request;
    request.append(block.data(), static_cast<std::size_t>(count));
    if (request.find("\n\r\n") == request.npos && request.find("\n\n") == request.npos) {
      return request.size() > kLongestHttpRequest;
    }
    // The response fits a fresh socket's buffer, so one send is enough.
    const std::string response = response_to(request, report);
    ::send(visitor.socket.get(), response.data(), response.size(), MSG_NOSIGNAL);
    return true;
  };
  for (std::size_t index = visitors_.size(); index > 0; --index) {
    const auto visitor = visitors_.begin() + index - 1;
    if (polled[index].revents != 0 && is_done_with(*visitor)) visitors_.erase(visitor);
  }
  if (polled.front().revents == 0) return {};
  if (visitors_.size() == kMostVisitors) visitors_.erase(visitors_.begin());
  GW_ASSIGN(auto socket, accept_from(listener_));
  visitors_.push_back({std::move(socket)});
  return {};
}

}  // namespace gangway::broker
