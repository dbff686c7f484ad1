// AITER's batched bf16 GEMM: Y[b,m,n] = X[b,m,:] . W[b,n,:]. AITER never asks CK to pad it.
#pragma once
#include "ck/ck.hpp"
#include "ck/tensor_operation/gpu/device/impl/device_batched_gemm_multiple_d_xdl_cshuffle_v3.hpp"
#include "ck/tensor_operation/gpu/element/element_wise_operation.hpp"

namespace bf16_batched {

using Row = ck::tensor_layout::gemm::RowMajor;
using Column = ck::tensor_layout::gemm::ColumnMajor;
using Unchanged = ck::tensor_operation::element_wise::PassThrough;
using Value = ck::bhalf_t;
using Scheduler = ck::BlockGemmPipelineScheduler;
using Pipeline = ck::BlockGemmPipelineVersion;
using ck::Sequence;

template <int Threads, int TileM, int TileN, int TileK, int XdlM, int XdlN, int RepeatM, int RepeatN, class ClusterX,
          class ClusterW, class ClusterY, class WidthsY, int ShuffleM, int ShuffleN, Scheduler Schedule,
          Pipeline Version, int WidthX = TileK / ClusterX::At(0), int WidthW = TileK / ClusterW::At(0),
          class Order = Sequence<1, 0, 2>>
using Gemm = ck::tensor_operation::device::DeviceBatchedGemmMultiD_Xdl_CShuffle_V3<
    Row, Column, ck::Tuple<>, Row, Value, Value, ck::Tuple<>, Value, float, float, Unchanged, Unchanged, Unchanged,
    ck::tensor_operation::device::GemmSpecialization::Default,
    Threads, TileM, TileN, TileK, WidthX, WidthW, XdlM, XdlN, RepeatM, RepeatN,
    ClusterX, Order, Order, 2, WidthX, WidthX, 0,
    ClusterW, Order, Order, 2, WidthW, WidthW, 0,
    ShuffleM, ShuffleN, ClusterY, WidthsY, Schedule, Version, Value>;

// buffers: Y, X, W. sizes: B, M, N, K.
template <class Instance>
auto argument(void* const* buffers, const int64_t* sizes) {
    const ck::index_t batch = sizes[0], m = sizes[1], n = sizes[2], k = sizes[3];
    return Instance::MakeArgument(
        buffers[1], buffers[2], {}, buffers[0], m, n, k, batch, k, k, {}, n, m * k, n * k, {}, m * n, {}, {}, {});
}

template <class Instance>
bool supports(const int64_t* sizes) {
    void* const none[3] = {};
    return Instance::IsSupportedArgument(argument<Instance>(none, sizes));
}

template <class Instance>
void launch(void* const* buffers, const int64_t* sizes, void* stream) {
    Instance::MakeInvoker().Run(argument<Instance>(buffers, sizes), StreamConfig{static_cast<hipStream_t>(stream)});
}

}  // namespace bf16_batched
