// The few functions of the CUDA driver that we call. Their addresses arrive at run time.
#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>

#include "../kernels/params.h"

using Handle = void*;  // of a context, stream, kernel or graph

struct Driver {
    static constexpr int NOT_READY = 600, PROCESSOR_COUNT = 16, SHARED_BYTES_OPT_IN = 97;
    static constexpr int DYNAMIC_SHARED_BYTES = 8, PORTABLE_AND_MAPPED = 3, PROCESSOR_RESOURCE = 1;

    struct Resource {  // CUdevResource
        int type;
        char reserved[92];
        unsigned processors;
        char rest[156];
    };

    // Converts to any function pointer. Null if the driver is too old to have the function.
    struct Symbol {
        std::uintptr_t address;
        template <class Function>
        operator Function*() const {
            return reinterpret_cast<Function*>(address);
        }
    };

    int (*error_string)(int, const char**);
    int (*init)(unsigned);
    int (*device_get)(int*, int);
    int (*device_attribute)(int*, int, int);
    int (*current_context)(Handle*);
    int (*retain_primary_context)(Handle*, int);
    int (*set_context)(Handle);
    int (*set_kernel_attribute)(Handle, int, int);
    int (*launch)(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,
                  void**, void**);
    int (*copy)(void*, const void*, std::size_t, Handle);
    int (*allocate_pinned)(void**, std::size_t, unsigned);
    int (*query_stream)(Handle);
    int (*capture_info)(Handle, int*, u64*, Handle*, void*, void*);
    int (*create_user_object)(Handle*, void*, void (*)(void*), unsigned, unsigned);
    int (*retain_user_object)(Handle, Handle, unsigned, unsigned);
    int (*green_context)(Handle, Handle*);
    int (*green_resource)(Handle, Resource*, int);

    explicit Driver(const std::function<std::uintptr_t(const char*)>& address_of) {
        auto find = [&](const char* name, bool needed = true) {
            Symbol symbol{address_of(name)};
            if (needed && !symbol.address)
                throw std::runtime_error(std::string("the NVIDIA driver lacks ") + name +
                                         ": tuned needs one for CUDA 12 or later");
            return symbol;
        };
        error_string = find("cuGetErrorString");
        init = find("cuInit");
        device_get = find("cuDeviceGet");
        device_attribute = find("cuDeviceGetAttribute");
        current_context = find("cuCtxGetCurrent");
        retain_primary_context = find("cuDevicePrimaryCtxRetain");
        set_context = find("cuCtxSetCurrent");
        set_kernel_attribute = find("cuFuncSetAttribute");
        launch = find("cuLaunchKernel");
        copy = find("cuMemcpyDtoDAsync_v2");
        allocate_pinned = find("cuMemHostAlloc");
        query_stream = find("cuStreamQuery");
        capture_info = find("cuStreamGetCaptureInfo_v2");
        create_user_object = find("cuUserObjectCreate");
        retain_user_object = find("cuGraphRetainUserObject");
        green_context = find("cuStreamGetGreenCtx", false);
        green_resource = find("cuGreenCtxGetDevResource", false);
    }

    void check(int status) const {
        if (!status) return;
        const char* text = nullptr;
        error_string(status, &text);
        throw std::runtime_error("CUDA error " + std::to_string(status) + ": " + (text ? text : "unknown"));
    }
};
