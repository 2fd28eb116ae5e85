#include <gtest/gtest.h>

#include "faulty.h"

TEST(Gauge, Opens) { EXPECT_EQ(1, 1); }
TEST(Gauge, Reads) { read_closed(); }
TEST(Gauge, Loses) { lose(); }
TEST(Gauge, FailsByItself) { EXPECT_EQ(1, 2); }
TEST(Gauge, IsSkipped) { GTEST_SKIP(); }
TEST(Gauge, DISABLED_IsOff) {}
TEST(GaugeDeathTest, Aborts) { EXPECT_DEATH(abort(), ""); }

class Levels : public testing::TestWithParam<int> {};
TEST_P(Levels, OfAGaugeWithALongName) {
    if (GetParam() == 1) read_closed();
}
INSTANTIATE_TEST_SUITE_P(All, Levels, testing::Range(0, 3));

class Prepared : public testing::Test {
  public:
    static void SetUpTestSuite() {
        // GoogleTest holds its lock while it tells listeners of this.
        SUCCEED();
        if (getenv("IN_SET_UP")) read_closed();
    }
};
TEST_F(Prepared, Runs) {}

int main(int argc, char **argv) {
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
}
