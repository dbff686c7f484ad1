// Enough of torch, HIP and CK for AITER's dispatchers to build with a host compiler. A kernel only reports its name.
#pragma once
#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdint>
#include <functional>
#include <iostream>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

namespace stand_in {
inline std::string report;  // of the latest call: what ran, what was returned, or what was thrown
inline std::string gfx;
inline int cu_num;

template <class... Parts>
std::string joined(const Parts&... parts) {
    std::ostringstream text;
    ((text << parts), ...);
    return text.str();
}

inline void ran(const std::string& kernel, int splits) { report = joined("ran ", splits, " ", kernel); }
}  // namespace stand_in

#define USE_ROCM 1
#define __Float4_e2m1fn_x2 1  // which AITER defines when torch has fp4
#define TORCH_CHECK(condition, ...) \
    if (!(condition)) throw std::runtime_error(stand_in::joined(__VA_ARGS__));
#define HIP_CALL(call) call
#define AITER_LOG_WARNING(words)

namespace at {
enum class ScalarType { Char, Half, BFloat16, Float, Int, Fp8, Fp4, Other };

struct TypeMeta {
    ScalarType type;
    ScalarType toScalarType() const { return type; }
    bool operator==(const TypeMeta&) const = default;
    bool operator==(ScalarType other) const { return type == other; }
};

namespace hip {
struct OptionalHIPGuardMasqueradingAsCUDA {
    explicit OptionalHIPGuardMasqueradingAsCUDA(int) {}
};
inline int getCurrentHIPStream() { return 0; }
}  // namespace hip
}  // namespace at

inline constexpr auto torch_fp8 = at::ScalarType::Fp8, torch_fp4x2 = at::ScalarType::Fp4;

namespace torch {
struct Tensor {
    at::ScalarType type{};
    std::vector<int64_t> sizes;
    at::TypeMeta dtype() const { return {type}; }
    int64_t size(int axis) const { return sizes.at(axis < 0 ? axis + sizes.size() : axis); }
    Tensor transpose(int, int) const { return *this; }
    void* data_ptr() const { return &stand_in::cu_num; }
};
inline int device_of(const Tensor&) { return 0; }
}  // namespace torch

struct hipDeviceProp_t {
    int multiProcessorCount;
    const char* gcnArchName;
};
inline void hipGetDevice(int* device) { *device = 0; }
inline void hipGetDeviceProperties(hipDeviceProp_t* device, int) { *device = {stand_in::cu_num, stand_in::gfx.c_str()}; }

template <class Key, class Value>
struct SynchronizedCache {
    Value value;
    const Value& get_or_create(Key, auto make) { return value = make(); }
};

template <at::ScalarType Type, int Bytes>
struct Element {
    static constexpr auto type = Type;
    char bytes[Bytes];
};
using I4 = Element<at::ScalarType::Other, 1>;
using I8 = Element<at::ScalarType::Char, 1>;
using F8 = Element<at::ScalarType::Fp8, 1>;
using FP4X2 = Element<at::ScalarType::Fp4, 1>;
using F16 = Element<at::ScalarType::Half, 2>;
using B16 = Element<at::ScalarType::BFloat16, 2>;
using F32 = Element<at::ScalarType::Float, 4>;
using I32 = Element<at::ScalarType::Int, 4>;
using FP16 = F16;
using BF16 = B16;
using FP32 = F32;
using TILE_FP16 = F16;
using TILE_BF16 = B16;
using TILE_FP32 = F32;

template <class T>
struct dtype_checker {
    bool operator()(at::ScalarType type) const { return type == T::type; }
};

// A MoE kernel is a template with no name of its own. Its name is its key in the generated table.
enum { V1 = 1, V2, V3 };
struct MoeKernel;
std::string name_of(const MoeKernel& kernel);

struct MoeKernel {
    std::string (*arguments)();

    template <class... Arguments>
    void operator()(const Arguments&... given) const {
        std::optional<int> splits;  // the 17th argument, in the versions that have one
        if constexpr (sizeof...(given) > 16) splits = std::get<16>(std::tie(given...));
        stand_in::ran(name_of(*this), std::max(1, splits.value_or(1)));
    }
};

template <int Stage, class A, class B, class Sum, class Out, class Epilogue, auto... Values>
std::string moe_arguments() {
    return stand_in::joined("stage", Stage, stand_in::joined(",", int(Values))...);
}
template <class A, class B, class Sum, class Out, class Epilogue, auto... Values>
const MoeKernel ck_moe_stage1_gemm{moe_arguments<1, A, B, Sum, Out, Epilogue, Values...>};
template <class A, class B, class Sum, class Out, class Epilogue, auto... Values>
const MoeKernel ck_moe_stage2_gemm{moe_arguments<2, A, B, Sum, Out, Epilogue, Values...>};

// Arguments arrive one to a line, after a letter for their Python type. As in pybind11, a wrong type is an error.
namespace stand_in {
template <class T>
struct Reader {
    static T read(const std::string& line) {
        std::istringstream words(line.substr(1));
        T value{};
        if constexpr (std::is_same_v<T, torch::Tensor>) {
            TORCH_CHECK(line[0] == 't', "TypeError: not a tensor: ", line)
            int type;
            words >> type;
            value.type = at::ScalarType(type);
            for (int64_t size; words >> size;) value.sizes.push_back(size);
        } else if constexpr (std::is_same_v<T, std::string>) {
            TORCH_CHECK(line[0] == 's', "TypeError: not a string: ", line)
            value = line.substr(1);
        } else {
            TORCH_CHECK(line[0] == 'i' && words >> value, "TypeError: not an integer: ", line)
        }
        return value;
    }
};

template <class T>
struct Reader<std::optional<T>> {
    static std::optional<T> read(const std::string& line) {
        return line == "n" ? std::nullopt : std::optional(Reader<T>::read(line));
    }
};

template <class Result, class... Parameters>
const char* call(Result (*function)(Parameters...), const char* arguments) {
    std::istringstream lines(arguments);
    auto next = [&] {
        std::string line;
        TORCH_CHECK(std::getline(lines, line), "the harness passed too few arguments")
        return line;
    };
    try {
        gfx = next();
        cu_num = std::stoi(next());
        std::tuple<std::decay_t<Parameters>...> values{Reader<std::decay_t<Parameters>>::read(next())...};
        report = "nothing";
        if constexpr (std::is_same_v<Result, int>)
            report = joined("returned ", std::apply(function, values));
        else
            std::apply(function, values);
    } catch (const std::exception& error) {
        report = joined("threw ", error.what());
    }
    return report.c_str();
}
}  // namespace stand_in
