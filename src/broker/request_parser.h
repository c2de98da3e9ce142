#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "route/relay/protocol.h"
#include "socket/frame_reader.h"

namespace gangway::broker {

// Puts a client's requests together from whatever bytes it sends, holding at most one.
class RequestParser {
 public:
  // How many bytes take() can use next. Never 0.
  std::size_t wanted() const { return reader_.wanted(); }

  // Takes at most wanted() bytes, and gives a request once one is whole and well formed.
  // After an error the client is not to be listened to again.
  Result<std::optional<BrokerRequest>> take(std::string_view bytes);

 private:
  FrameReader reader_{kLargestBrokerRequest};
};

}  // namespace gangway::broker
