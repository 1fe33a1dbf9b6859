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

TEST(BufferPoolTest, ReusesBuffersAndKeepsToItsLimit) {
  const std::shared_ptr<Device> device = Must(Catalog(1 << 20).Open(std::nullopt));
  const std::shared_ptr<Stream> stream = Must(device->BorrowStream());
  const void* first = Must(stream->Allocate(600'000)).get();
  Memory second = Must(stream->Allocate(500'000));
  EXPECT_EQ(second.get(), first);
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

TEST(BufferPoolTest, TheStreamsOfACpuShareTheirQueueAndItsBuffers) {
  const std::shared_ptr<Device> device = OpenAs(/*is_gpu=*/false);
  const std::shared_ptr<Stream> first = Must(device->BorrowStream());
  const void* dropped = Must(first->Allocate(1000)).get();
  EXPECT_EQ(Must(Must(device->BorrowStream())->Allocate(1000)).get(), dropped);
}

// The first stream's commands may still be using a buffer that it has dropped.
TEST(BufferPoolTest, AStreamOfAGpuNeverGetsTheBufferOfAnother) {
  const std::shared_ptr<Device> device = OpenAs(/*is_gpu=*/true);
  const std::shared_ptr<Stream> streams[] = {Must(device->BorrowStream()),
                                             Must(device->BorrowStream())};
  const void* dropped[] = {Must(streams[0]->Allocate(1000)).get(), nullptr};
  dropped[1] = Must(streams[1]->Allocate(1000)).get();
  EXPECT_NE(dropped[0], dropped[1]);
  for (const int i : {1, 0}) EXPECT_EQ(Must(streams[i]->Allocate(1000)).get(), dropped[i]);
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

}  // namespace
}  // namespace ragtime::opencl
