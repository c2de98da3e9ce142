#include "base/memory_limit.h"
#include "base/settings.h"
#include "base/thread.h"
#include "base/wire.h"
#include "rendezvous/messages.h"
#include "support/expect.h"
#include "support/machine.h"

namespace gangway::test {
namespace {

TEST(Text, ControlCodesBecomeText) {
  EXPECT_EQ(printable("a\x1b[2Jb\r\xc2\x9b\nü"), "a\\x1b[2Jb\\x0d\\u009b\nü");
  EXPECT_EQ(printable("a\x9b"
                      "b\xe2\x82"),
            "a\ufffdb\ufffd");
}

TEST(Settings, ReadAsPeopleTypeThem) {
  const ScopedVariable routes("GANGWAY_REQUIRE", " Direct, host,\r");
  EXPECT_EQ(must(setting::kRequire.chosen()), (std::vector<std::string>{"direct", "host"}));
  const ScopedVariable seconds("GANGWAY_INIT_TIMEOUT", "1.5 ");
  EXPECT_EQ(must(setting::kInitTimeout.duration()).count(), 1500);
  const ScopedVariable empty("GANGWAY_DEVICE", "");
  EXPECT_EQ(must(setting::kDevice.chosen()).at(0), "auto");
}

TEST(Settings, ABadValueIsQuoted) {
  for (const char* value : {"soon", "0", "-1", "nan", "1e99", "5m"}) {
    const ScopedVariable seconds("GANGWAY_INIT_TIMEOUT", value);
    const auto read = setting::kInitTimeout.duration();
    ASSERT_FALSE(read) << value;
    EXPECT_TRUE(mentions(read.error().detail, text("GANGWAY_INIT_TIMEOUT={}", value)));
  }
  for (const char* value : {"gpu", "cpu,cuda", ","}) {
    const ScopedVariable device("GANGWAY_DEVICE", value);
    EXPECT_FALSE(setting::kDevice.chosen()) << value;
  }
}

TEST(Wire, OnlyTheWholeMessageDecodes) {
  const std::string bytes = wire::encode(Reply{{3, "one"}, SentError{2, "id", "why"}});
  const auto reply = must(wire::decode<Reply>(bytes));
  EXPECT_EQ(reply.contributions.deflated, "one");
  EXPECT_EQ(reply.failure.value_or(SentError{}).detail, "why");
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(wire::decode<Reply>(bytes.substr(0, size))) << size;
  }
  EXPECT_FALSE(wire::decode<Reply>(bytes + "x"));
  EXPECT_FALSE(wire::decode<Reply>(std::string(64, '\xff')));
}

TEST(Threads, AnExceptionInAJobIsAnError) {
  const std::vector<std::function<Status()>> jobs{[] { return Status(); },
                                                  []() -> Status { throw std::bad_alloc(); }};
  const Status status = run_together(jobs);
  ASSERT_FALSE(status);
  EXPECT_EQ(status.error().code, Code::kExhausted);
}

TEST(MemoryLimit, TheTightestAncestorCountsAndThePageCacheDoesNot) {
  const TemporaryDirectory root;
  root.write("proc/self/cgroup", "0::/pod/box\n");
  root.write("sys/fs/cgroup/pod/box/memory.max", "max\n");
  root.write("sys/fs/cgroup/pod/box/memory.current", "10\n");
  EXPECT_EQ(memory_headroom(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/pod/memory.max", "1000\n");
  root.write("sys/fs/cgroup/pod/memory.current", "990\n");
  root.write("sys/fs/cgroup/pod/memory.stat", "anon 690\ninactive_file 200\nactive_file 100\n");
  EXPECT_EQ(memory_headroom(root.path()), 310);
}

TEST(MemoryLimit, AVersion1ContainerSeesItsGroupAtTheTop) {
  const TemporaryDirectory root;
  root.write("proc/self/cgroup", "5:cpu:/x\n4:memory:/docker/abc\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "500\n");
  root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "600\n");
  EXPECT_EQ(memory_headroom(root.path()), 0);
}

}  // namespace
}  // namespace gangway::test
