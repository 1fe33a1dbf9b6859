#include "kernels/opencl/attention.h"

#include <limits>

#include "tests/opencl/kernel_test.h"

namespace ragtime::opencl {
namespace {

using kernels::kInfinity;

struct Operands {
  std::vector<float> queries, keys, values, mask;
};

// Gives the operands of several items their places in one buffer, each in a random layout.
struct RandomLayout {
  Attention::Strides Add(Random& random, const Attention::Item& item, int64_t rows,
                         int64_t columns) {
    const int64_t offset = size;
    size += item.batch * item.heads * rows * columns;
    const int64_t entry = item.heads * rows * columns;
    if (may_transpose && random.Coin()) return {offset, entry, rows * columns, 1, rows};
    if (random.Coin()) return {offset, entry, columns, item.heads * columns, 1};
    return {offset, entry, rows * columns, columns, 1};
  }

  bool may_transpose;
  int64_t size = 0;
};

// The output of one query of one head.
std::vector<double> Reference(const Attention& problem, const Operands& in,
                              const Attention::Item& item, int64_t entry, int64_t head,
                              int64_t query) {
  const auto at = [&](const std::vector<float>& data, const Attention::Strides& strides,
                      int64_t row, int64_t column) -> double {
    return data[strides.offset + entry * strides.batch + head * strides.head + row * strides.row +
                column * strides.column];
  };
  std::vector<double> weights(item.key_count);
  double highest = -kInfinity;
  bool all_masked = true;
  for (int64_t key = 0; key < item.key_count; ++key) {
    double sum = 0;
    for (int64_t i = 0; i < problem.features; ++i)
      sum += at(in.queries, item.queries, query, i) * at(in.keys, item.keys, key, i);
    const double mask = in.mask.empty() ? 0 : at(in.mask, item.mask, query, key);
    all_masked = all_masked && mask == -kInfinity;
    weights[key] = sum * problem.scale + mask;
    highest = std::max(highest, weights[key]);
  }
  double total = 0;
  for (double& weight : weights) {
    weight = std::exp(weight - highest);
    total += weight;
  }
  const bool zeroed =
      (problem.zero_nan_weights && std::isnan(total)) || (problem.zero_masked_rows && all_masked);
  std::vector<double> output(problem.value_features);
  for (int64_t key = 0; key < item.key_count; ++key) {
    for (int64_t i = 0; i < problem.value_features; ++i)
      output[i] += (zeroed ? 0 : weights[key] / total) * at(in.values, item.values, key, i);
  }
  return output;
}

IN_EACH_STORAGE(AttentionTest);

TEST_P(AttentionTest, MatchesReferenceWithTheSameBitsAlone) {
  for (int i = 0; i < 60; ++i) {
    SCOPED_TRACE(i);
    // Each pair of sizes is a program to compile, so there are few.
    Attention problem = {.storage = storage(),
                         .features = i % 3 == 0 ? 5 : 8,
                         .value_features = i % 3 == 0 ? 3 : 12,
                         .scale = 0.7F,
                         .zero_nan_weights = random_.Coin(),
                         .zero_masked_rows = random_.Coin()};
    const bool may_transpose = i % 3 != 1;
    RandomLayout queries = {may_transpose}, keys = queries, values = queries, outputs = queries;
    RandomLayout masks = {true};
    for (int64_t count = random_.Int(1, 5); count > 0; --count) {
      Attention::Item item = {random_.Int(1, 2), random_.Int(1, 3), random_.Int(1, 20),
                              random_.Int(0, random_.Coin() ? 3 : 40)};
      item.queries = queries.Add(random_, item, item.query_count, problem.features);
      item.keys = keys.Add(random_, item, item.key_count, problem.features);
      item.values = values.Add(random_, item, item.key_count, problem.value_features);
      item.mask = masks.Add(random_, item, item.query_count, item.key_count);
      item.output = outputs.Add(random_, item, item.query_count, problem.value_features);
      if (random_.Coin()) item.mask.row = 0;
      if (random_.Coin()) item.keys.head = item.values.head = 0;
      problem.items.push_back(item);
    }
    Operands in = {RandomNumbers(queries.size, 2), RandomNumbers(keys.size, 2),
                   RandomNumbers(values.size), RandomNumbers(i % 4 == 0 ? 0 : masks.size)};
    const float masked = i % 4 == 1 ? std::numeric_limits<float>::lowest() : -kInfinity;
    for (float& number : in.mask) number = random_.Coin() ? masked : number;
    in.queries[random_.Int(0, queries.size - 1)] = NAN;
    if (values.size > 0) in.values[random_.Int(0, values.size - 1)] = NAN;

    problem.queries = Put(in.queries);
    problem.keys = Put(in.keys);
    problem.values = Put(in.values);
    if (!in.mask.empty()) problem.mask = Put(in.mask, Storage::kFloats);
    const auto run = [&](const Memory& memory) {
      problem.output = memory;
      return problem.Run(*stream_);
    };
    const std::vector<float> output = Output(outputs.size, run);

    for (const Attention::Item& item : problem.items) {
      for (int64_t n = 0; n < item.batch * item.heads * item.query_count; ++n) {
        const int64_t query = n % item.query_count;
        const int64_t head = n / item.query_count % item.heads;
        const int64_t entry = n / item.query_count / item.heads;
        const Attention::Strides& to = item.output;
        int64_t place = to.offset + entry * to.batch + head * to.head + query * to.row;
        for (const double expected : Reference(problem, in, item, entry, head, query)) {
          const double error = RoundingError(1) + 32 * kernels::kEpsilon;
          ASSERT_THAT(double{output[place]}, testing::NanSensitiveDoubleNear(expected, error));
          place += to.column;
        }
      }
    }

    problem.items = {problem.items.back()};
    const int64_t start = problem.items[0].output.offset;
    const std::vector<float> alone = Output(outputs.size, run);
    for (int64_t j = start; j < outputs.size; ++j)
      ASSERT_THAT(alone[j], testing::NanSensitiveFloatNear(output[j], 0));
  }
}

}  // namespace
}  // namespace ragtime::opencl
