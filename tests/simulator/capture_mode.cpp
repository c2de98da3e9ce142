#include "simulator/capture_mode.h"

#include <atomic>
#include <utility>

namespace gangway::simulator {
namespace {

std::atomic<int> open_captures = 0;
std::atomic<std::uint64_t> breaches = 0;
thread_local int capture_mode = 0;

}  // namespace

OpenCapture::OpenCapture() : breaches_before_(breaches) { ++open_captures; }

OpenCapture::~OpenCapture() { --open_captures; }

bool OpenCapture::is_invalidated() const { return breaches != breaches_before_; }

bool breaks_a_capture() {
  if (open_captures == 0 || capture_mode == kCaptureModeRelaxed) return false;
  ++breaches;
  return true;
}

extern "C" ResultCode cuThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(capture_mode, *mode);
  return kSuccess;
}

}  // namespace gangway::simulator
