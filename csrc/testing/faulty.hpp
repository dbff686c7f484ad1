// A GEMM of floats, one work-item to an output, with a fault of each kind that a sweep must survive.
// With one row, every kind but the compiler's is sound. A second GEMM has tiles, and faults that a sample might miss.
#pragma once
#include <hip/hip_runtime.h>

#include <csignal>
#include <vector>

namespace faulty {

enum Fault { kNone, kNan, kWritesOutside, kIllegalAccess, kSegfault, kOutOfMemory, kKilledForMemory, kHangs };

template <Fault Kind, int Threads>
__global__ void gemm(float* y, const float* x, const float* w, int m, int n, int k) {
    const int at = __builtin_amdgcn_workgroup_id_x() * Threads + __builtin_amdgcn_workitem_id_x();
    if (at >= m * n) return;
    float sum = 0;
    for (int i = 0; i < k; ++i) sum += x[at / n * k + i] * w[at % n * k + i];
    if (at == n) {
        if (Kind == kNan) sum = __builtin_nanf("");
        if (Kind == kWritesOutside) y[-1] = sum;
        if (Kind == kIllegalAccess) sum = w[n * k + 4096];
        while (Kind == kHangs) static_cast<volatile float*>(y)[at] = sum;
    }
    y[at] = sum;
}

enum TileFault { kNoTile, kInteriorTile, kStrayZero, kStrayNegativeZero, kStrayNan };
constexpr int kSide = 16;

// A workgroup to a tile, row by row. A stray write comes from the last workgroup, and lands in an interior tile.
template <TileFault Kind, bool Adds>
__global__ void tiled(float* y, const float* x, const float* w, int m, int n, int k) {
    const int group = __builtin_amdgcn_workgroup_id_x(), item = __builtin_amdgcn_workitem_id_x();
    const int across = (n + kSide - 1) / kSide, down = group / across, along = group % across;
    const int row = down * kSide + item / kSide, column = along * kSide + item % kSide;
    if (row >= m || column >= n) return;
    float sum = Kind == kInteriorTile && down == 1 && along == 1;
    for (int i = 0; i < k; ++i) sum += x[row * k + i] * w[column * k + i];
    y[row * n + column] = Adds ? y[row * n + column] + sum : sum;
    if (Kind >= kStrayZero && row == m - 1 && column == n - 1) {
        const unsigned bits = Kind == kStrayZero ? 0 : Kind == kStrayNegativeZero ? 1u << 31 : ~0u;
        reinterpret_cast<unsigned*>(y)[kSide * n + kSide] = bits;
    }
}

template <Fault Kind, int Threads, int Spins = 0>
struct Is {
    static void launch(float* y, const float* x, const float* w, int m, int n, int k) {
        if (m > 1 && y) {
            if (Kind == kSegfault) *static_cast<volatile int*>(nullptr) = 0;
            if (Kind == kOutOfMemory) std::vector<char>(size_t{1} << 60);
            if (Kind == kKilledForMemory) std::raise(SIGKILL);
        }
        gemm<Kind, Threads><<<m * n / Threads + 1, Threads>>>(y, x, w, m, n, k);
    }
};

// With `Adds` it clears the output and adds to it, as a kernel with split-K does.
template <TileFault Kind, bool Adds = false>
struct Tiled {
    static void launch(float* y, const float* x, const float* w, int m, int n, int k) {
        if (Adds) (void)hipMemsetAsync(y, 0, sizeof(float) * m * n, nullptr);
        tiled<Kind, Adds><<<(m + kSide - 1) / kSide * ((n + kSide - 1) / kSide), kSide * kSide>>>(y, x, w, m, n, k);
    }
};

constexpr int count_to(long last) {
    for (long i = 0; i < last; ++i) {}
    return 0;
}

template <class>
bool supports(const int64_t*) { return true; }

template <class Instance>
void launch(void* const* buffers, const int64_t* sizes, void*) {
    const auto at = [&](int place) { return static_cast<float*>(buffers[place]); };
    Instance::launch(at(0), at(1), at(2), sizes[0], sizes[1], sizes[2]);
}

}  // namespace faulty
