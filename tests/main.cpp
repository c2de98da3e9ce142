#include <gtest/gtest.h>

#include <fnmatch.h>

#include <algorithm>

#include "base/text.h"
#include "support/machine.h"

// GoogleTest's own main exits with 0 when a filter matches nothing, or when every test is skipped.

namespace gangway::test {
namespace {

std::vector<const ::testing::TestInfo*> chosen_tests() {
  std::vector<const ::testing::TestInfo*> chosen;
  const ::testing::UnitTest& all = *::testing::UnitTest::GetInstance();
  for (int suite = 0; suite < all.total_test_suite_count(); ++suite) {
    for (int index = 0; index < all.GetTestSuite(suite)->total_test_count(); ++index) {
      const ::testing::TestInfo* test = all.GetTestSuite(suite)->GetTestInfo(index);
      if (test->should_run()) chosen.push_back(test);
    }
  }
  return chosen;
}

// Empty if the run has shown something.
std::string why_the_run_is_empty() {
  const auto chosen = chosen_tests();
  const std::string filter = GTEST_FLAG_GET(filter);
  for (const std::string& pattern : split(filter.substr(0, filter.find('-')), ':')) {
    const auto matches = [&](const ::testing::TestInfo* test) {
      const std::string name = text("{}.{}", test->test_suite_name(), test->name());
      return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
    };
    if (std::ranges::none_of(chosen, matches)) return "no test matches " + pattern;
  }
  // CTest reports a single test's skip by itself, but takes a run on the simulator as a whole.
  if (!is_simulated()) return "";
  if (!has_gpu()) return "the simulator shows no GPU";
  const auto ran = [](const ::testing::TestInfo* test) {
    const ::testing::TestResult& result = *test->result();
    return !result.Skipped() || result.test_property_count() > 0;
  };
  return std::ranges::any_of(chosen, ran) ? "" : "every test was skipped";
}

}  // namespace
}  // namespace gangway::test

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  if (status != 0 || ::testing::UnitTest::GetInstance()->start_timestamp() == 0) return status;
  const std::string reason = gangway::test::why_the_run_is_empty();
  if (!reason.empty()) std::fprintf(stderr, "This run counts as failed: %s\n", reason.c_str());
  return reason.empty() ? 0 : 1;
}
