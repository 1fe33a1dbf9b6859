#include "kernels/opencl/windows.h"

#include "tests/kernels/random_windows.h"
#include "tests/opencl/kernel_test.h"

namespace ragtime::opencl {
namespace {

using kernels::WindowAxis;

// Items of different sizes under the same windows, with gaps between them.
struct RandomImages {
  RandomImages(Random& random, const kernels::Windows& shared, int64_t channels, int64_t columns,
               bool is_aligned = false) {
    // Kernels have faster paths for offsets that are multiples of four, and for no gaps at all.
    const int64_t gap_unit = is_aligned ? 4 : std::array{0, 1, 4}[random.Int(0, 2)];
    const bool same_size = random.Int(0, 3) == 0;
    const auto resized = [&](WindowAxis axis) {
      const int64_t more = same_size ? 0 : random.Int(0, 3);
      axis.input += more * axis.stride;
      axis.output += more;
      return axis;
    };
    for (int64_t i = random.Int(1, 5); i > 0; --i) {
      const Images::Item& item =
          items.emplace_back(Images::Item{random.Int(1, 2),
                                          {.y = resized(shared.y), .x = resized(shared.x)},
                                          inputs + gap_unit * random.Int(0, 9),
                                          residuals + gap_unit * random.Int(0, 9)});
      const int64_t size = item.count * item.windows.output_pixels() * columns;
      inputs = item.input_offset + item.count * item.windows.input_pixels() * channels;
      residuals = item.residual_offset + size;
      outputs += size;
    }
  }

  // Calls visit(item, pixel of the item, first input pixel of its image, pixel of that image).
  template <typename Visitor>
  void ForEachPixel(const Visitor& visit) const {
    for (const Images::Item& item : items) {
      const int64_t pixels = item.windows.output_pixels();
      for (int64_t pixel = 0; pixel < item.count * pixels && !testing::Test::HasFailure();
           ++pixel) {
        visit(item, pixel, pixel / pixels * item.windows.input_pixels(), pixel % pixels);
      }
    }
  }

  std::vector<Images::Item> items;
  int64_t inputs = 0, residuals = 0, outputs = 0;  // In elements.
};

IN_EACH_STORAGE(WindowsTest);

TEST_P(WindowsTest, ConvolutionMatchesReferenceWithTheSameBitsAlone) {
  for (int i = 0; i < 150; ++i) {
    SCOPED_TRACE(i);
    kernels::Windows shared = {.y = kernels::RandomAxis(random_, 4),
                               .x = kernels::RandomAxis(random_, 7)};
    while (i % 6 == 0 && (shared.y.kernel != 3 || shared.x.kernel != 3))
      shared = {.y = kernels::RandomAxis(random_, 4), .x = kernels::RandomAxis(random_, 7)};
    if (i % 6 == 1) shared = {};
    Filters filters =
        i % 3 == 0 ? Filters{random_.Int(2, 21), 1, random_.Int(1, 2), shared.taps()}
                   : Filters{i % 3, random_.Int(i % 3, 9), random_.Int(1, 19), shared.taps()};
    if (i % 5 == 0) {  // Whole quads, and more than one tile of filters.
      (filters.depthwise() ? filters.groups : filters.channels) *= 4;
      if (!filters.depthwise()) filters.filters *= 8;
    }
    const int64_t channels = filters.groups * filters.channels,
                  columns = filters.groups * filters.filters;
    const RandomImages images(random_, shared, channels, columns);
    const std::vector<float> input = Flushed(RandomNumbers(images.inputs));
    const std::vector<float> weights = Flushed(RandomNumbers(filters.PackedSize()));
    const std::vector<float> residual =
        Flushed(RandomNumbers(random_.Coin() ? images.residuals : 0));
    const std::vector<float> slopes = RandomNumbers(columns);
    Convolution problem = {
        {storage(), Put(input), images.items},
        filters,
        Put(weights),
        residual.empty() ? nullptr : Put(residual),
        random_.Coin() ? kernels::GentleActivation(random_, slopes) : kernels::Activation(),
        Put(slopes)};
    const auto run = [&](const Memory& output) {
      problem.images.output = output;
      return problem.Run(*stream_);
    };
    const std::vector<float> output = Output(images.outputs, run);

    const float* result = output.data();
    images.ForEachPixel([&](const Images::Item& item, int64_t pixel, int64_t image, int64_t own) {
      for (int64_t filter = 0; filter < columns; ++filter) {
        double sum = weights[filters.BiasPlace(filter)];
        for (int64_t tap = 0; tap < filters.taps; ++tap) {
          const int64_t source = Source(item.windows, own, tap);
          const int64_t start = item.input_offset + (image + source) * channels +
                                filter / filters.filters * filters.channels;
          for (int64_t c = 0; source >= 0 && c < filters.channels; ++c) {
            sum += double{input[start + c]} * weights[filters.WeightPlace(filter, tap, c)];
          }
        }
        const double addend =
            residual.empty() ? 0 : residual[item.residual_offset + pixel * columns + filter];
        const double expected = Reference(problem.activation, sum + addend, filter);
        ASSERT_NEAR(
            *result++, expected,
            RoundingError(sum) + RoundingError(expected) +
                2 * kernels::kEpsilon * static_cast<double>(4 + filters.taps * filters.channels));
      }
    });

    for (const Tile& tile : kTiles) {
      problem.tile = tile;
      ASSERT_TRUE(
          kernels::SameBits(Output(images.outputs, run).data(), output.data(), images.outputs));
    }

    // Any operand may be too large for an image. That must not change the bits.
    const std::vector<float> flushed = filters.writes_quads() ? Flushed(output) : output;
    const Convolution in_buffers = problem;
    problem.images.takes_image_memory = true;
    for (const bool all_in_images : {true, false}) {
      const auto in_image = [&] { return all_in_images || random_.Coin(); };
      problem.tile = kTiles[random_.Int(0, std::ssize(kTiles) - 1)];
      problem.images.input = PutIn(in_image(), input);
      problem.weights = PutIn(in_image(), weights);
      if (!residual.empty()) problem.residual = PutIn(in_image(), residual);
      const std::vector<float> from_images =
          Output(images.outputs, run, filters.writes_quads() && in_image());
      ASSERT_TRUE(kernels::SameBits(from_images.data(), flushed.data(), images.outputs));
    }
    problem = in_buffers;

    const Images::Item last = images.items.back();
    problem.images.items = {last};
    const int64_t size = last.count * last.windows.output_pixels() * columns;
    ASSERT_TRUE(kernels::SameBits(Output(size, run).data(), &*(output.end() - size), size));
  }
}

TEST_P(WindowsTest, AProductOfNoChannelsIsItsBias) {
  const Filters filters = {.groups = 1, .channels = 0, .filters = 3, .taps = 1};
  const std::vector<float> bias = RandomNumbers(filters.PackedSize());
  Convolution problem = {{storage(), Put({}), {{1, {}, 0}}}, filters, Put(bias)};
  const std::vector<float> output = Output(3, [&](const Memory& memory) {
    problem.images.output = memory;
    return problem.Run(*stream_);
  });
  EXPECT_THAT(output, testing::ElementsAre(bias[0], bias[1], bias[2]));
}

TEST_P(WindowsTest, TheMeanOfAMillionPixelsKeepsItsDigitsAndItsInfinity) {
  constexpr int64_t kPixels = 1'000'000;
  std::vector<float> input(2 * kPixels, Rounded(0.1));
  input[1001] = kernels::kInfinity;
  Images images = {storage(), Put(input), {{1, {.x = {.input = kPixels, .kernel = kPixels}}, 0}}};
  const std::vector<float> means = Output(2, [&](const Memory& memory) {
    images.output = memory;
    return RunPool(*stream_, images, 2, kPoolMean);
  });
  EXPECT_NEAR(means[0], input[0], 2 * RoundingError(input[0]));
  EXPECT_EQ(means[1], kernels::kInfinity);
}

double Pooled(Pooling pooling, const std::vector<double>& taps, int64_t with_padding) {
  double sum = 0, squares = 0, most = -kernels::kInfinity, least = kernels::kInfinity;
  for (const double x : taps) {
    if (std::isnan(x)) return x;
    sum += x;
    squares += x * x;
    most = std::max(most, x);
    least = std::min(least, x);
  }
  switch (pooling) {
    case kPoolMax:
      return most;
    case kPoolMin:
      return least;
    case kPoolMean:
      return sum / static_cast<double>(taps.size());
    case kPoolMeanWithPadding:
      return sum / static_cast<double>(with_padding);
    case kPoolSum:
      return sum;
    default:
      return std::sqrt(squares);
  }
}

TEST_P(WindowsTest, PoolMatchesReference) {
  for (int i = 0; i < 120; ++i) {
    SCOPED_TRACE(i);
    const auto pooling = static_cast<Pooling>(i % 6);
    const bool takes_images = i >= 60;
    const int64_t channels = takes_images ? 4 * random_.Int(1, 5) : random_.Int(1, 20);
    const RandomImages images(
        random_, {.y = kernels::RandomAxis(random_, 4), .x = kernels::RandomAxis(random_, 7)},
        channels, channels, takes_images);
    std::vector<float> input = Flushed(RandomNumbers(images.inputs));
    input[random_.Int(0, images.inputs - 1)] = NAN;
    const Memory there = PutIn(takes_images && random_.Int(0, 3) > 0, input);
    const auto run = [&](const Memory& memory) {
      return RunPool(*stream_, {storage(), there, images.items, memory, takes_images}, channels,
                     pooling);
    };
    const std::vector<float> output =
        Output(images.outputs, run, takes_images && random_.Int(0, 3) > 0);

    const float* result = output.data();
    images.ForEachPixel(
        [&](const Images::Item& item, int64_t /*pixel*/, int64_t image, int64_t own) {
          for (int64_t c = 0; c < channels; ++c, ++result) {
            std::vector<double> taps;
            for (int64_t tap = 0; tap < item.windows.taps(); ++tap) {
              const int64_t source = Source(item.windows, own, tap);
              if (source >= 0)
                taps.push_back(input[item.input_offset + (image + source) * channels + c]);
            }
            const double expected = Pooled(pooling, taps, item.windows.taps());
            const bool is_exact = pooling == kPoolMax || pooling == kPoolMin;
            const double error = is_exact ? 0 : 2 * RoundingError(std::fmax(std::abs(expected), 1));
            ASSERT_THAT(double{*result}, testing::NanSensitiveDoubleNear(expected, error));
          }
        });
  }
}

}  // namespace
}  // namespace ragtime::opencl
