// Declares just enough of torch for the sources that AITER generates to compile with no ROCm build of torch.
#pragma once
#include <hip/hip_runtime.h>

#include <optional>

namespace torch {
struct Tensor {
    long dim() const;
    long size(long axis) const;
    const long* sizes() const;
    void* data_ptr() const;

    void* data;
    long lengths[2];
};
int size_to_dim_(long axis, const long* sizes);
int device_of(const Tensor& tensor);
void check(bool condition, const char* message);
}  // namespace torch

using torch::size_to_dim_;
#define TORCH_CHECK torch::check

namespace at::hip {
struct OptionalHIPGuardMasqueradingAsCUDA {
    explicit OptionalHIPGuardMasqueradingAsCUDA(int device);
};
hipStream_t getCurrentHIPStream();
}  // namespace at::hip
