// The C ABI of a kernel library. The op says what `buffers` and `sizes` hold.
#pragma once
#include <cstdint>

#define CKW_EXPORT extern "C" __attribute__((visibility("default")))

// Whether the kernel takes these sizes on the current device.
CKW_EXPORT bool ckw_supports(const int64_t* sizes);

// Enqueues the work on a HIP stream. Returns null, or a message that is valid until the next call.
CKW_EXPORT const char* ckw_launch(void* const* buffers, const int64_t* sizes, void* stream);
