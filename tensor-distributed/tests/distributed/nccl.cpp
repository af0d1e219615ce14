// A stand-in for libnccl.so.2 on the CUDA emulator, whose ranks exchange files. It aborts on a misuse.
//
// An exchange ends only when another stream waits for it. Until then its result is poison, and neither that nor its
// source may be touched. `MOCK_NCCL_VERSION` is its version, and `MOCK_NCCL_FAILS` a rank whose reductions fail.
//
// With `-DNCCL_HEADER='"nccl.h"'`, the compiler checks these definitions against NVIDIA's declarations.
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>

#include "emulator.h"

#ifdef NCCL_HEADER
#include NCCL_HEADER
#else
enum ncclResult_t { ncclSuccess = 0, ncclSystemError = 2, ncclInvalidUsage = 5 };
enum ncclDataType_t { ncclUint8 = 1, ncclInt32 = 2, ncclInt64 = 4, ncclFloat32 = 7, ncclFloat64 = 8 };
enum ncclRedOp_t { ncclSum = 0, ncclMax = 2, ncclMin = 3, ncclAvg = 4 };
struct ncclUniqueId {
    char internal[128];
};
typedef struct ncclComm* ncclComm_t;
typedef struct CUstream_st* cudaStream_t;
#endif

extern "C" int cuCtxGetCurrent(void** context);

struct ncclComm {
    std::string folder;
    int size, rank;
    void* context;
    unsigned started, finished;
};

namespace {

typedef std::vector<std::string> Parts;

const char* last_error = "";

void* current_context() {
    void* context;
    return cuCtxGetCurrent(&context), context;
}

std::string file_of(ncclComm_t comm, unsigned number, int rank) {
    return comm->folder + "/" + std::to_string(number) + "-" + std::to_string(rank);
}

// Returns the exchange's number.
unsigned post(ncclComm_t comm, const std::string& call, const std::string& bytes) {
    const std::string path = file_of(comm, comm->started, comm->rank);
    std::ofstream(path + ".part") << call << '\n' << bytes;
    REQUIRE(rename((path + ".part").c_str(), path.c_str()) == 0);
    return comm->started++;
}

// Waits for what each rank has posted, which must be for the same call.
Parts collect(ncclComm_t comm, unsigned number, const std::string& call) {
    Parts parts;
    for (int rank = 0; rank < comm->size; rank++) {
        const std::string path = file_of(comm, number, rank);
        while (access(path.c_str(), F_OK) != 0) usleep(2000);
        std::stringstream contents;
        contents << std::ifstream(path).rdbuf();
        REQUIRE(contents.str().rfind(call + '\n', 0) == 0);
        parts.push_back(contents.str().substr(call.size() + 1));
    }
    return comm->finished++, parts;
}

ncclResult_t exchange(ncclComm_t comm, cudaStream_t stream, const std::string& call, const void* from, size_t sent,
                      void* to, size_t received, std::function<std::string(const Parts&)> combine) {
    TAKE_TURN;
    REQUIRE(current_context() == comm->context);
    const auto source = [=] { return std::string(resolve((uint64_t)from, sent), sent); };
    const auto target = [=] { return resolve((uint64_t)to, received); };
    const unsigned number = post(comm, call, source());
    const std::string poison(received, '\xfe');
    memcpy(target(), poison.data(), received);
    log_event(call);
    defer(stream, [=, before = source()] {
        REQUIRE(source() == before && std::string(target(), received) == poison);
        const std::string result = combine(collect(comm, number, call));
        REQUIRE(result.size() == received);
        memcpy(target(), result.data(), received);
    });
    return ncclSuccess;
}

template <typename T>
std::string reduced(const Parts& parts, ncclRedOp_t operation) {
    std::string result = parts[0];
    for (size_t at = 0; at < result.size() / sizeof(T); at++) {
        T& total = ((T*)result.data())[at];
        for (size_t rank = 1; rank < parts.size(); rank++) {
            const T term = ((const T*)parts[rank].data())[at];
            total = operation == ncclMax ? std::max(total, term) : operation == ncclMin ? std::min(total, term) : total + term;
        }
        if (operation == ncclAvg) total /= (T)parts.size();
    }
    return result;
}

size_t bytes_of(size_t count, ncclDataType_t type) {
    if (type == ncclUint8) return count;
    if (type == ncclInt32 || type == ncclFloat32) return 4 * count;
    REQUIRE(type == ncclInt64 || type == ncclFloat64);
    return 8 * count;
}

}  // namespace

extern "C" {

ncclResult_t ncclGetVersion(int* version) { return *version = setting("MOCK_NCCL_VERSION", 23207), ncclSuccess; }
const char* ncclGetErrorString(ncclResult_t result) { return result == ncclInvalidUsage ? "invalid usage" : "system error"; }
const char* ncclGetLastError(ncclComm_t) { return last_error; }

// The id names a new folder, so only ranks that were sent it can meet.
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
    snprintf(id->internal, sizeof id->internal, "%s/nccl-XXXXXX", getenv("TMPDIR"));
    return mkdtemp(id->internal) ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
    require_context();
    REQUIRE(access(id.internal, F_OK) == 0 && rank >= 0 && rank < size);
    *comm = new ncclComm{id.internal, size, rank, current_context(), 0, 0};
    const std::string gpu = std::to_string((uintptr_t)current_context());
    const Parts gpus = collect(*comm, post(*comm, "init", gpu), "init");
    if (std::count(gpus.begin(), gpus.end(), gpu) > 1 && !setting("NCCL_MULTI_RANK_GPU_ENABLE", 0))
        return last_error = "Duplicate GPU detected", ncclInvalidUsage;
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    REQUIRE(comm->started == comm->finished);
    return delete comm, ncclSuccess;
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream) {
    const size_t bytes = bytes_of(count, type);
    const std::string call = "broadcast " + std::to_string(bytes) + " from " + std::to_string(root);
    return exchange(comm, stream, call, from, bytes, to, bytes, [=](const Parts& parts) { return parts.at(root); });
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t comm, cudaStream_t stream) {
    if (comm->rank == setting("MOCK_NCCL_FAILS", -1)) return last_error = "the link is down", ncclSystemError;
    REQUIRE(type != ncclUint8 && (operation == ncclSum || operation == ncclMax || operation == ncclMin || operation == ncclAvg));
    const size_t bytes = bytes_of(count, type);
    const std::string call = "all_reduce " + std::to_string(bytes) + " as " + std::to_string(type) + " by " + std::to_string(operation);
    const auto reduce = type == ncclInt32     ? reduced<int32_t>
                        : type == ncclInt64   ? reduced<int64_t>
                        : type == ncclFloat32 ? reduced<float>
                                              : reduced<double>;
    return exchange(comm, stream, call, from, bytes, to, bytes, [=](const Parts& parts) { return reduce(parts, operation); });
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
    const size_t bytes = bytes_of(count, type);
    return exchange(comm, stream, "all_gather " + std::to_string(bytes), from, bytes, to, bytes * comm->size, [](const Parts& parts) {
        std::string all;
        for (const std::string& part : parts) all += part;
        return all;
    });
}
}
