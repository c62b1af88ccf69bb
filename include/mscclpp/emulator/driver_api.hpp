// SPDX-License-Identifier: MIT
// The emulated part of the CUDA driver API: primary contexts, virtual memory management and multicast.
#pragma once

#include <mscclpp/config.hpp>
#include <mscclpp/emulator/runtime_types.hpp>

#define CUDA_VERSION 13000  // NOLINT(modernize-macro-to-enum): tested with #if.

struct CUctx_st;

namespace mscclpp::emulator {
inline namespace api {

using CUcontext = CUctx_st*;
using CUdevice = int;
using CUdeviceptr = unsigned long long;
using CUmemGenericAllocationHandle = unsigned long long;
using CUstream = CUstream_st*;
using CUstreamCaptureMode = cudaStreamCaptureMode;
using CUstreamCaptureStatus = cudaStreamCaptureStatus;
using CUuuid = CUuuid_st;

enum CUresult : int {
  CUDA_SUCCESS = 0,
  CUDA_ERROR_INVALID_VALUE = 1,
  CUDA_ERROR_OUT_OF_MEMORY = 2,
  CUDA_ERROR_NOT_INITIALIZED = 3,
  CUDA_ERROR_DEINITIALIZED = 4,
  CUDA_ERROR_NO_DEVICE = 100,
  CUDA_ERROR_INVALID_DEVICE = 101,
  CUDA_ERROR_INVALID_CONTEXT = 201,
  CUDA_ERROR_MAP_FAILED = 205,
  CUDA_ERROR_OPERATING_SYSTEM = 304,
  CUDA_ERROR_INVALID_HANDLE = 400,
  CUDA_ERROR_ILLEGAL_STATE = 401,
  CUDA_ERROR_NOT_FOUND = 500,
  CUDA_ERROR_NOT_READY = 600,
  CUDA_ERROR_CONTEXT_IS_DESTROYED = 709,
  CUDA_ERROR_LAUNCH_FAILED = 719,
  CUDA_ERROR_NOT_PERMITTED = 800,
  CUDA_ERROR_NOT_SUPPORTED = 801,
  CUDA_ERROR_SYSTEM_NOT_READY = 802,
  CUDA_ERROR_UNKNOWN = 999,
};

enum CUdevice_attribute : int {
  CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
  CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED = 102,
  CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED = 103,
  CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED = 110,
  CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED = 116,
  CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING = 118,
  CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED = 124,
  CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED = 128,
  CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED = 132,
  CU_DEVICE_ATTRIBUTE_MPS_ENABLED = 133,
  CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID = 134,
};

enum CUpointer_attribute : int {
  CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
  CU_POINTER_ATTRIBUTE_BUFFER_ID = 7,
  CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
  CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE = 10,
  CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
  CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
};

enum CUGPUDirectRDMAWritesOrdering : int { CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER = 100 };
enum CUmemorytype : int { CU_MEMORYTYPE_HOST = 1, CU_MEMORYTYPE_DEVICE = 2 };
enum CUmemAllocationType : int { CU_MEM_ALLOCATION_TYPE_INVALID = 0, CU_MEM_ALLOCATION_TYPE_PINNED = 1 };
enum CUmemLocationType : int { CU_MEM_LOCATION_TYPE_INVALID = 0, CU_MEM_LOCATION_TYPE_DEVICE = 1 };
enum CUmemRangeHandleType : int { CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD = 1 };

enum CUmemAllocationHandleType : int {
  CU_MEM_HANDLE_TYPE_NONE = 0,
  CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR = 1,
  CU_MEM_HANDLE_TYPE_FABRIC = 8,
};

enum CUmemAccess_flags : int {
  CU_MEM_ACCESS_FLAGS_PROT_NONE = 0,
  CU_MEM_ACCESS_FLAGS_PROT_READ = 1,
  CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3,
};

enum CUmemAllocationGranularity_flags : int {
  CU_MEM_ALLOC_GRANULARITY_MINIMUM = 0,
  CU_MEM_ALLOC_GRANULARITY_RECOMMENDED = 1,
};

enum CUmulticastGranularity_flags : int {
  CU_MULTICAST_GRANULARITY_MINIMUM = 0,
  CU_MULTICAST_GRANULARITY_RECOMMENDED = 1,
};

struct CUmemFabricHandle {
  unsigned char data[64];
};

struct CUmemLocation {
  CUmemLocationType type;
  int id;
};

struct CUmemAllocationProp {
  CUmemAllocationType type;
  CUmemAllocationHandleType requestedHandleTypes;
  CUmemLocation location;
  void* win32HandleMetaData;
  struct {
    unsigned char compressionType;
    unsigned char gpuDirectRDMACapable;
    unsigned short usage;
    unsigned char reserved[4];
  } allocFlags;
};

struct CUmemAccessDesc {
  CUmemLocation location;
  CUmemAccess_flags flags;
};

struct CUmulticastObjectProp {
  unsigned numDevices;
  size_t size;
  unsigned long long handleTypes;
  unsigned long long flags;
};

MSCCLPP_API CUresult cuInit(unsigned flags);
MSCCLPP_API CUresult cuGetErrorName(CUresult error, const char** name);
MSCCLPP_API CUresult cuGetErrorString(CUresult error, const char** text);
MSCCLPP_API CUresult cuDeviceGet(CUdevice* device, int ordinal);
MSCCLPP_API CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device);
MSCCLPP_API CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active);
MSCCLPP_API CUresult cuCtxGetCurrent(CUcontext* context);
MSCCLPP_API CUresult cuCtxSetCurrent(CUcontext context);
MSCCLPP_API CUresult cuCtxGetDevice(CUdevice* device);
MSCCLPP_API CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode);
MSCCLPP_API CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr pointer);
MSCCLPP_API CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* bytes, CUdeviceptr pointer);
/// Always answers CUDA_ERROR_NOT_SUPPORTED, as a device without dma-buf support does.
MSCCLPP_API CUresult cuMemGetHandleForAddressRange(void* handle, CUdeviceptr pointer, size_t bytes,
                                                   CUmemRangeHandleType type, unsigned long long flags);

MSCCLPP_API CUresult cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* properties,
                                                   CUmemAllocationGranularity_flags option);
MSCCLPP_API CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                                 const CUmemAllocationProp* properties, unsigned long long flags);
MSCCLPP_API CUresult cuMemRelease(CUmemGenericAllocationHandle handle);
MSCCLPP_API CUresult cuMemAddressReserve(CUdeviceptr* pointer, size_t bytes, size_t alignment, CUdeviceptr hint,
                                         unsigned long long flags);
MSCCLPP_API CUresult cuMemAddressFree(CUdeviceptr pointer, size_t bytes);
MSCCLPP_API CUresult cuMemMap(CUdeviceptr pointer, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                              unsigned long long flags);
MSCCLPP_API CUresult cuMemUnmap(CUdeviceptr pointer, size_t bytes);
MSCCLPP_API CUresult cuMemSetAccess(CUdeviceptr pointer, size_t bytes, const CUmemAccessDesc* access, size_t count);
MSCCLPP_API CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location, CUdeviceptr pointer);
MSCCLPP_API CUresult cuMemExportToShareableHandle(void* shareable, CUmemGenericAllocationHandle handle,
                                                  CUmemAllocationHandleType type, unsigned long long flags);
MSCCLPP_API CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shareable,
                                                    CUmemAllocationHandleType type);
MSCCLPP_API CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address);
MSCCLPP_API CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties,
                                                            CUmemGenericAllocationHandle handle);

MSCCLPP_API CUresult cuMulticastGetGranularity(size_t* granularity, const CUmulticastObjectProp* properties,
                                               CUmulticastGranularity_flags option);
MSCCLPP_API CUresult cuMulticastCreate(CUmemGenericAllocationHandle* multicast,
                                       const CUmulticastObjectProp* properties);
MSCCLPP_API CUresult cuMulticastAddDevice(CUmemGenericAllocationHandle multicast, CUdevice device);
MSCCLPP_API CUresult cuMulticastBindMem(CUmemGenericAllocationHandle multicast, size_t multicastOffset,
                                        CUmemGenericAllocationHandle memory, size_t memoryOffset, size_t bytes,
                                        unsigned long long flags);
MSCCLPP_API CUresult cuMulticastBindAddr(CUmemGenericAllocationHandle multicast, size_t multicastOffset,
                                         CUdeviceptr pointer, size_t bytes, unsigned long long flags);
MSCCLPP_API CUresult cuMulticastUnbind(CUmemGenericAllocationHandle multicast, CUdevice device, size_t multicastOffset,
                                       size_t bytes);

}  // namespace api
}  // namespace mscclpp::emulator
