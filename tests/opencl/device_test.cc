// The choice of a device, its memory, and what a whole model costs there.

#include "kernels/opencl/device.h"

#include "engine/executor/run.h"
#include "kernels/opencl/stream.h"
#include "tests/engine/graph_builder.h"

namespace ragtime::opencl {
namespace {

using absl::StatusCode;

TEST(CatalogTest, TakesTheFirstGpuOrElseAnyDevice) {
  std::vector<DeviceInfo> devices = {{0, "a", false}, {1, "b", false}};
  EXPECT_EQ(Must(Choose(devices, std::nullopt)).name, "a");
  devices.insert(devices.end(), {{2, "c", true}, {3, "d", true}});
  EXPECT_EQ(Must(Choose(devices, std::nullopt)).name, "c");
  EXPECT_EQ(Must(Choose(devices, 1)).name, "b");
  EXPECT_THAT(Choose(devices, 4), Fails(StatusCode::kNotFound, "no device opencl:4"));
}

TEST(CatalogTest, OnlyAPhonesGpuPrefersImages) {
  const auto prefers = [](const char* name, int64_t image_width) {
    return DeviceInfo{.name = name, .is_gpu = true, .image_width = image_width}.PrefersImages();
  };
  EXPECT_TRUE(prefers("QUALCOMM Adreno(TM) 740", 16384));
  EXPECT_TRUE(prefers("Mali-G610 r0p0", 65536));
  EXPECT_FALSE(prefers("Mali-G610 r0p0", 0));
  EXPECT_FALSE(prefers("NVIDIA L4", 32768));
}

TEST(MemoryPoolTest, AValuePastTheLargestImageIsABuffer) {
  DeviceInfo info = Must(Choose(Must(ListDevices()), std::nullopt));
  info.image_width = 100;  // Its images can be 64 texels wide.
  info.image_height = 128;
  const std::shared_ptr<Stream> stream = Must(Must(Device::Open(info, 1 << 30))->BorrowStream());
  constexpr int64_t kLargest = int64_t{64} * 128 * 16;
  const void* image = Must(stream->Allocate(kLargest, Storage::kFloats))->handle.get();
  EXPECT_FALSE(IsImage(Must(stream->Allocate(kLargest + 1, Storage::kFloats))));
  EXPECT_FALSE(IsImage(Must(stream->Allocate(kLargest, Storage::kHalves))));
  EXPECT_EQ(Must(stream->Allocate(kLargest / 2, Storage::kHalves))->texels, Storage::kHalves);
  EXPECT_FALSE(IsImage(Must(stream->Allocate(kLargest))));
  const Memory again = Must(stream->Allocate(kLargest, Storage::kFloats));
  EXPECT_TRUE(IsImage(again));
  EXPECT_EQ(again->handle.get(), image);
}

TEST(MemoryPoolTest, ReusesBuffersAndKeepsToItsLimit) {
  const std::shared_ptr<Device> device = Must(Catalog(1 << 20).Open(std::nullopt));
  const std::shared_ptr<Stream> stream = Must(device->BorrowStream());
  const void* first = Must(stream->Allocate(600'000))->handle.get();
  Memory second = Must(stream->Allocate(500'000));
  EXPECT_EQ(second->handle.get(), first);
  EXPECT_THAT(stream->Allocate(500'000), Fails(StatusCode::kResourceExhausted, "out of memory"));
  EXPECT_THAT(stream->Allocate(int64_t{1} << 31),
              Fails(StatusCode::kResourceExhausted, "one buffer"));

  second.reset();
  EXPECT_TRUE(device->pool().Allocate(1'000'000, /*queue=*/nullptr).ok());
  EXPECT_EQ(device->pool().bytes_held(), 0);
}

std::shared_ptr<Device> OpenAs(bool is_gpu) {
  DeviceInfo info = Must(Choose(Must(ListDevices()), std::nullopt));
  info.is_gpu = is_gpu;
  return Must(Device::Open(info, info.memory_bytes));
}

TEST(MemoryPoolTest, TheStreamsOfACpuShareTheirQueueAndItsBuffers) {
  const std::shared_ptr<Device> device = OpenAs(/*is_gpu=*/false);
  const std::shared_ptr<Stream> first = Must(device->BorrowStream());
  const void* dropped = Must(first->Allocate(1000))->handle.get();
  EXPECT_EQ(Must(Must(device->BorrowStream())->Allocate(1000))->handle.get(), dropped);
}

// The first stream's commands may still be using a buffer that it has dropped.
TEST(MemoryPoolTest, AStreamOfAGpuNeverGetsTheBufferOfAnother) {
  const std::shared_ptr<Device> device = OpenAs(/*is_gpu=*/true);
  const std::shared_ptr<Stream> streams[] = {Must(device->BorrowStream()),
                                             Must(device->BorrowStream())};
  const void* dropped[] = {Must(streams[0]->Allocate(1000))->handle.get(), nullptr};
  dropped[1] = Must(streams[1]->Allocate(1000))->handle.get();
  EXPECT_NE(dropped[0], dropped[1]);
  for (const int i : {1, 0}) EXPECT_EQ(Must(streams[i]->Allocate(1000))->handle.get(), dropped[i]);
}

TEST(ModelTest, AMinibatchCostsALaunchForEachNodeAndNoNewMemory) {
  GraphBuilder g;
  ValueId x = g.Input("x", DType::kFloat32, {1, 3, GraphBuilder::kAny, GraphBuilder::kAny});
  x = g("Relu", {g("Conv", {x, g.Weights({8, 3, 3, 3})})});
  x = g("Add", {x, g("Conv", {x, g.Weights({8, 1, 3, 3})},
                     {{"group", int64_t{8}}, {"pads", Shape{1, 1, 1, 1}}})});
  x = g("Mul", {x, g("GlobalAveragePool", {x})});
  auto model = g.Load(x, {.device = ragtime::Device::kOpenCl}, Must(HostTarget()));
  const std::shared_ptr<Device> device = model->plan().target().device;

  Random random(0);
  std::vector<Tensor> images;
  for (int64_t i = 0; i < 20; ++i) images.push_back(RandomTensor(random, {1, 3, 4 + i % 3, 4 + i}));
  const auto launches = [&](int count) {
    const int64_t before = Must(device->BorrowStream())->launches();
    BatchLayout layout(std::vector<BatchLayout::Item>(static_cast<size_t>(count)));
    Arena arena;
    Parallel serial;
    {
      ragtime::Run run(model->plan(), layout, arena,
                       [&](int item, int) -> const Tensor& { return images[item]; });
      while (!run.done()) run.Step(serial);
    }
    EXPECT_EQ(layout.LiveItems().size(), count);
    return Must(device->BorrowStream())->launches() - before;
  };
  EXPECT_EQ(launches(1), 6);  // The first and the last move the channels.
  EXPECT_EQ(launches(20), 6);
  const int64_t held = device->pool().bytes_held();
  launches(20);
  launches(19);
  EXPECT_EQ(device->pool().bytes_held(), held);
  model.reset();
  EXPECT_LT(device->pool().bytes_held(), held);
}

TEST(ModelTest, OnlyWhatEachItemNeedsComesBack) {
  GraphBuilder g;
  const ValueId x = g.Input("x", DType::kFloat32, {1, GraphBuilder::kAny, 6});
  const auto model = g.Load(g("MatMul", {x, g.Weights({6, 5})}),
                            {.device = ragtime::Device::kOpenCl}, Must(HostTarget()));
  Random random(0);
  const Tensor input = RandomTensor(random, {1, 7, 6});
  const std::vector<Needs> needs = {
      {{Need::kEverything, {1}, Need::kMax}}, {{Need::kEverything}}, {{Need::kOneRow, {1, -1}}}};
  BatchLayout layout(std::vector<BatchLayout::Item>(needs.size()));
  Arena arena;
  Parallel serial;
  ragtime::Run run(
      model->plan(), layout, arena, [&](int, int) -> const Tensor& { return input; }, needs);
  while (!run.done()) run.Step(serial);

  ASSERT_EQ(run.output(0, 0).shape(), (Shape{1, 1, 5}));
  ASSERT_EQ(run.output(1, 0).shape(), (Shape{1, 7, 5}));
  EXPECT_EQ(run.output(2, 0), run.output(1, 0).Reshaped({7, 1, 5}).Row(6));
}

}  // namespace
}  // namespace ragtime::opencl
