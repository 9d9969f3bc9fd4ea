// Chooses a strategy from samples and a survey. The thresholds are in ../runtime/limits.hpp.
#pragma once

#include <optional>

#include "group.hpp"
#include "keys.hpp"

namespace uniqbench {

// The strategies, with the two forms of `runs` and of `hash` told apart.
enum class Method : u8 { kSorted, kRunHeads, kDense, kBitmap, kCache, kSharedTable, kSort };

struct Plan {
    Method method;
    i64 estimate = 0, budget = 0;  // of uniques, for hashing

    Strategy strategy() const;
};

// Plans for one matrix, and samples it at most once for each question.
class Planner {
public:
    Planner(Strategy force, Known known) : force_(force), known_(known) {}

    // A plan that needs no keys, if one is clearly best. It saves the pass that a survey takes.
    std::optional<Plan> before_survey(const Matrix& matrix, Wants wants);

    Plan after_survey(const Matrix& matrix, const Keys& keys, Wants wants);

    // Notes that a plan gave up, so that it is not made again.
    void rule_out(const Plan& plan);

private:
    std::optional<Plan> forced(const Matrix& matrix, const Keys& keys);
    i64 estimate(const Matrix& matrix, i64 budget);
    bool has_handful(const Matrix& matrix, u64 top);

    Strategy force_;
    Known known_;
    i64 estimate_ = 0;      // of uniques; 0 until sampled
    i64 glanced_ = -1;      // the result of `few_uniques`; -1 until sampled
    double run_share_ = 0;  // of rows that equal the next
    bool may_cache_ = true, may_share_table_ = true;
};

}  // namespace uniqbench
